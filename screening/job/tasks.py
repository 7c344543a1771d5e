"""One file to screen, and the batches in which files travel."""

from collections.abc import Iterator
from datetime import date, datetime
from typing import NamedTuple

import pyarrow as pa

from screening.sources.listing import SCHEMA

BATCH_FILES = 8
"""Under a second of work: little to lose to a kill."""
BATCH_BYTES = 64 * 2**20
CHUNK_ROWS = 4096


class Task(NamedTuple):
    path: str
    size: int | None
    version: str | None
    """From the listing, so never newer than the bytes: a later change shows in the next run."""
    stamp: str | None
    fault: str | None
    patient_id: str | None
    eye: str | None
    taken_on: date | None
    field: str | None
    extra: list[tuple[str, str | None]] | None
    said_by: dict[str, str | None] | None
    possible_patients: list[str] | None
    replaces: datetime | None
    cause: str


TASK_SCHEMA = pa.schema(
    [
        *(field for field in SCHEMA if field.name in Task._fields),
        ("replaces", pa.timestamp("us", "UTC")),
        ("cause", pa.string()),
    ]
)

Batch = list[Task]


def batches(tasks: pa.Table, files: int = BATCH_FILES) -> Iterator[Batch]:
    batch: Batch = []
    size = 0
    for chunk in tasks.to_batches(CHUNK_ROWS):
        for row in chunk.to_pylist():
            batch.append(task := Task(**row))
            size += task.size or 0
            if len(batch) == files or size >= BATCH_BYTES:
                yield batch
                batch, size = [], 0
    if batch:
        yield batch


def block_sizes(files: int, cores: int, most: int) -> Iterator[int]:
    """How many files each of Ray's tasks gets.

    The first are small, so that a fault shows soon, and so are the last, so that all end together.
    """
    least, done = max(min(BATCH_FILES, files // cores), 1), 0
    while left := files - done:
        size = min(max(min(done // cores, left // (2 * cores)), least), most, left)
        done += size
        yield size
