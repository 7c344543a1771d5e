"""The folder as one commit left it, for readers, who may change nothing."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain
from typing import Self, TypeVar

import pyarrow as pa

from screening.columns import conform
from screening.errors import ScreeningError
from screening.results.catalog import (
    Catalog,
    Entry,
    is_tracked,
    last_commit,
    parts_of,
    read_catalog,
    read_record,
    unfinished_moves,
)
from screening.results.directory import PARALLEL_READS, Directory
from screening.results.state import State
from screening.results.tables import table_schema
from screening.storage import layout

T = TypeVar("T")

ATTEMPTS = 20


@dataclass(frozen=True)
class Snapshot:
    directory: Directory
    state: State
    head: int
    catalog: Catalog
    unmoved: dict[str, str]
    """Where the files lie that a commit has not put in their places yet."""

    @classmethod
    def take(cls, directory: Directory, head: int, unmoved: dict[str, str]) -> Self:
        if (state := State.read(directory, unmoved.get(layout.STATE, layout.STATE))) is None:
            raise directory.damaged(layout.STATE, "is missing")
        if state.format > 1:
            return cls(directory, state, head, read_catalog(directory, head), unmoved)
        names = [name for table in layout.TABLES for name in directory.files(table, ".parquet")]
        catalog = dict.fromkeys(filter(is_tracked, [*names, *unmoved]), Entry(0))
        return cls(directory, state, head, catalog, unmoved)

    def parts(self, table: str) -> list[str]:
        return parts_of(self.catalog, table)

    def location(self, table: str, part: str) -> str:
        name = f"{table}/{part}"
        return self.directory.path(self.unmoved.get(name, name))

    def read_bytes(self, name: str) -> bytes:
        if (data := self.directory.read(self.unmoved.get(name, name))) is None:
            raise self.directory.damaged(name, "is missing")
        if not self.catalog[name].fits(data):
            raise self.directory.damaged(name)
        return data

    def read_part(self, table: str, part: str, columns: Sequence[str] | None = None) -> pa.Table:
        """In today's schema, whatever format wrote it."""
        schema = table_schema(table, self.state.classes, columns)
        name = f"{table}/{part}"
        if name not in self.catalog:
            return self.read_part(layout.IMAGES, part, schema.names)
        # With `path`, so that the rows are counted even if the part has none of the columns.
        wanted = ["path", *schema.names]
        return conform(self.directory.parse_table(name, self.read_bytes(name), wanted), schema)

    def read(self, table: str, columns: Sequence[str] | None = None) -> pa.Table:
        empty = table_schema(table, self.state.classes, columns).empty_table()
        return pa.concat_tables([empty, *self.read_parts(table, columns).values()])

    def read_parts(
        self, table: str, columns: Sequence[str] | None = None, parts: Sequence[str] = ()
    ) -> dict[str, pa.Table]:
        parts = parts or self.parts(layout.IMAGES if table == layout.INDEX else table)
        with ThreadPoolExecutor(PARALLEL_READS) as pool:
            tables = pool.map(partial(self.read_part, table, columns=columns), parts)
            return dict(zip(parts, tables, strict=True))

    def known_patients(self) -> Callable[[], set[str]]:
        """They are read when they are first asked for."""
        tables = (layout.INDEX, layout.WAITING)
        ids = (self.read(table, ["patient_id"])[0].unique().to_pylist() for table in tables)
        return cache(lambda: set(chain.from_iterable(ids)))

    def is_overwritten(self) -> bool:
        """Whether a later commit has written one of its files."""
        for number in range(self.head + 1, last_commit(self.directory) + 1):
            commit = read_record(self.directory, number)
            if commit is None or any(target in self.catalog for _, target in commit.moves):
                return True
        return False


def at_one_commit(directory: Directory, read: Callable[[Snapshot], T]) -> T:
    """`read` is called again if a writer changed the files under it."""
    for _ in range(ATTEMPTS):
        head = last_commit(directory)
        unmoved = unfinished_moves(directory, head)
        try:
            snapshot = Snapshot.take(directory, head, unmoved)
            result = read(snapshot)
        except ScreeningError:
            if (last_commit(directory), unfinished_moves(directory, head)) == (head, unmoved):
                raise
            continue
        if not snapshot.is_overwritten():
            return result
    raise ScreeningError(f"{directory.location} keeps changing. Try again when its run has ended.")
