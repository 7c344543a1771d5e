"""Changes the tables: stages rows, publishes them in large parts, and corrects identities."""

import secrets
import time
from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from screening.columns import image_schema, lesion_schema
from screening.errors import UsageError
from screening.network.model import Model
from screening.results.directory import Directory, parquet_bytes
from screening.results.folder import PARALLEL_READS, model_file
from screening.results.journal import Draft, Journal
from screening.results.staged import lesion_count, unnest
from screening.results.state import State
from screening.storage import layout
from screening.storage.disk import TEMPORARY_SUFFIX
from screening.storage.layout import HISTORY, IMAGES, LESIONS, STAGING
from screening.storage.store import FETCH_FAILURES

PART_IMAGES = 25_000
PART_LESIONS = 1_500_000
"""A part is closed at either count, which bounds the memory that writing or rewriting takes."""

IDENTITY = ["patient_id", "eye", "taken_on", "extra"]
INDEXED = ["path", "reason", "file_size", "file_version", "model", "screened_at", *IDENTITY]
BATCH_SUFFIX = ".batch"

Row = Mapping[str, Any]


class Writer:
    """Any number may be at work on one folder, and any may die at any moment."""

    def __init__(self, directory: Directory) -> None:
        self.directory = directory
        self.journal = Journal(directory)
        self._indexed: dict[tuple[str, int], pa.Table] = {}

    def recover(self) -> None:
        """Finish what dead runs began, and publish what they staged."""
        State.read(self.directory)  # A folder of a newer format is refused before it is touched.
        if self.journal.catch_up():
            for name in self.directory.names(STAGING, TEMPORARY_SUFFIX):
                self.directory.delete(f"{STAGING}/{name}")
            self.publish()

    def state(self) -> State:
        if (state := State.read(self.directory)) is None:
            raise self.directory.damaged(layout.STATE)
        return state

    def adopt(self, model: Model) -> None:
        """Make this the folder's model, and make the folder if it is new."""

        def prepare(draft: Draft) -> None:
            state = State.read(self.directory)
            if state is None:
                State(model=model.label, classes=model.classes).save(draft)
                # Readers fail on a glob that matches nothing.
                images = image_schema(model.classes).empty_table()
                draft.put_part(LESIONS, draft.new_part, lesion_schema(model.classes).empty_table())
                draft.put_part(HISTORY, draft.new_part, images)
                draft.put_part(IMAGES, draft.new_part, images)
                return
            check_classes(self.directory, state, model)
            if state.model != model.label:
                state.save(draft, model=model.label)

        name = model_file(model.label)
        if name.partition("/")[2] not in self.directory.names(layout.MODELS):
            self.directory.write(name, model.data)
        self.journal.commit(prepare)

    def index(self) -> pa.Table:
        """What planning needs of every image row, and the `part` that holds it."""
        parts = self.directory.names(IMAGES, ".parquet")
        keys = [(part, self.journal.revision(f"{IMAGES}/{part}")) for part in parts]
        with ThreadPoolExecutor(PARALLEL_READS) as pool:
            self._indexed = dict(zip(keys, pool.map(self._index_part, keys), strict=True))
        return pa.concat_tables([empty_index(), *self._indexed.values()])

    def stage(self, rows: pa.Table) -> None:
        """Keep rows safe until this run or the next publishes them."""
        name = f"{time.time_ns()}-{secrets.token_hex(4)}{BATCH_SUFFIX}"
        self.directory.write(f"{STAGING}/{name}", parquet_bytes(rows))

    def publish(self) -> None:
        """Move all that is staged, by any run, into the tables."""
        while self.journal.commit(self._publish_part):
            pass

    def correct(self, identities: pa.Table) -> None:
        """Set the identity columns that are not null, in the rows with those paths."""

        def prepare(draft: Draft) -> None:
            replaced = []
            for part in self.parts_holding(identities["path"]):
                rows = self.directory.read_table(f"{IMAGES}/{part}")
                given = identities.take(pc.index_in(rows["path"], identities["path"]))
                draft.put_part(IMAGES, part, _overlay(rows, given, rows))
                replaced.append(rows.filter(pc.is_valid(given["path"])))
            if replaced:
                draft.put_part(HISTORY, draft.new_part, pa.concat_tables(replaced))

        for start in range(0, len(everything := identities), PART_IMAGES):
            identities = everything.slice(start, PART_IMAGES)
            self.journal.commit(prepare)

    def parts_holding(self, paths: pa.Array | pa.ChunkedArray) -> list[str]:
        return sorted(pc.unique(self._indexed_rows(paths)["part"]).to_pylist())

    def withdraw(self, draft: Draft, paths: Collection[str]) -> list[pa.Table]:
        """Draft these paths' rows out of both tables, and return their image rows."""
        leaving = pa.array(list(paths), pa.string())
        withdrawn = []
        for part in self.parts_holding(leaving):
            # Images first: a lesion without its image row harms nobody.
            for table in (IMAGES, LESIONS):
                rows = self.directory.read_table(f"{table}/{part}")
                leaves = pc.is_in(rows["path"], leaving)
                if table == IMAGES:
                    withdrawn.append(rows.filter(leaves))
                if pc.any(leaves).as_py():
                    draft.put_part(table, part, rows.filter(pc.invert(leaves)))
        return withdrawn

    def _publish_part(self, draft: Draft) -> bool:
        """True if more is staged than one part takes."""
        batches, more = self._take_batches(draft)
        if not batches:
            return more
        state = self.state()
        staged = pa.concat_tables(batches)
        keys = staged.select(
            ["path", "patient_id", "reason", "screened_at", "replaces"]
        ).to_pylist()
        barred = {
            row["path"] for row in keys if state.has_forgotten(row["path"], row["patient_id"])
        }
        current = self._indexed_rows(staged["path"]).select(["path", "reason", "screened_at"])
        chosen = _choose(keys, {row["path"]: row for row in current.to_pylist()}, barred)

        # A DICOM header can name a forgotten patient. Bar its path, or each run would read it.
        if digests := {state.digest("path", path) for path in barred} - state.forgotten:
            state.save(draft, forgotten=state.forgotten | digests)
        if not chosen:
            return more
        images, lesions = unnest(state.classes, staged.take([chosen[p] for p in sorted(chosen)]))
        if withdrawn := self.withdraw(draft, chosen):
            earlier = pa.concat_tables(withdrawn)
            draft.put_part(HISTORY, draft.new_part, earlier)
            images = _overlay(
                images, images, earlier.take(pc.index_in(images["path"], earlier["path"]))
            )
        draft.put_part(LESIONS, draft.new_part, lesions)
        draft.put_part(IMAGES, draft.new_part, images)
        return more

    def _take_batches(self, draft: Draft) -> tuple[list[pa.Table], bool]:
        batches: list[pa.Table] = []
        images = lesions = 0
        for batch in self.directory.names(STAGING, BATCH_SUFFIX):
            if images >= 2 * PART_IMAGES or lesions >= 2 * PART_LESIONS:
                return batches, True
            name = f"{STAGING}/{batch}"
            if (data := self.directory.read(name)) is not None:  # else another run was quicker
                batches.append(self.directory.parse_table(name, data))
                draft.commit.deletions.append(name)
                images += len(batches[-1])
                lesions += lesion_count(batches[-1])
        return batches, False

    def _indexed_rows(self, paths: pa.Array | pa.ChunkedArray) -> pa.Table:
        index = self.index()
        return index.filter(pc.is_in(index["path"], paths))

    def _index_part(self, key: tuple[str, int]) -> pa.Table:
        if key in self._indexed:
            return self._indexed[key]
        rows = self.directory.read_table(f"{IMAGES}/{key[0]}", INDEXED)
        return rows.append_column("part", pa.repeat(key[0], len(rows)))


def empty_index() -> pa.Table:
    rows = image_schema([]).empty_table().select(INDEXED)
    return rows.append_column("part", pa.array([], pa.string()))


def check_classes(directory: Directory, state: State, model: Model) -> None:
    if model.classes != state.classes:
        raise UsageError(
            f"The model {model.name} finds {', '.join(model.classes)}, but {directory.location} "
            f"has columns for {', '.join(state.classes)}. Give this model another output folder."
        )


def _choose(staged: Iterable[Row], current: Mapping[str, Row], barred: set[str]) -> dict[str, int]:
    """For each path that should get a new row, that row's position among the staged ones."""
    ranked = sorted(enumerate(staged), key=lambda at: (_was_fetched(at[1]), at[1]["screened_at"]))
    return {
        row["path"]: position
        for position, row in ranked
        if row["path"] not in barred and _supersedes(row, current.get(row["path"]))
    }


def _supersedes(row: Row, current: Row | None) -> bool:
    if current is None:
        return True
    if not _was_fetched(current):
        return bool(row["reason"] != current["reason"])
    return _was_fetched(row) and row["replaces"] == current["screened_at"]


def _was_fetched(row: Row) -> bool:
    return row["reason"] not in FETCH_FAILURES


def _overlay(rows: pa.Table, first: pa.Table, second: pa.Table) -> pa.Table:
    """`rows` with the identity of `first`, and of `second` where that is null."""
    for name in IDENTITY:
        column = pc.coalesce(first[name].cast(rows[name].type), second[name].cast(rows[name].type))
        rows = rows.set_column(rows.schema.get_field_index(name), name, column)
    return rows
