"""Changes the tables: stages rows, publishes them in large parts, and corrects identities."""

from collections.abc import Callable, Collection
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from screening.columns import with_columns
from screening.errors import UsageError
from screening.models.model import Model
from screening.reasons import Reason
from screening.results.audit import audit
from screening.results.bars import Bars, Row
from screening.results.catalog import last_commit
from screening.results.directory import Damaged, Directory, parquet_bytes
from screening.results.editor import Editor, at_paths
from screening.results.journal import Draft
from screening.results.snapshot import Snapshot
from screening.results.staged import BATCH_SUFFIX, conform_staged, lesion_count, stage, unnest
from screening.results.state import State
from screening.results.succession import DECIDING, apply_bars, choose, differ, plain_rows, succeed
from screening.results.tables import CORRECTION, table_schema
from screening.results.upgrade import upgrade
from screening.results.waiting import without_forgotten
from screening.sources.claims import IDENTITY, only, overlay
from screening.storage import layout
from screening.storage.disk import TEMPORARY_SUFFIX
from screening.storage.layout import HISTORY, IMAGES, LESIONS, STAGING, WAITING, WAITING_PART

PART_IMAGES = 25_000
PART_LESIONS = 1_000_000
"""A part is closed at either count, which bounds the memory that writing or rewriting takes."""

Drafter = Callable[[Draft], bool | None]
"""Has another process do `Writer.draft_part`. None if that could not."""


class Writer(Editor):
    def recover(self) -> None:
        """Finish what dead runs began, refuse a damaged folder, and upgrade an old one."""
        # A folder of a newer format is refused before it is touched.
        if State.read(self.directory) is None and not last_commit(self.directory):
            return
        self.journal.catch_up()
        audit(self.directory, thorough=False).raise_first(self.directory)
        for name in self.directory.names(STAGING, TEMPORARY_SUFFIX):
            self.directory.delete(f"{STAGING}/{name}")
        upgrade(self)
        self.publish()

    def adopt(self, model: Model, *, chosen: bool = False, salt: str | None = None) -> None:
        """Make this the folder's model, and make the folder if it is new."""

        def prepare(draft: Draft) -> None:
            if draft.number == 1:
                state = State(model=model.label, classes=model.classes, model_chosen=chosen)
                state.save(draft, salt=salt or state.salt)
                # Readers fail on a glob that matches nothing.
                for table in (LESIONS, HISTORY, WAITING, IMAGES):
                    part = WAITING_PART if table == WAITING else draft.new_part
                    draft.put_part(table, part, table_schema(table, model.classes).empty_table())
                return
            state = self.now().state
            check_classes(self.directory, state, model)
            if state.model != model.label or (chosen and not state.model_chosen):
                state.save(draft, model=model.label, model_chosen=chosen)

        name = layout.model_file(model.label)
        (stored,) = self.directory.store.find([self.directory.path(name)])
        if stored.size != len(model.data) or (chosen and self.directory.read(name) != model.data):
            self.directory.write(name, model.data)
        self.journal.commit(prepare)

    def stage(self, rows: pa.Table) -> None:
        stage(self.directory, parquet_bytes(rows))

    def publish(self, drafter: Drafter | None = None) -> None:
        """Move all that is staged, by any run, into the tables."""

        def prepare(draft: Draft) -> bool:
            more = drafter and drafter(draft)
            return self.draft_part(draft) if more is None else more

        while self.journal.commit(prepare):
            pass

    def restate(self, files: pa.Table) -> None:
        """Take in what a listing says of files whose content is that of their rows.

        `files` has the listing's columns, and the `sha256` that the row must still have.
        """

        def prepare(draft: Draft) -> None:
            now = self.now()
            given, history = _admitted(Bars(now.state), some), []
            for part in self.parts_holding(now, given["path"]):
                rows = now.read_part(IMAGES, part)
                said = at_paths(given, rows["path"])
                holds = pc.equal(*(each["sha256"].fill_null("") for each in (said, rows)))
                said = at_paths(given, only(holds, rows["path"]))
                identity = overlay(said, rows).select(IDENTITY)
                after = with_columns(
                    rows,
                    **dict(zip(IDENTITY, identity.columns, strict=True)),
                    file_version=pc.coalesce(said["version"], rows["file_version"]),
                    file_stamp=pc.if_else(
                        said["version"].is_valid(), said["stamp"], rows["file_stamp"]
                    ),
                )
                draft.put_part(IMAGES, part, after)
                history.append(rows.filter(differ(rows, after)))
            if sum(map(len, history)):
                corrected = with_columns(pa.concat_tables(history), replaced_by=CORRECTION)
                draft.put_part(HISTORY, draft.new_part, corrected)

        for start in range(0, len(files), PART_IMAGES):
            some = files.slice(start, PART_IMAGES)
            self.journal.commit(prepare)

    def retract(self, paths: Collection[str]) -> None:
        """Move to the history the rows of files that never were."""

        def prepare(draft: Draft) -> None:
            now = self.now()
            missing = self.keys(now, paths).filter(pc.field("reason") == Reason.MISSING.value)
            if len(rows := self.withdraw(draft, now, missing["path"].to_pylist())):
                draft.put_part(HISTORY, draft.new_part, with_columns(rows, replaced_by=CORRECTION))

        if paths:
            self.journal.commit(prepare)

    def draft_part(self, draft: Draft) -> bool:
        """True if more is staged than one part takes."""
        batches, more = self._take_batches(draft)
        if not batches:
            return more
        now = self.now()
        staged = pa.concat_tables(conform_staged(now.state.classes, batch) for batch in batches)
        paths = pa.chunked_array(
            [*staged["path"].chunks, *staged["moved_from"].chunks], pa.string()
        )
        current = {row["path"]: row for row in plain_rows(self.keys(now, paths))}
        if Bars(now.state):
            staged = self._past_the_bars(draft, now, staged, current)
        if not (chosen := choose(plain_rows(staged.select(DECIDING)), current)):
            return more
        staged = staged.take([chosen[path] for path in sorted(chosen)])
        left = {
            row["moved_from"]
            for row in staged.select(["moved_from", "sha256"]).drop_null().to_pylist()
            if current.get(row["moved_from"], {}).get("sha256") == row["sha256"]
        }
        images, lesions = unnest(now.state.classes, staged)
        if len(withdrawn := self.withdraw(draft, now, left | chosen.keys())):
            images, history = succeed(images, at_paths(withdrawn, images["path"]))
            moved = at_paths(withdrawn, staged["moved_from"])
            renamed = moved.filter(pc.and_(moved["path"].is_valid(), differ(moved, images)))
            history = pa.concat_tables([history, with_columns(renamed, replaced_by=CORRECTION)])
            if len(history):
                draft.put_part(HISTORY, draft.new_part, history)
        draft.put_part(LESIONS, draft.new_part, lesions)
        draft.put_part(IMAGES, draft.new_part, images)
        return more

    def _past_the_bars(
        self, draft: Draft, now: Snapshot, staged: pa.Table, current: dict[str, Row]
    ) -> pa.Table:
        admitted, added = apply_bars(
            Bars(now.state), plain_rows(staged.select(DECIDING)), current, now.known_patients()
        )
        if added:
            bars = Bars(now.state.save(draft, added))
            draft.put_part(
                WAITING, WAITING_PART, without_forgotten(self, now, bars, now.read(WAITING))
            )
        return staged.filter(pa.array(admitted, pa.bool_()))

    def _take_batches(self, draft: Draft) -> tuple[list[pa.Table], bool]:
        batches: list[pa.Table] = []
        images = lesions = 0
        for batch in self.directory.names(STAGING, BATCH_SUFFIX):
            if images >= 2 * PART_IMAGES or lesions >= 2 * PART_LESIONS:
                return batches, True
            name = f"{STAGING}/{batch}"
            if (data := self.directory.read(name)) is not None:  # else another run was quicker
                draft.commit.deletions.append(name)
                with suppress(Damaged):  # Its files are still waiting, and are screened again.
                    batches.append(self.directory.parse_table(name, data))
                    images += len(batches[-1])
                    lesions += lesion_count(batches[-1])
        return batches, False


def check_classes(directory: Directory, state: State, model: Model) -> None:
    if model.classes != state.classes:
        raise UsageError(
            f"The model {model.name} finds {', '.join(model.classes)}, but {directory.location} "
            f"has columns for {', '.join(state.classes)}. Give this model another output folder."
        )


def _admitted(bars: Bars, files: pa.Table) -> pa.Table:
    """Someone may have been forgotten since the run was planned."""
    rows = files.select(["patient_id", "possible_patients"]).to_pylist() if bars else None
    return files if rows is None else files.filter([not bars.names_patient(row) for row in rows])
