"""Compares a results folder with what its commits say."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from pydantic import ValidationError

from screening.results.bars import Bars
from screening.results.catalog import (
    LOST_TOKEN,
    Catalog,
    Entry,
    Records,
    fold,
    last_commit,
    read_records,
    record_name,
    unfinished_moves,
)
from screening.results.directory import Damaged, Directory
from screening.results.journal import STAMP
from screening.results.runs import Run, scrubbed
from screening.results.state import State
from screening.storage import layout
from screening.storage.store import StoredFile

PARALLEL_CHECKS = 2
"""Each may hold a whole part."""


@dataclass
class Audit:
    head: int
    records: Records
    catalog: Catalog
    """With the files of lost commits too."""
    problems: dict[str, str] = field(default_factory=dict)
    """By the file's name: words such as "is missing"."""
    lost_commits: set[int] = field(default_factory=set)

    def raise_first(self, directory: Directory) -> None:
        for name, problem in self.problems.items():
            raise directory.damaged(name, problem)


def audit(directory: Directory, *, thorough: bool) -> Audit:
    """Unless `thorough`, it reads only the files whose size or time is suspicious."""
    while True:
        head = last_commit(directory)
        unmoved = unfinished_moves(directory, head)
        found = _Auditor(directory, head, unmoved, thorough).run()
        moved_on = found.problems and (
            (last_commit(directory), unfinished_moves(directory, head)) != (head, unmoved)
        )
        if not moved_on:
            return found


class _Auditor:
    def __init__(
        self, directory: Directory, head: int, unmoved: dict[str, str], thorough: bool
    ) -> None:
        self._directory, self._unmoved, self._thorough = directory, unmoved, thorough
        records = read_records(directory, head, every=thorough)
        # A repair that was cut short leaves its empty records after the last whole one.
        whole = max((number for number, c in records.items() if c and c.whole), default=0)
        lost = {n for n, c in records.items() if c is None or (c.token == LOST_TOKEN and n > whole)}
        self._audit = Audit(head, records, fold(records), lost_commits=lost)
        self._stored: dict[str, StoredFile] = {}
        for table in layout.ALL_TABLES:
            self._stored |= directory.files(table, ".parquet")
        (last,) = directory.store.find([directory.path(record_name(head))])
        self._committed_at = last.modified

    def run(self) -> Audit:
        found = self._audit
        names = sorted({layout.STATE, *found.catalog, *self._stored})
        with ThreadPoolExecutor(PARALLEL_CHECKS) as pool:
            problems = zip(names, pool.map(self._problem, names), strict=True)
            found.problems = {name: problem for name, problem in problems if problem}
        for number in sorted(found.lost_commits):
            found.problems[record_name(number)] = "is missing or damaged"
        if self._thorough and layout.STATE not in found.problems:
            self._check_the_rest()
        return found

    def _problem(self, name: str) -> str | None:
        found = self._audit
        entry, file = found.catalog.get(name), self._stored.get(name)
        untouched = (
            entry and file and file.size == entry.size and file.modified <= self._committed_at
        )
        if untouched and not self._thorough and name not in self._unmoved:
            return None
        if (data := self._directory.read(self._unmoved.get(name, name))) is None:
            return "is missing"
        if entry and entry.sha256 and entry.fits(data):
            return None
        if (commit := self._written_by(name, data)) is None:
            return "is damaged"
        if entry and commit < entry.commit:
            return "is from an earlier commit"
        if commit > found.head or commit in found.lost_commits:
            found.lost_commits.add(commit)
            found.catalog[name] = Entry(commit)
            return None
        if entry is None:
            return "belongs to no commit"
        return None if entry == Entry(commit) else "has been altered"

    def _written_by(self, name: str, data: bytes) -> int | None:
        try:
            if name == layout.STATE:
                return State.parse(self._directory, data).commit
            stamp = (self._directory.parse_table(name, data).schema.metadata or {}).get(STAMP, b"0")
            return int(stamp.partition(b"-")[0])
        except (Damaged, ValueError):
            return None

    def _check_the_rest(self) -> None:
        """Models carry their checksums in their names, and runs have none."""
        directory, problems = self._directory, self._audit.problems
        state = State.read(directory, self._unmoved.get(layout.STATE, layout.STATE))
        assert state is not None
        for name in {
            layout.model_file(state.model),
            *directory.files(layout.MODELS, ".safetensors"),
        }:
            if (data := directory.read(name)) is None:
                problems[name] = "is missing"
            elif f"@{hashlib.sha256(data).hexdigest()[:12]}." not in name:
                problems[name] = "is damaged"
        for name in directory.files(layout.RUNS, ".json"):
            try:
                run = Run.model_validate_json(directory.read(name) or b"")
                if state.format > 1 and scrubbed(run, Bars(state)) != run:
                    problems[name] = "names what was forgotten"
            except ValidationError:
                problems[name] = "is damaged"
