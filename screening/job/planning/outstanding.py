"""Keeps the list of waiting files in step with the sources."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.compute as pc

from screening.columns import conform, with_columns
from screening.job.planning.recognize import likenesses
from screening.job.tasks import TASK_SCHEMA, batches
from screening.job.workers.fetch import Fetcher
from screening.reasons import Reason, Unfit
from screening.results.bars import Bars, Row
from screening.results.editor import among, at_paths
from screening.results.tables import WAITING_SCHEMA
from screening.results.waiting import FORGOTTEN, UNCONFIRMED, set_waiting
from screening.results.writer import Writer
from screening.sources.claims import FILE, IDENTITY, SOURCES, overlay, said_by, strength
from screening.sources.listing import Listing
from screening.storage.layout import INDEX, WAITING
from screening.storage.locations import join
from screening.storage.stores import Stores

MOST_HEADERS = 2000
HEADER_BYTES = 2**16
VISIT = ("patient_id", "taken_on")
column = pc.field


def remembered(files: pa.Table, waiting: pa.Table) -> tuple[pa.Table, pa.Table]:
    """The listing with what earlier sources said of its waiting files, and the words in doubt.

    A word is in doubt where the file has been touched since, and no source as strong repeats it.
    """
    if not len(waiting := waiting.filter(column("why") != FORGOTTEN)):
        return files, waiting
    unlisted = waiting.filter(pc.invert(among(waiting["path"], files["path"])))
    waiting = pa.concat_tables(
        [waiting.filter(among(waiting["path"], files["path"])), _followed(unlisted, files)]
    )
    listed = at_paths(files.select(["path", "version", "stamp", "said_by"]), waiting["path"])
    same = pc.and_(
        *(pc.equal(waiting[k].fill_null(""), listed[k].fill_null("")) for k in ("version", "stamp"))
    )
    same = pc.or_(same, waiting["version"].is_null())  # It was listed before it came.
    same = pc.and_not(same, pc.equal(waiting["why"], UNCONFIRMED))
    old, new = (
        strength(pc.struct_field(each["said_by"], "patient_id")) for each in (waiting, listed)
    )
    # A header is read again with its file, so its word is never missed.
    doubted = pc.and_not(pc.greater(old, pc.max_element_wise(new, SOURCES.index(FILE))), same)
    said = at_paths(waiting.filter(same).select(["path", *IDENTITY]), files["path"])
    return overlay(files, said), with_columns(waiting.filter(doubted), why=UNCONFIRMED)


def _followed(unlisted: pa.Table, files: pa.Table) -> pa.Table:
    """Those whose files have gone while one like them has come, under the paths of those."""
    paths = pa.nulls(len(unlisted), pa.string())
    for ours, theirs in (
        zip(likenesses(unlisted), likenesses(files), strict=True) if len(unlisted) else ()
    ):
        paths = pc.coalesce(paths, files["path"].take(pc.index_in(ours, theirs, skip_nulls=True)))
    found = Stores().find(unlisted["path"].filter(paths.is_valid()).to_pylist())
    gone = among(unlisted["path"], [file.path for file in found if file.fault is Reason.MISSING])
    return with_columns(unlisted, path=paths).filter(gone)


def waiting_rows(files: pa.Table, why: object, source: str, bars: Bars) -> pa.Table:
    rows = with_columns(
        conform(files, WAITING_SCHEMA),
        why=why,
        header_read=why == FORGOTTEN if isinstance(why, str) else False,
        listed_by=bars.digest("source", source),
        listed_at=datetime.now(UTC),
    )
    if not (isinstance(why, str) and why == FORGOTTEN):
        return rows
    # The path may name the person who was forgotten, so it stays only if a row has it anyway.
    kept = []
    for file, row in zip(files.to_pylist(), rows.to_pylist(), strict=True):
        nobody = dict.fromkeys(IDENTITY) if bars.names_patient(file) else {}
        path = file["path"] if file["has_row"] else bars.digest("named", file["path"])
        kept.append(row | nobody | {"path": path})
    return pa.Table.from_pylist(kept, WAITING_SCHEMA)


def no_longer_waiting(listing: Listing, waiting: pa.Table, bars: Bars) -> pa.ChunkedArray:
    """The paths of which this listing has the last word: those in it, and those that have gone."""
    files = listing.files if len(waiting) else listing.files[:0]
    listed = among(waiting["path"], files["path"])
    rest = waiting.filter(pc.invert(listed))
    own = pc.or_(
        pc.equal(rest["listed_by"], bars.digest("source", listing.source)),
        pc.starts_with(rest["path"], join(listing.source, "")),
    )
    disputes = among(rest["why"], [FORGOTTEN, UNCONFIRMED])
    # A file of another source may lie on a share that is not mounted, unless it has moved here.
    alike = zip(likenesses(rest), likenesses(files if len(rest) else files[:0]), strict=True)
    here = pc.or_(*(among(ours, theirs) for ours, theirs in alike))
    doubtful = rest["path"].filter(pc.and_not(pc.or_(own, here), disputes)).to_pylist()
    gone = [file.path for file in Stores().find(doubtful) if file.fault is Reason.MISSING]
    settled = rest["path"].filter(pc.and_(own, disputes))
    return pa.chunked_array(
        [*waiting["path"].filter(listed).chunks, *settled.chunks, gone], pa.string()
    )


def mistyped(listing: Listing, done: pa.Table, own_runs: Callable[[], set[str]]) -> list[str]:
    """Paths that never had a file, and that a corrected manifest no longer lists."""
    files = listing.files
    missing = done.filter(column("reason") == Reason.MISSING.value)
    if listing.manifest_modified is None or not len(missing):
        return []
    if not len(missing := missing.filter(pc.invert(among(missing["path"], files["path"])))):
        return []

    def count(rows: pa.Table, *keys: str) -> Counter[tuple[object, ...]]:
        theirs = rows.select(keys).filter(among(rows["patient_id"], missing["patient_id"]))
        return Counter(tuple(row.values()) for row in theirs.to_pylist())

    eyes, listed_eyes = count(done, *VISIT, "eye"), count(files, *VISIT, "eye")
    listed_visits, runs = count(files, *VISIT), own_runs()

    def is_withdrawn(row: Row) -> bool:
        visit = tuple(row[key] for key in VISIT)
        if listed_eyes[*visit, row["eye"]] >= eyes[*visit, row["eye"]] > 0:
            return True
        # A manifest that is written anew each night says nothing of last night's visits.
        spoken_of = visit in listed_visits or row["patient_id"] is None
        return row["run_id"] in runs and spoken_of

    return [row["path"] for row in missing.to_pylist() if is_withdrawn(row)]


def identify_waiting(writer: Writer) -> None:
    """Read the headers of the next files, so that each holds back its own visit and no other."""

    def unidentified(_: object) -> pa.Table:
        now = writer.now()
        nameless = column("patient_id").is_null() & ~column("header_read")
        rows = now.read(WAITING).filter(nameless)[:MOST_HEADERS]
        sources = (
            pc.struct_field(now.read(INDEX, ["said_by"])["said_by"], "patient_id")
            if len(rows)
            else None
        )
        return rows if sources and pc.any(pc.equal(sources, FILE)).as_py() else rows[:0]

    if not len(rows := writer.journal.commit(unidentified)):
        return
    fetcher = Fetcher(most=HEADER_BYTES)
    found = [
        _header(data)
        for batch in batches(conform(rows, TASK_SCHEMA))
        for data in fetcher.fetch(batch)
    ]
    headers = pa.Table.from_pylist([each or {} for each in found], WAITING_SCHEMA)
    read = pa.array([each is not None for each in found])
    set_waiting(writer, with_columns(overlay(rows, said_by(headers, FILE)), header_read=read))


def _header(data: object) -> dict[str, object] | None:
    """None if it cannot be told."""
    from screening.reading.formats import format_of, open_photograph

    if isinstance(data, bytes):
        if format_of(data) != "DICOM":
            return {}
        with suppress(Unfit):
            return open_photograph(data).columns
    return None
