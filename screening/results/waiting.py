"""The files that are outstanding. A visit is not clear while one of its files is here."""

from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from screening.results.bars import Bars
from screening.results.editor import Editor, among, at_paths
from screening.results.journal import Draft
from screening.results.snapshot import Snapshot
from screening.results.tables import WAITING_SCHEMA
from screening.sources.claims import IDENTITY
from screening.storage.layout import INDEX, WAITING, WAITING_PART

NEW, CHANGED = "new", "changed"
UNCONFIRMED = "unconfirmed"
"""A source gives a row another identity, but the file is gone, so it may mean another picture."""
FORGOTTEN = "forgotten"
"""A source files a forgotten photograph under another patient, or the other way round."""


def set_waiting(
    editor: Editor, rows: pa.Table, ended: Collection[str] | pa.ChunkedArray = ()
) -> None:
    """Add or replace `rows`, and take out the paths in `ended`."""

    def prepare(draft: Draft) -> None:
        now = editor.now()
        before = now.read(WAITING)
        kept = before.filter(
            pc.invert(pc.or_(among(before["path"], ended), among(before["path"], rows["path"])))
        )
        if len(rows) or len(kept) < len(before):
            after = without_forgotten(editor, now, Bars(now.state), pa.concat_tables([kept, rows]))
            draft.put_part(WAITING, WAITING_PART, after)

    editor.journal.commit(prepare)


def prune_waiting(editor: Editor) -> None:
    """Take out the files that have their rows by now. Readers do the same for themselves."""

    def prepare(draft: Draft) -> None:
        now = editor.now()
        if len(before := now.read(WAITING)) and len(after := outstanding(now, before)) < len(
            before
        ):
            draft.put_part(WAITING, WAITING_PART, after)

    editor.journal.commit(prepare)


def outstanding(now: Snapshot, waiting: pa.Table) -> pa.Table:
    if not len(waiting):
        return waiting
    rows = at_paths(now.read(INDEX, ["path", "file_version", "file_stamp"]), waiting["path"])
    done = pc.and_(rows["path"].is_valid(), among(waiting["why"], [NEW, CHANGED]))
    for listed, screened in (("version", "file_version"), ("stamp", "file_stamp")):
        done = pc.and_(done, pc.equal(waiting[listed].fill_null(""), rows[screened].fill_null("")))
    return waiting.filter(pc.invert(done))


def without_forgotten(
    editor: Editor, now: Snapshot, bars: Bars, waiting: pa.Table, erased: Collection[str] = ()
) -> pa.Table:
    """Where a forgotten file has replaced another patient's, only that row's path stays."""
    if not (bars and len(waiting)):
        return waiting
    keys = waiting.select(["path", "patient_id", "possible_patients"]).to_batches(50_000)
    known = now.known_patients()
    barred = pa.array(
        bars.names_patient(row)
        or bars.may_name_patient(row, known)
        or (row["patient_id"] is None and bars.has("named", row["path"]))
        for batch in keys
        for row in batch.to_pylist()
    )
    rows = waiting.filter(barred)
    held = (
        set(editor.keys(now, rows["path"])["path"].to_pylist()) - set(erased)
        if len(rows)
        else set()
    )
    blank = dict.fromkeys(IDENTITY) | {"why": FORGOTTEN, "header_read": True}
    stubs = [row | blank for row in rows.to_pylist() if row["path"] in held]
    return pa.concat_tables(
        [waiting.filter(pc.invert(barred)), pa.Table.from_pylist(stubs, WAITING_SCHEMA)]
    )
