"""The listing, minus what is done: what a run has to do, and in which order."""

from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from screening.columns import conform, with_columns
from screening.job.planning.changes import compare
from screening.job.planning.cold_storage import with_archived
from screening.job.planning.left_out import (
    CHUNK_ROWS,
    barred_content,
    barred_unread,
    is_disputed,
    new_bars,
    test_each,
)
from screening.job.planning.outstanding import remembered, waiting_rows
from screening.job.planning.recognize import find_twins, hash_files, may_be_known
from screening.job.tasks import TASK_SCHEMA
from screening.results.bars import Bars, Row
from screening.results.editor import among
from screening.results.runs import Counts, RunSettings
from screening.results.waiting import CHANGED, FORGOTTEN, NEW, UNCONFIRMED
from screening.sources.listing import Listing

column = pc.field


@dataclass(frozen=True)
class Plan:
    tasks: pa.Table
    """In order, with the fields of `Task`."""
    restated: pa.Table
    """Files whose content is their row's, with another version or identity."""
    reused: pa.Table
    """Files whose content has a result at the path `twin`."""
    waiting: pa.Table
    bars: set[str]
    """Against new files that the source gives to the forgotten. Another source might not."""
    counts: Counts


def make_plan(
    listing: Listing,
    done: pa.Table,
    waiting: pa.Table,
    bars: Bars,
    model: str,
    settings: RunSettings,
    note: Callable[[str], None] = lambda _: None,
) -> Plan:
    """`done` is as `compare` takes it. Files whose content may be known are read and hashed."""
    files, doubted = remembered(listing.files, waiting)
    work = compare(with_archived(files, done, settings.rescreen), done, model, settings.rescreen)
    work = work.append_column(
        "barred", test_each(work, bars, lambda row: barred_unread(bars, row, listing))
    )
    work = _with_contents(work, done, bars, settings.rescreen, note)
    stopped = test_each(work, bars, lambda row: barred_content(bars, row))
    work = with_columns(work, barred=pc.or_(work["barred"], stopped))
    forgotten, work = work.filter(column("barred")), work.filter(~column("barred"))
    work = _with_twins(work, done, model)

    # What was said of a file that nobody has read yet can be corrected freely.
    same = column("same") | (column("has_row") & column("unread") & column("same_fault"))
    unconfirmed = ~same & ~column("unread") & column("absent") & column("renamed")
    gone = ~column("unread") & column("version").is_null() & column("absent") & ~unconfirmed
    restated = work.filter(
        ((same | gone) & column("restated")) | (column("same") & ~column("untouched"))
    )
    reused = work.filter(column("twin").is_valid())
    nothing_to_fetch = column("absent") & (
        column("same_fault") | column("same") | gone | unconfirmed
    )
    judged = (column("same") & ~column("no_verdict")) | column("twin").is_valid()
    due = work.filter(~nothing_to_fetch & (~judged | column("outdated")))
    is_rescreen = pc.or_(due["same"], due["twin"].is_valid())
    cause = pc.if_else(is_rescreen, "rescreen", pc.if_else(due["unread"], NEW, CHANGED))
    tasks = with_columns(conform(due, TASK_SCHEMA), cause=cause)[: settings.limit]

    outstanding = work.filter(~column("same") & ~nothing_to_fetch)
    disputed = forgotten.filter(test_each(forgotten, bars, lambda row: is_disputed(bars, row)))
    causes = {row["values"]: row["counts"] for row in pc.value_counts(tasks["cause"]).to_pylist()}
    counts = Counts(
        listed=len(listing.files),
        skipped=listing.skipped,
        unmatched=listing.unmatched,
        unread=len(listing.unlisted),
        forgotten=len(forgotten),
        up_to_date=len(listing.files) - len(forgotten) - len(due),
        recognized=len(work.filter(judged & ~column("untouched") & ~column("outdated"))),
        deferred=len(due) - len(tasks),
        corrected=len(restated.filter(column("corrected"))),
        **causes,
    )
    groups = (
        (outstanding, pc.if_else(outstanding["has_row"], CHANGED, NEW)),
        (work.filter(unconfirmed), UNCONFIRMED),
        (disputed, FORGOTTEN),
    )
    held = pa.concat_tables(waiting_rows(rows, why, listing.source, bars) for rows, why in groups)
    return Plan(
        tasks,
        restated.sort_by("part"),
        reused.sort_by("twin_part"),
        pa.concat_tables([held, doubted]),
        new_bars(bars, forgotten),
        counts,
    )


def _with_contents(
    work: pa.Table, done: pa.Table, bars: Bars, rescreen: bool, note: Callable[[str], None]
) -> pa.Table:
    """Adds each file's hash as `content`, where that is worth knowing, and whether it is `same`."""
    readable = work.filter(column("fault").is_null() & ~column("barred"))
    touched = readable.filter(~column("untouched"))
    suspects = touched.filter(may_be_known(touched, done, bars))
    if rescreen:  # The others are hashed when they are screened, unless a correction cannot wait.
        sure = column("outdated") & ~column("restated")
        checked = readable.filter(column("untouched") & column("sha256").is_valid() & ~sure)
        suspects = pa.concat_tables([suspects, checked])
    if len(suspects) >= CHUNK_ROWS // 50:
        note(f"Hashing {len(suspects):,} files, whose content may have a result already.")
    hashes = pa.array(hash_files(suspects), pa.string())
    content = hashes.take(pc.index_in(work["path"], suspects["path"]))
    same = pc.coalesce(pc.equal(content, work["sha256"]), work["untouched"])
    return work.append_column("content", content).append_column(
        "same", pc.and_not(same, work["unread"])
    )


def _with_twins(work: pa.Table, done: pa.Table, model: str) -> pa.Table:
    """Adds `twin`, `twin_part` and `moved`."""
    files = work.filter(column("content").is_valid() & ~column("same"))
    differs = (column("content") != column("sha256")) | (column("size") != column("file_size"))
    overwritten = set(work.filter(differs)["path"].to_pylist()) if len(files) else set()
    twins: list[Row | None] = []
    for start in range(0, len(files), CHUNK_ROWS):
        taken = [twin["path"] for twin in twins if twin and twin["moved"]]
        left = done.filter(pc.invert(among(done["path"], taken))) if taken else done
        twins += (
            twin and {key: twin[key] for key in ("path", "part", "moved", "model", "screened_at")}
            for twin in find_twins(files.slice(start, CHUNK_ROWS), left, model, overwritten)
        )
    schema = pa.schema(
        [*map(done.field, ("path", "part", "model", "screened_at")), ("moved", pa.bool_())]
    )
    found = pa.Table.from_pylist([twin or {} for twin in twins], schema)
    found = found.take(pc.index_in(work["path"], files["path"]))
    for name, source in (("twin", "path"), ("twin_part", "part"), ("moved", "moved")):
        work = work.append_column(name, found[source])
    # A row that moves is rescreened like any other, once it has arrived.
    moved = found["moved"].fill_null(False)
    outdated = pc.and_(pc.and_(moved, work["rescreen"]), pc.not_equal(found["model"], model))
    return with_columns(
        work,
        outdated=pc.if_else(found["path"].is_valid(), outdated, work["outdated"]).fill_null(False),
        replaces=pc.if_else(
            moved, found["screened_at"], work["replaces"].cast(found["screened_at"].type)
        ),
    )
