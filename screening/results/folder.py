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
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self
from urllib.parse import quote

import pyarrow as pa
from pydantic import ValidationError

from screening.errors import UsageError
from screening.network.model import Model, parse_model
from screening.results.directory import Directory
from screening.results.runs import Run
from screening.results.state import State
from screening.storage import layout
from screening.storage.locations import locate, unescape
from screening.storage.stores import open_store

PARALLEL_READS = 8


@dataclass(frozen=True)
class ResultsFolder:
    directory: Directory
    state: State

    @classmethod
    def open(cls, output: str | os.PathLike[str]) -> Self:
        directory = directory_at(output)
        if (state := State.read(directory)) is None:
            raise UsageError(
                f"There are no results in {directory.location}. "
                "Give the OUTPUT of an earlier `screening run`."
            )
        return cls(directory, state)

    @property
    def location(self) -> str:
        return self.directory.location

    @property
    def classes(self) -> tuple[str, ...]:
        return self.state.classes

    def parts(self, table: str) -> list[str]:
        """The locations of the files of `images`, `lesions` or `history`."""
        names = self.directory.names(table, ".parquet")
        return [self.directory.path(f"{table}/{name}") for name in names]

    def read(self, table: str, columns: Sequence[str] | None = None) -> pa.Table:
        """A whole table in memory."""
        names = [f"{table}/{name}" for name in self.directory.names(table, ".parquet")]
        if not names:
            raise self.directory.damaged(table)
        with ThreadPoolExecutor(PARALLEL_READS) as pool:
            parts = pool.map(lambda name: self.directory.read_table(name, columns), names)
            return pa.concat_tables(parts)

    def runs(self) -> list[Run]:
        """Oldest first."""
        with ThreadPoolExecutor(PARALLEL_READS) as pool:
            runs = pool.map(self._run, self.directory.names(layout.RUNS, ".json"))
            return sorted(runs, key=lambda run: run.started_at)

    def model(self, label: str | None = None) -> Model:
        """The model that a row's `model` column names, or else the folder's current one."""
        name = model_file(label or self.state.model)
        path = self.directory.path(name)
        return parse_model(self.directory.store.read(path), path)

    def _run(self, name: str) -> Run:
        try:
            return Run.model_validate_json(self.directory.read(f"{layout.RUNS}/{name}") or b"")
        except ValidationError as error:
            raise self.directory.damaged(f"{layout.RUNS}/{name}") from error


def directory_at(output: str | os.PathLike[str]) -> Directory:
    location = locate(output)
    return Directory(open_store(location), location)


def check_vacant(directory: Directory) -> None:
    """Refuse to mix results with someone's own files of the same names."""
    if os.path.isfile(unescape(directory.location)):
        raise UsageError(f"{directory.location} is a file. The output must be a folder.")
    if directory.read(layout.STATE) is not None:
        return
    for name in (*layout.TABLES, layout.RUNS, layout.RECEIPTS, layout.REPORT):
        files = directory.store.walk(directory.path(name), lambda _: True)
        # The state is read again, since another run may be making the folder right now.
        if any(file.fault is None for file in files) and directory.read(layout.STATE) is None:
            raise UsageError(
                f"{directory.path(name)} holds files, but {directory.location} is not a results "
                "folder. Give a new or empty folder as the output."
            )


def model_file(label: str) -> str:
    return f"{layout.MODELS}/{quote(label, safe='@')}.safetensors"


def save_run(directory: Directory, run: Run) -> None:
    directory.write(f"{layout.RUNS}/{run.run_id}.json", run.model_dump_json(indent=2).encode())
