"""Lets a small run's worker import its libraries while the command is still planning."""

import os
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from itertools import islice

from screening.cores import usable_cores
from screening.job.isolation import Child

SCREENING_CHILD = "screening.job.workers.screening_child"
SMALL_RUN_FILES = 100
"""Ray takes about as long to start as one process takes for this many photographs."""
SMALL_RUN_THREADS = 8
"""One image's convolutions gain little from more."""


def small_run_threads(cpus: int | None) -> int:
    return cpus or min(usable_cores(), SMALL_RUN_THREADS)


def head_start(source: str, output: str, cpus: int | None) -> AbstractContextManager[Child | None]:
    """Only where a glance says that there is a little work: a wrong guess wastes a second."""
    if _is_one_picture(source) or (_holds_few_files(source) and _is_new(output)):
        return closing(Child(SCREENING_CHILD, small_run_threads(cpus)))
    return nullcontext()


def _is_one_picture(source: str) -> bool:
    return os.path.isfile(source) and not source.lower().endswith((".csv", ".tsv", ".parquet"))


def _is_new(output: str) -> bool:
    return "://" not in output and not os.path.exists(os.path.join(output, "images"))


def _holds_few_files(source: str) -> bool:
    with suppress(OSError, ValueError), os.scandir(source) as entries:
        first = list(islice(entries, SMALL_RUN_FILES + 1))
        return 0 < len(first) <= SMALL_RUN_FILES and all(entry.is_file() for entry in first)
    return False
