"""The commits' records, and what they say that the folder holds."""

import hashlib
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError

from screening.results.directory import PARALLEL_READS, Directory
from screening.storage import layout

WHOLE_EVERY = 16
"""So many commits apart, a record lists every file, so that nobody has to read further back."""
LOST_TOKEN = "lost"
"""Of the empty record with which a repair fills a gap."""


class Entry(NamedTuple):
    """A file as a commit wrote it. Format 1 kept no size and no checksum."""

    commit: int
    size: int | None = None
    sha256: str | None = None

    def fits(self, data: bytes) -> bool:
        return self.sha256 in (None, hashlib.sha256(data).hexdigest())


Catalog = dict[str, Entry]
"""The state file and the parts of every table, by name."""


class Commit(BaseModel):
    token: str
    moves: list[tuple[str, str]] = []
    """From staging to their places, in this order."""
    deletions: list[str] = []
    """Staged files that the commit has used up."""
    files: Catalog = {}
    whole: bool = False
    """Whether `files` is the whole catalog, and not only what this commit writes."""
    state: dict[str, Any] | None = None
    """The state that it writes, with only the new bars. A repair builds on these."""

    def entries(self, number: int) -> Catalog:
        written = {target: Entry(number) for _, target in self.moves if is_tracked(target)}
        return written | self.files


Records = Mapping[int, Commit | None]
"""By number. None for one that is missing or damaged."""


def entry_for(commit: int, data: bytes) -> Entry:
    return Entry(commit, len(data), hashlib.sha256(data).hexdigest())


def is_tracked(name: str) -> bool:
    return name == layout.STATE or name.rpartition("/")[0] in layout.ALL_TABLES


def parts_of(catalog: Catalog, table: str) -> list[str]:
    return sorted(name.rpartition("/")[2] for name in catalog if name.startswith(f"{table}/"))


def record_name(number: int) -> str:
    return f"{layout.COMMITS}/{number:08d}.json"


def last_commit(directory: Directory) -> int:
    records = directory.names(layout.COMMITS, ".json")
    return max((int(name[:-5]) for name in records if name[:-5].isdigit()), default=0)


def parse_record(data: bytes) -> Commit | None:
    try:
        return Commit.model_validate_json(data)
    except ValidationError:
        return None


def read_record(directory: Directory, number: int) -> Commit | None:
    return parse_record(directory.read(record_name(number)) or b"")


def read_records(directory: Directory, head: int, *, every: bool = False) -> Records:
    """From `head` back to the last that is whole, or else every one."""
    records: dict[int, Commit | None] = {}
    with ThreadPoolExecutor(PARALLEL_READS) as pool:
        while head and (every or not any(each and each.whole for each in records.values())):
            numbers = range(head, max(head - head % WHOLE_EVERY - 1, 0), -1)
            records.update(
                zip(numbers, pool.map(partial(read_record, directory), numbers), strict=True)
            )
            head = numbers.stop
    return records


def fold(records: Records) -> Catalog:
    catalog: Catalog = {}
    for number in sorted(records):
        if commit := records[number]:
            catalog = commit.entries(number) if commit.whole else catalog | commit.entries(number)
    return catalog


def read_catalog(directory: Directory, head: int) -> Catalog:
    records = read_records(directory, head)
    for number, commit in records.items():
        if commit is None:
            raise directory.damaged(record_name(number), "is missing or damaged")
        if commit.whole:
            break
    return fold(records)


def unfinished_moves(directory: Directory, head: int) -> dict[str, str]:
    """For each file that the last commit has yet to put in its place, where it lies."""
    staged = {f"{layout.STAGING}/{name}" for name in directory.names(layout.STAGING)}
    commit = read_record(directory, head) if staged else None
    return {
        target: source for source, target in (commit.moves if commit else []) if source in staged
    }
