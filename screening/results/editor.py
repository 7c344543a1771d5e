"""Reads and rewrites parts while a commit is being drafted."""

from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.compute as pc

from screening.results.catalog import Entry
from screening.results.directory import PARALLEL_READS, Directory
from screening.results.journal import Draft, Journal
from screening.results.snapshot import Snapshot
from screening.results.state import State
from screening.results.tables import table_schema
from screening.storage import layout
from screening.storage.layout import IMAGES, INDEX, LESIONS

KEYS = ("path", "reason", "sha256", "model", "screened_at")


class Editor:
    """Any number may be at work on one folder, and any may die at any moment."""

    def __init__(self, directory: Directory) -> None:
        self.directory = directory
        self.journal = Journal(directory)
        self._keys: dict[tuple[str, Entry], pa.Table] = {}

    def now(self) -> Snapshot:
        """For use within `Journal.commit`, which starts over if this turns out stale."""
        catalog = self.journal.catalog
        data = self.directory.read(layout.STATE)
        if data is None or not catalog.get(layout.STATE, Entry(0)).fits(data):
            raise self.directory.damaged(layout.STATE)
        return Snapshot(self.directory, State.parse(self.directory, data), 0, catalog, {})

    def index(self) -> pa.Table:
        """The `KEYS` of every image row, and the `part` that holds it."""
        return self.journal.commit(lambda _: self.keys(self.now()))

    def keys(
        self, now: Snapshot, paths: Collection[str] | pa.ChunkedArray | None = None
    ) -> pa.Table:
        """As `index`, perhaps of some paths only."""

        def read(key: tuple[str, Entry]) -> pa.Table:
            if key in self._keys:
                return self._keys[key]
            return with_part(now.read_part(INDEX, key[0], KEYS), key[0])

        wanted = [(part, now.catalog[f"{IMAGES}/{part}"]) for part in now.parts(IMAGES)]
        with ThreadPoolExecutor(PARALLEL_READS) as pool:
            self._keys = dict(zip(wanted, pool.map(read, wanted), strict=True))
        empty = with_part(table_schema(INDEX, (), KEYS).empty_table(), "")
        rows = pa.concat_tables([empty, *self._keys.values()])
        return rows if paths is None else rows.filter(among(rows["path"], paths))

    def parts_holding(self, now: Snapshot, paths: Collection[str] | pa.ChunkedArray) -> list[str]:
        return sorted(pc.unique(self.keys(now, paths)["part"]).to_pylist())

    def withdraw(self, draft: Draft, now: Snapshot, paths: Collection[str]) -> pa.Table:
        """Draft these paths' rows out of both tables, and return their image rows."""
        withdrawn = [table_schema(IMAGES, now.state.classes).empty_table()]
        for part in self.parts_holding(now, paths):
            # Images first: a lesion without its image row harms nobody.
            for table in (IMAGES, LESIONS):
                rows = now.read_part(table, part)
                leaves = among(rows["path"], paths)
                if table == IMAGES:
                    withdrawn.append(rows.filter(leaves))
                if pc.any(leaves).as_py():
                    draft.put_part(table, part, rows.filter(pc.invert(leaves)))
        return pa.concat_tables(withdrawn)


def among(values: pa.ChunkedArray, texts: Collection[str] | pa.ChunkedArray) -> pa.ChunkedArray:
    wanted = (
        texts
        if isinstance(texts, pa.Array | pa.ChunkedArray)
        else pa.array(list(texts), pa.string())
    )
    return pc.is_in(values, wanted, skip_nulls=True)


def at_paths(rows: pa.Table, paths: pa.ChunkedArray | Sequence[str]) -> pa.Table:
    """For each path its row, or a row of nulls."""
    wanted = (
        paths if isinstance(paths, pa.Array | pa.ChunkedArray) else pa.array(paths, pa.string())
    )
    return rows.take(pc.index_in(wanted, rows["path"]))


def with_part(rows: pa.Table, part: str) -> pa.Table:
    return rows.append_column("part", pa.repeat(part, len(rows)))
