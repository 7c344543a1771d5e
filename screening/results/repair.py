"""Makes a damaged folder sound again. A row that was lost gets a stand-in, until it is screened."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

import pyarrow as pa
from pydantic import ValidationError

from screening.columns import conform, with_columns
from screening.errors import ScreeningError
from screening.models.model import load_model, shipped_models
from screening.reasons import Reason
from screening.results.audit import Audit, audit
from screening.results.catalog import LOST_TOKEN, Commit, record_name
from screening.results.directory import Damaged, Directory
from screening.results.journal import Draft, Journal
from screening.results.runs import Run, read_runs, save_run
from screening.results.snapshot import Snapshot
from screening.results.state import State
from screening.results.tables import INDEXED, LOSS, table_schema
from screening.results.upgrade import begin_upgrade, strongest_source, with_sources
from screening.storage import layout
from screening.storage.layout import (
    HISTORY,
    IMAGES,
    INDEX,
    LESIONS,
    OVERWRITTEN,
    WAITING,
    WAITING_PART,
)
from screening.storage.locations import name_of


@dataclass
class Repair:
    problems: dict[str, str] = field(default_factory=dict)
    """What was wrong, as in `Audit`."""
    unlisted: bool = False
    """Whether files were lost of which not even the paths are left. Only their sources know."""


def repair(directory: Directory) -> Repair:
    """Each step may be repeated, so a repair that was cut short is finished by another."""
    found = audit(directory, thorough=True)
    done = Repair(dict(found.problems))
    if found.problems:
        state = _rebuilt_state(directory, found)
        # Empty records fill the gaps, so that the journal can go on.
        for number in {
            *found.lost_commits,
            *range(found.head + 1, max(found.lost_commits, default=0)),
        }:
            directory.write(
                record_name(number), Commit(token=LOST_TOKEN).model_dump_json().encode()
            )
        journal = Journal(directory)
        head = journal.catch_up()

        def prepare(draft: Draft) -> None:
            if draft.number != head + 1 or head > max([found.head, *found.lost_commits]):
                raise ScreeningError(f"{directory.location} changed meanwhile. Run this again.")
            done.unlisted = _mend(directory, draft, found, state)

        journal.commit(prepare)
        _mend_the_rest(directory, state)
    return done


def _rebuilt_state(directory: Directory, found: Audit) -> State:
    """Bars are only ever added, so every version that can be found counts."""
    versions = [State.model_validate(c.state) for c in found.records.values() if c and c.state]
    with suppress(Damaged):
        versions += filter(None, [State.read(directory)])
    if not versions:
        raise ScreeningError(
            f"{directory.path(layout.STATE)} is lost, and with it the record of who was forgotten. "
            "Restore that file from the latest backup."
        )
    latest = max(versions, key=lambda state: (state.format, state.commit))
    return latest.model_copy(
        update={"forgotten": frozenset().union(*(v.forgotten for v in versions))}
    )


def _mend(directory: Directory, draft: Draft, found: Audit, state: State) -> bool:
    """Files are written over, since a bucket's policy may forbid deleting them."""
    sound = {name: entry for name, entry in found.catalog.items() if name not in found.problems}
    now = Snapshot(directory, state, found.head, sound, {})
    names = {*found.catalog, *found.problems}

    def parts(*tables: str) -> list[str]:
        return sorted({name_of(name) for name in names if name.rpartition("/")[0] in tables})

    def empty(table: str) -> pa.Table:
        return table_schema(table, state.classes).empty_table()

    source = strongest_source(read_runs(directory, skip_damaged=True))
    unlisted, history = False, [empty(HISTORY)]
    for part in parts(IMAGES, LESIONS, INDEX):
        images, lesions, index = (f"{table}/{part}" in sound for table in (IMAGES, LESIONS, INDEX))
        if images and lesions:
            if not index and state.format > 1:
                draft.put_part(INDEX, part, now.read_part(IMAGES, part, INDEXED))
            continue
        rows = empty(IMAGES)
        if images or index:
            rows = conform(now.read_part(IMAGES if images else INDEX, part), rows.schema)
            rows = with_sources(rows, source)
        unlisted |= not (images or index) and any(
            f"{t}/{part}" in found.catalog for t in (IMAGES, LESIONS)
        )
        history.append(with_columns(rows, replaced_by=LOSS))
        draft.put_part(IMAGES, part, _stand_ins(rows))
        draft.put_part(LESIONS, part, empty(LESIONS))
    for part in parts(HISTORY, OVERWRITTEN):
        left = [table for table in (HISTORY, OVERWRITTEN) if f"{table}/{part}" in sound]
        if HISTORY not in left or (OVERWRITTEN not in left and state.format > 1):
            rows = now.read_part(left[0], part) if left else empty(HISTORY)
            draft.put_part(HISTORY, part, conform(rows, empty(HISTORY).schema))
    for part in parts(WAITING):
        if f"{WAITING}/{part}" not in sound:
            draft.put_part(WAITING, part, empty(WAITING))
            unlisted = True
    draft.put_part(HISTORY, draft.new_part, pa.concat_tables(history))
    if state.format == 1:
        begin_upgrade(directory, draft, state, sound)
        return unlisted
    if WAITING_PART not in parts(WAITING):
        draft.put_part(WAITING, WAITING_PART, empty(WAITING))
        unlisted = True
    state.save(draft, state.forgotten)
    draft.declare(sound)
    return unlisted


def _stand_ins(rows: pa.Table) -> pa.Table:
    lost = Reason.LOST
    return with_columns(
        conform(rows.select(INDEXED), rows.schema),
        action="unjudged",
        status=lost.status,
        reason=lost.value,
        detail=lost.detail,
        **dict.fromkeys(("grade", "priority", "referral_reason", "geometry")),
    )


def _mend_the_rest(directory: Directory, state: State) -> None:
    problems = audit(directory, thorough=True).problems
    for name in problems:
        if name.startswith(layout.RUNS):
            try:
                run = Run.model_validate_json(directory.read(name) or b"")
            except ValidationError:
                run = Run(
                    run_id=name_of(name).removesuffix(".json"),
                    state="finished",
                    source="(lost)",
                    output=directory.location,
                    model=state.model,
                    started_at=datetime.fromtimestamp(0, UTC),
                )
            save_run(directory, run)
    for model in map(load_model, shipped_models()) if problems else ():
        if (name := layout.model_file(model.label)) in problems:
            directory.write(name, model.data)
