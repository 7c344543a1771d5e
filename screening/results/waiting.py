"""The files that are outstanding. A visit is not clear while one of its files is here."""

from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from screening.results.bars import Bars
from screening.results.editor import Editor, among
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

OUTSTANDING = f"""
    FROM _listed AS file ANTI JOIN images
    ON file.path = images.path AND why IN ('{NEW}', '{CHANGED}')
    AND version IS NOT DISTINCT FROM file_version AND stamp IS NOT DISTINCT FROM file_stamp
"""
"""The files that were listed, and have no row of their own yet."""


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
    import duckdb

    with duckdb.connect(config={"temp_directory": ""}) as database:
        database.register("_listed", waiting.select(["path", "why", "version", "stamp"]))
        database.register("images", now.read(INDEX, ["path", "file_version", "file_stamp"]))
        paths = database.sql(f"SELECT path {OUTSTANDING}").to_arrow_table()["path"]
    return waiting.filter(among(waiting["path"], paths))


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
