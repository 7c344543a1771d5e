"""The listing, minus what is done: what a run has to do, and in which order."""

from dataclasses import dataclass

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from screening.reasons import Reason
from screening.results.runs import Counts, Settings
from screening.results.state import State
from screening.sources.listing import Listing
from screening.storage.store import FETCH_FAILURES, STORAGE_FAILURES

COMPARE = """
    WITH compared AS (
        SELECT
            file.*,
            done.part,
            done.screened_at AS replaces,
            {'patient_id': done.patient_id, 'eye': done.eye, 'taken_on': done.taken_on} AS known,
            done.path IS NOT NULL AND coalesce(
                file.patient_id != coalesce(done.patient_id, '')
                OR file.eye != coalesce(done.eye, '')
                OR (file.taken_on IS NOT NULL AND file.taken_on IS DISTINCT FROM done.taken_on)
                OR (file.extra IS NOT NULL AND file.extra IS DISTINCT FROM done.extra),
                false
            ) AS corrected,
            CASE
                WHEN done.path IS NULL THEN 'new'
                WHEN list_contains($fetch_failures, done.reason) THEN
                    CASE WHEN file.fault IS NULL OR file.fault != done.reason
                        OR list_contains($storage_failures, file.fault) THEN 'retry' END
                WHEN list_contains($storage_failures, file.fault) THEN 'retry'
                WHEN file.version != done.file_version OR file.size != done.file_size THEN
                    CASE WHEN file.fault IS NULL THEN 'changed' ELSE 'retry' END
                WHEN file.fault IS NULL AND $rescreen
                    AND (done.model != $model OR done.reason = $crashed) THEN 'rescreen'
            END AS need,
            done.path IS NULL OR list_contains($fetch_failures, done.reason) AS never_read
        FROM file LEFT JOIN done USING (path)
    )
    SELECT
        path, size, version, fault, patient_id, eye, taken_on, extra, replaces, corrected, known,
        CASE WHEN need != 'retry' THEN need WHEN need IS NULL THEN NULL
            WHEN never_read THEN 'new' ELSE 'changed' END AS cause
    FROM compared
    WHERE need IS NOT NULL OR corrected
    -- Tonight's patients first. Files that keep failing must not use up a limit before them.
    -- Rescreens go part by part, so that each part is rewritten once.
    ORDER BY need = 'rescreen', need = 'retry',
        CASE WHEN need = 'rescreen' THEN part END DESC, modified DESC, path
"""

CHUNK_ROWS = 50_000


@dataclass(frozen=True)
class Plan:
    tasks: pa.Table
    """In order, with the fields of `Task`."""
    corrections: pa.Table
    """Paths that have a row, and the identity that the source now gives them."""
    to_forget: list[str]
    """Paths whose correction would put a forgotten patient back."""
    counts: Counts


def make_plan(
    listing: Listing, index: pa.Table, state: State | None, model: str, settings: Settings
) -> Plan:
    with duckdb.connect(config={"temp_directory": ""}) as database:
        database.register("file", listing.files)
        database.register("done", index)
        parameters = {
            "fetch_failures": [reason.value for reason in FETCH_FAILURES],
            "storage_failures": [reason.value for reason in STORAGE_FAILURES],
            "crashed": Reason.CRASHED.value,
            "rescreen": settings.rescreen,
            "model": model,
        }
        work = database.sql(COMPARE, params=parameters).to_arrow_table()

    is_forgotten = _forgotten(work, state)
    forgotten, work = work.filter(is_forgotten), work.filter(pc.invert(is_forgotten))
    corrections = work.filter(work["corrected"])
    due = work.filter(pc.is_valid(work["cause"]))
    tasks = _keep_identity_in_rescreens(due[: settings.limit])
    counts = Counts(
        listed=len(listing.files),
        skipped=listing.skipped,
        unmatched=listing.unmatched,
        unread=len(listing.unlisted),
        forgotten=len(forgotten),
        up_to_date=len(listing.files) - len(forgotten) - len(due),
        deferred=len(due) - len(tasks),
        corrected=len(corrections),
        **{row["values"]: row["counts"] for row in pc.value_counts(tasks["cause"]).to_pylist()},
    )
    to_forget = forgotten.filter(forgotten["corrected"])["path"].to_pylist()
    return Plan(tasks.drop_columns(["corrected", "known"]), corrections, to_forget, counts)


def _forgotten(work: pa.Table, state: State | None) -> pa.Array:
    if state is None or not state.forgotten:
        return pa.repeat(False, len(work))
    chunks = work.select(["path", "patient_id"]).to_batches(CHUNK_ROWS)
    answers = (state.has_forgotten(**row) for chunk in chunks for row in chunk.to_pylist())
    return pa.array(answers, pa.bool_())


def _keep_identity_in_rescreens(tasks: pa.Table) -> pa.Table:
    """The bytes are the same, so their DICOM header must not undo a manifest's correction."""
    is_rescreen = pc.equal(tasks["cause"], "rescreen")
    for field in tasks["known"].type:
        known = pc.if_else(is_rescreen, pc.struct_field(tasks["known"], field.name), None)
        position = tasks.schema.get_field_index(field.name)
        tasks = tasks.set_column(position, field.name, pc.coalesce(tasks[field.name], known))
    return tasks
