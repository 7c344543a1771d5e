"""Which staged row takes a path's place, and what it keeps of the row before."""

from collections.abc import Callable, Iterable, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from screening.columns import CLAIMED, with_columns
from screening.reasons import Reason
from screening.results.bars import Bars, Row
from screening.results.editor import among
from screening.results.tables import NEW_CONTENT, RESCREEN
from screening.sources.claims import IDENTITY, only, overlay
from screening.storage.store import FETCH_FAILURES, NO_VERDICT

DECIDING = (
    *("path", "reason", "sha256", "file_size", "file_version", "screened_at", "replaces"),
    *("patient_id", "possible_patients"),
)
"""The columns that `choose` and `apply_bars` go by."""


def plain_rows(rows: pa.Table) -> list[Row]:
    """With times as numbers, which are quicker to make and are only compared."""
    fields = [f.with_type(pa.int64()) if pa.types.is_timestamp(f.type) else f for f in rows.schema]
    return list(rows.cast(pa.schema(fields)).to_pylist())


def choose(staged: Iterable[Row], current: Mapping[str, Row]) -> dict[str, int]:
    """For each path that should get a new row, that row's position among the staged ones."""
    ranked = sorted(enumerate(staged), key=lambda at: (_has_verdict(at[1]), at[1]["screened_at"]))
    return {row["path"]: at for at, row in ranked if _supersedes(row, current.get(row["path"]))}


def apply_bars(
    bars: Bars, staged: Iterable[Row], current: Mapping[str, Row], known: Callable[[], set[str]]
) -> tuple[list[bool], set[str]]:
    """Whether each row may come in, and the bars that spare the others another screening."""
    admitted, added = [], set()
    for row in staged:
        path, patient, content = (
            row["path"],
            row["patient_id"],
            row["sha256"] or row["file_version"],
        )
        # What is there already was spared when someone else was forgotten.
        there = path in current and row["sha256"] and current[path]["sha256"] == row["sha256"]
        stopped = bars.names_patient(row) or (
            not there
            and (bars.stops_content(path, content, patient) or bars.may_name_patient(row, known))
        )
        if bars.stops_path(path) and not stopped:
            stopped = patient is None
            added |= set() if stopped else {bars.digest("lifted", path)}
        if stopped and not there:
            added.update(bars.against_file(path, row["file_size"], content, None))
        admitted.append(not stopped)
    return admitted, added - bars.state.forgotten


def succeed(rows: pa.Table, earlier: pa.Table) -> tuple[pa.Table, pa.Table]:
    """The new rows with what they inherit, and the history. `earlier` is null where none was."""
    same = pc.equal(rows["sha256"], earlier["sha256"]).fill_null(False)
    # What was said of a file that nobody could read holds for that file, or for the first to come.
    awaited = pc.and_(
        among(earlier["reason"], FETCH_FAILURES),
        pc.equal(rows["file_version"], earlier["file_version"]).fill_null(True),
    )
    heir = pc.or_(same, awaited)
    inherited = earlier.select(IDENTITY).take(
        only(heir, pa.chunked_array([range(len(rows))], pa.int64()))
    )
    history = with_columns(earlier, replaced_by=pc.if_else(heir, RESCREEN, NEW_CONTENT))
    return overlay(rows, inherited), history.filter(earlier["path"].is_valid())


def differ(rows: pa.Table, others: pa.Table) -> pa.ChunkedArray:
    """Whether each pair of rows tells another identity."""
    one, other = (each.select([*CLAIMED, "extra"]).to_pylist() for each in (rows, others))
    return pa.chunked_array([[a != b for a, b in zip(one, other, strict=True)]], pa.bool_())


def _supersedes(row: Row, current: Row | None) -> bool:
    if current is None:
        return True
    if row["reason"] in FETCH_FAILURES:
        return current["reason"] in FETCH_FAILURES and row["reason"] != current["reason"]
    if row["reason"] == Reason.CRASHED and row["sha256"] in (None, current["sha256"]):
        return False
    return not _has_verdict(current) or row["replaces"] == current["screened_at"]


def _has_verdict(row: Row) -> bool:
    return row["reason"] not in NO_VERDICT
