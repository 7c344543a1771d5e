"""Reads a results folder, on a disk or on S3.

folder = ResultsFolder.open("s3://bucket/results")
folder.parts("images")        # locations of its Parquet files; never empty
folder.read("images", ["path", "action"])
folder.runs()
folder.model(row["model"])
Stores().read(row["path"])    # the photograph itself: see screening.storage.stores
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from screening.errors import UsageError
from screening.models.model import Model, parse_model
from screening.results.catalog import last_commit
from screening.results.directory import Directory
from screening.results.runs import Run, read_runs
from screening.results.snapshot import at_one_commit
from screening.results.state import State
from screening.storage import layout
from screening.storage.locations import locate, unescape
from screening.storage.stores import open_store


@dataclass(frozen=True)
class ResultsFolder:
    directory: Directory
    state: State

    @classmethod
    def open(cls, output: str | os.PathLike[str]) -> Self:
        directory = results_at(output)
        return cls(directory, State.read(directory) or at_one_commit(directory, lambda s: s.state))

    @property
    def location(self) -> str:
        return self.directory.location

    @property
    def classes(self) -> tuple[str, ...]:
        return self.state.classes

    def parts(self, table: str) -> list[str]:
        """The locations of the files of `images`, `lesions` or `history`."""
        return at_one_commit(
            self.directory, lambda found: [found.location(table, p) for p in found.parts(table)]
        )

    def read(self, table: str, columns: Sequence[str] | None = None) -> pa.Table:
        """A whole table in memory, as one commit left it."""
        return at_one_commit(self.directory, lambda snapshot: snapshot.read(table, columns))

    def runs(self) -> list[Run]:
        """Oldest first."""
        return read_runs(self.directory)

    def model(self, label: str | None = None) -> Model:
        """The model that a row's `model` column names, or else the folder's current one."""
        path = self.directory.path(layout.model_file(label or self.state.model))
        return parse_model(self.directory.store.read(path), path)


def directory_at(output: str | os.PathLike[str]) -> Directory:
    location = locate(output)
    return Directory(open_store(location), location)


def results_at(output: str | os.PathLike[str]) -> Directory:
    """A folder that holds results, in whatever condition."""
    directory = directory_at(output)
    if not _is_results(directory):
        raise UsageError(
            f"There are no results in {directory.location}. "
            "Give the OUTPUT of an earlier `screening run`."
        )
    return directory


def check_vacant(directory: Directory) -> None:
    """Refuse to mix results with someone's own files of the same names."""
    if os.path.isfile(unescape(directory.location)):
        raise UsageError(f"{directory.location} is a file. The output must be a folder.")
    if _is_results(directory):
        return
    for name in (*layout.TABLES, layout.RUNS, layout.RECEIPTS, layout.REPORT):
        files = directory.store.walk(directory.path(name), lambda _: True)
        # The state is read again, since another run may be making the folder right now.
        if any(file.fault is None for file in files) and not _is_results(directory):
            raise UsageError(
                f"{directory.path(name)} holds files, but {directory.location} is not a results "
                "folder. Give a new or empty folder as the output."
            )


def _is_results(directory: Directory) -> bool:
    if os.path.isfile(unescape(directory.location)):
        return False
    return directory.read(layout.STATE) is not None or last_commit(directory) > 0
