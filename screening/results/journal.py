"""The commit protocol: changes to many files that survive any crash, without a lock.

A writer completes the last commit, looks at the folder, and puts the files that it wants into
`staging/`. Then it claims the next number by creating that commit's record, which lists the moves.
If someone else took the number, what it saw may be stale, so it starts over. A claimed commit is
completed by whoever comes by, and each move takes effect once, however many try it.
"""

import re
import secrets
from collections.abc import Callable
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from screening.results.catalog import (
    WHOLE_EVERY,
    Catalog,
    Commit,
    entry_for,
    is_tracked,
    last_commit,
    parse_record,
    read_catalog,
    record_name,
)
from screening.results.directory import Damaged, Directory, parquet_bytes
from screening.results.tables import CORRECTION, INDEXED, RESCREEN
from screening.storage import layout

T = TypeVar("T")

DRAFT_FILE = re.compile(r"draft-(\d+)-.*")

STAMP = b"screening.commit"
"""In a part's metadata: the number and token of the commit that wrote it."""


class Draft:
    """A commit in the making. Nothing of it shows until it is claimed."""

    def __init__(self, directory: Directory, number: int) -> None:
        self.number = number
        self.commit = Commit(token=secrets.token_hex(4))
        self._directory = directory
        self._id = f"{number:08d}-{self.commit.token}"

    @property
    def new_part(self) -> str:
        return f"part-{self._id}.parquet"

    def put(self, name: str, data: bytes) -> None:
        """The bytes must differ from all that the file has ever held: see `Store.move_once`."""
        staged = f"{layout.STAGING}/draft-{self._id}-{len(self.commit.moves)}"
        self._directory.write(staged, data)
        self.commit.moves.append((staged, name))
        if is_tracked(name):
            self.commit.files[name] = entry_for(self.number, data)

    def put_part(self, table: str, part: str, rows: pa.Table) -> None:
        self.put(f"{table}/{part}", parquet_bytes(rows.replace_schema_metadata({STAMP: self._id})))
        if table == layout.IMAGES:
            self.put_part(layout.INDEX, part, rows.select(INDEXED))
        if table == layout.HISTORY:
            settled = pc.is_in(rows["replaced_by"], pa.array([RESCREEN, CORRECTION]))
            kept = rows.select([*INDEXED, "replaced_by"]).filter(pc.invert(settled))
            self.put_part(layout.OVERWRITTEN, part, kept)

    def declare(self, catalog: Catalog) -> None:
        """Make the record whole: the folder holds these files, and those that the draft puts."""
        self.commit.files, self.commit.whole = catalog | self.commit.files, True


class Journal:
    def __init__(self, directory: Directory) -> None:
        self._directory = directory
        self._head: int | None = None
        self._catalog: Catalog | None = None

    @property
    def catalog(self) -> Catalog:
        """As of the last `catch_up`."""
        if self._catalog is None:
            self._catalog = read_catalog(self._directory, self._head or self.catch_up())
        return self._catalog

    def catch_up(self) -> int:
        """Complete whatever has been claimed, and return the last commit's number."""
        if self._head is None:
            # A number is claimed only once the one before it is complete.
            self._head = max(last_commit(self._directory) - 1, 0)
        while (record := self._directory.read(record_name(self._head + 1))) is not None:
            if (commit := parse_record(record)) is None:
                raise self._directory.damaged(record_name(self._head + 1))
            self._complete(self._head + 1, commit)
            self._head += 1
            if self._catalog is not None:
                self._catalog = ({} if commit.whole else self._catalog) | commit.entries(self._head)
        return self._head

    def commit(self, prepare: Callable[[Draft], T]) -> T:
        """Apply what `prepare` drafts. It is called again if another writer got in between."""
        while True:
            draft = Draft(self._directory, self.catch_up() + 1)
            try:
                result = prepare(draft)
            except Damaged:
                if self.catch_up() < draft.number:
                    raise
                continue  # It read a file of a later commit.
            if not (draft.commit.moves or draft.commit.deletions):
                if self.catch_up() < draft.number:
                    return result
                continue
            if draft.number % WHOLE_EVERY == 0 and not draft.commit.whole:
                draft.declare(self.catalog)
            record = draft.commit.model_dump_json().encode()
            claimed = self._directory.create(record_name(draft.number), record)
            self.catch_up()
            if claimed:
                return result

    def _complete(self, number: int, commit: Commit) -> None:
        staged = {f"{layout.STAGING}/{name}" for name in self._directory.names(layout.STAGING)}
        for source, target in commit.moves:
            if source in staged:
                self._directory.move_once(source, target)
                staged.remove(source)
        deletions = set(commit.deletions)
        for name in staged:
            draft = DRAFT_FILE.fullmatch(name.removeprefix(f"{layout.STAGING}/"))
            if name in deletions or (draft and int(draft[1]) <= number):
                self._directory.delete(name)
