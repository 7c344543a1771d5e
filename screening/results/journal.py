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
from pydantic import BaseModel, ValidationError

from screening.results.directory import Directory, parquet_bytes
from screening.storage import layout

T = TypeVar("T")

DRAFT_FILE = re.compile(r"draft-(\d+)-.*")


class Commit(BaseModel):
    token: str
    moves: list[tuple[str, str]] = []
    """From staging to their places, in this order."""
    deletions: list[str] = []
    """Staged files that the commit has used up."""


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

    def put_part(self, table: str, part: str, rows: pa.Table) -> None:
        stamped = rows.replace_schema_metadata({"screening.commit": self._id})
        self.put(f"{table}/{part}", parquet_bytes(stamped))


class Journal:
    def __init__(self, directory: Directory) -> None:
        self._directory = directory
        self._head: int | None = None
        self._revisions: dict[str, int] = {}

    def revision(self, name: str) -> int:
        """Changes whenever `catch_up` has met a commit that wrote the file. For caches."""
        return self._revisions.get(name, 0)

    def catch_up(self) -> int:
        """Complete whatever has been claimed, and return the last commit's number."""
        if self._head is None:
            # A number is claimed only once the one before it is complete.
            records = self._directory.names(layout.COMMITS, ".json")
            numbers = [int(name[:-5]) for name in records if name[:-5].isdigit()]
            self._head = max(numbers, default=1) - 1
        while (record := self._directory.read(_record_name(self._head + 1))) is not None:
            self._complete(self._head + 1, record)
            self._head += 1
        return self._head

    def commit(self, prepare: Callable[[Draft], T]) -> T:
        """Apply what `prepare` drafts. It is called again if another writer got in between."""
        while True:
            draft = Draft(self._directory, self.catch_up() + 1)
            result = prepare(draft)
            if not (draft.commit.moves or draft.commit.deletions):
                if self.catch_up() < draft.number:
                    return result
                continue
            record = draft.commit.model_dump_json().encode()
            claimed = self._directory.create(_record_name(draft.number), record)
            self.catch_up()
            if claimed:
                return result

    def _complete(self, number: int, record: bytes) -> None:
        try:
            commit = Commit.model_validate_json(record)
        except ValidationError as error:
            raise self._directory.damaged(_record_name(number)) from error
        staged = {f"{layout.STAGING}/{name}" for name in self._directory.names(layout.STAGING)}
        for source, target in commit.moves:
            self._revisions[target] = number
            if source in staged:
                self._directory.move_once(source, target)
                staged.remove(source)
        deletions = set(commit.deletions)
        for name in staged:
            draft = DRAFT_FILE.fullmatch(name.removeprefix(f"{layout.STAGING}/"))
            if name in deletions or (draft and int(draft[1]) <= number):
                self._directory.delete(name)


def _record_name(number: int) -> str:
    return f"{layout.COMMITS}/{number:08d}.json"
