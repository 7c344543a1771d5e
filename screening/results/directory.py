"""The files of one results folder, by their names within it."""

import shlex
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from screening.errors import ScreeningError
from screening.storage import layout
from screening.storage.locations import join, name_of
from screening.storage.parquet import parse_parquet
from screening.storage.store import Store, StoredFile, read_if_present

PARALLEL_READS = 8


class Damaged(ScreeningError):
    """The folder is not what its commits say."""


class Directory:
    def __init__(self, store: Store, location: str) -> None:
        self.store = store
        self.location = location

    def path(self, name: str) -> str:
        return join(self.location, name)

    def names(self, subfolder: str, suffix: str = "") -> list[str]:
        """Sorted. Hidden files are a file manager's or a copying tool's."""
        names = self.store.names(self.path(subfolder))
        return [name for name in names if name.endswith(suffix) and not name.startswith(".")]

    def read(self, name: str) -> bytes | None:
        return read_if_present(self.store, self.path(name))

    def files(self, subfolder: str, suffix: str) -> dict[str, StoredFile]:
        """Those directly in it, by their names within the results folder."""
        found = self.store.walk(self.path(subfolder), lambda _: False)
        return {
            f"{subfolder}/{name}": file
            for file in found
            if (name := name_of(file.path)).endswith(suffix) and not name.startswith(".")
        }

    def parse_table(self, name: str, data: bytes, columns: Sequence[str] | None = None) -> pa.Table:
        try:
            table = parse_parquet(data, columns)
        except (pa.ArrowException, OSError) as error:
            raise self.damaged(name) from error
        return table

    def write(self, name: str, data: bytes) -> None:
        self.store.write(self.path(name), data, self.path(layout.STAGING))

    def create(self, name: str, data: bytes) -> bool:
        """Write a file unless it exists. True if it now holds these bytes."""
        self.store.create(self.path(name), data, self.path(layout.STAGING))
        return self.read(name) == data

    def move_once(self, source: str, target: str) -> None:
        self.store.move_once(self.path(source), self.path(target))

    def delete(self, name: str) -> None:
        self.store.delete(self.path(name))

    def damaged(self, name: str, problem: str = "is damaged") -> Damaged:
        return Damaged(
            f"{self.path(name)} {problem}. Restore it as it last was, or run: "
            f"screening verify {shlex.quote(self.location)} --repair"
        )


def parquet_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd")
    return bytes(sink.getvalue())
