"""Sets a listing beside the results, and keeps the files that need something."""

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from screening.columns import CLAIMED
from screening.sources.claims import IDENTITY, SOURCES
from screening.storage.store import FETCH_FAILURES, NO_VERDICT, STORAGE_FAILURES

DONE_COLUMNS = (
    *("path", "reason", "file_size", "file_version", "file_stamp", "sha256", "geometry"),
    *("model", "run_id", "screened_at", *IDENTITY),
)
"""Of the index."""


def _any(condition: str, columns: tuple[str, ...] = CLAIMED) -> str:
    """Whether it holds for any column that the listing claims."""
    strengths = {
        side: f"coalesce(list_position({list(SOURCES)}, {side}.said_by.{{name}}), 0)"
        for side in ("file", "done")
    }
    each = f"(file.{{name}} IS NOT NULL AND {condition.format(name='{name}', **strengths)})"
    return f"({' OR '.join(each.format(name=name) for name in columns)})"


_OVERRULES = "{file} >= {done} AND file.{name} IS DISTINCT FROM done.{name}"

COMPARE = f"""
    WITH compared AS (
        SELECT
            file.*,
            done.part,
            done.sha256,
            done.file_size,
            done.screened_at AS replaces,
            done.path IS NOT NULL AS has_row,
            done.path IS NULL OR list_contains($fetch_failures, done.reason) IS TRUE AS unread,
            list_contains($no_verdict, done.reason) IS TRUE AS no_verdict,
            $rescreen AS rescreen,
            -- A row of format 1 lacks its geometry, features and outlines.
            $rescreen AND done.path IS NOT NULL AND (
                done.model != $model OR (done.reason IS NULL AND done.geometry IS NULL)
            ) AS outdated,
            (file.size = done.file_size AND file.version = done.file_version AND (
                file.stamp IS NOT DISTINCT FROM done.file_stamp
                -- Format 1 kept no stamp, but a replacement came after the screening.
                OR (done.file_stamp IS NULL
                    AND split_part(file.stamp, ':', 1)::BIGINT <= epoch_ns(done.screened_at))
            )) IS TRUE AS untouched,
            file.fault IS NOT NULL AND NOT list_contains($storage_failures, file.fault) AS absent,
            (file.fault = done.reason) IS TRUE AS same_fault,
            {_any(_OVERRULES, CLAIMED[:3])} AS renamed,
            {_any(_OVERRULES)}
                OR (file.extra IS NOT NULL AND file.extra IS DISTINCT FROM done.extra) AS corrected,
            corrected OR {_any("{file} > {done}")} OR (
                done.patient_id IS NULL AND file.possible_patients IS NOT NULL
                AND file.possible_patients IS DISTINCT FROM done.possible_patients
            ) AS restated
        FROM file POSITIONAL JOIN done
    )
    FROM compared
    WHERE NOT untouched OR no_verdict OR restated OR ($rescreen AND fault IS NULL)
"""

ORDER = """
    FROM work
    -- Tonight's patients first. Files that keep failing must not use up a limit before them.
    -- What rewrites rows goes part by part, so that each part is rewritten once.
    ORDER BY untouched AND NOT no_verdict, no_verdict OR (has_row AND fault IS NOT NULL),
        CASE WHEN untouched AND NOT no_verdict THEN part END DESC, modified DESC, path
"""
CHUNK_ROWS = 50_000
"""One join of a million files would hold a second copy of the index."""


def compare(files: pa.Table, done: pa.Table, model: str, rescreen: bool) -> pa.Table:
    """In the order of the work. `done` has `DONE_COLUMNS` and `part`."""
    with duckdb.connect(config={"temp_directory": ""}) as database:
        places = pc.index_in(files["path"], done["path"])
        pa.default_memory_pool().release_unused()
        parameters = {
            "fetch_failures": [reason.value for reason in FETCH_FAILURES],
            "storage_failures": [reason.value for reason in STORAGE_FAILURES],
            "no_verdict": [reason.value for reason in NO_VERDICT],
            "rescreen": rescreen,
            "model": model,
        }
        chunks = []
        for start in range(0, len(files) or 1, CHUNK_ROWS):
            database.register("file", files.slice(start, CHUNK_ROWS))
            database.register("done", _take(done, places.slice(start, CHUNK_ROWS)))
            chunks.append(database.sql(COMPARE, params=parameters).to_arrow_table())
        database.register("work", pa.concat_tables(chunks))
        work = database.sql(ORDER).to_arrow_table()
    columns = [work[field.name].cast(field.type) for field in files.schema]
    rest = work.drop_columns(files.column_names)
    return pa.table([*columns, *rest.columns], [*files.column_names, *rest.column_names])


def _take(rows: pa.Table, places: pa.ChunkedArray) -> pa.Table:
    """As `Table.take`, which would first copy all of the table into one piece."""
    wanted = places.fill_null(-1).to_numpy()
    pieces, order, start, taken = [], np.full(len(wanted), -1), 0, 0
    for batch in rows.to_batches():
        inside = np.flatnonzero((wanted >= start) & (wanted < start + len(batch)))
        pieces.append(batch.take(wanted[inside] - start))
        order[inside] = np.arange(taken, taken + len(inside))
        start, taken = start + len(batch), taken + len(inside)
    return pa.Table.from_batches(pieces, rows.schema).take(pa.array(order, mask=order < 0))
