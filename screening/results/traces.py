"""Finds the rows of a patient or a file that is to be forgotten."""

from collections.abc import Collection
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from screening.reasons import Reason
from screening.results.bars import Row
from screening.results.editor import among, with_part
from screening.results.snapshot import Snapshot
from screening.results.tables import CORRECTION, LOSS, NEW_CONTENT
from screening.sources.claims import FILE
from screening.storage.layout import HISTORY, INDEX

NO_PICTURE = (Reason.EMPTY, Reason.NOT_AN_IMAGE)
COLUMNS = (
    *("path", "sha256", "file_size", "file_version", "action", "reason"),
    *("patient_id", "possible_patients", "said_by"),
)


@dataclass(frozen=True)
class Traces:
    """The rows of what is to be forgotten."""

    images: list[Row]
    history: list[Row]
    """With their `part`, and their `position` in it."""
    contents: set[str]
    """The photographs that are nobody else's."""


def find_traces(now: Snapshot, patient: str | None, paths: Collection[str]) -> Traces:
    images = now.read(INDEX, COLUMNS)
    history = pa.concat_tables(
        with_part(rows, part).append_column("position", pa.array(range(len(rows)), pa.int64()))
        for part, rows in now.read_parts(HISTORY, [*COLUMNS, "replaced_by"]).items()
    )
    own, past = (
        rows.filter(concerns(now, rows, patient, paths)).to_pylist() for rows in (images, history)
    )
    if patient is None and own:
        # A path may have held other people's photographs before.
        past = [
            r
            for r in past
            if r["patient_id"] in (None, own[0]["patient_id"]) or r["sha256"] == own[0]["sha256"]
        ]
    # A correction has disowned its photograph, and many files are alike in holding none.
    pictures = [
        r
        for r in (*own, *past)
        if r.get("replaced_by") != CORRECTION and r["reason"] not in NO_PICTURE
    ]
    contents = {row["sha256"] for row in pictures} - {None}
    at = {row["path"]: row for row in own}
    copies, relatives = (
        [
            r
            for r in rows.filter(
                pc.or_(among(rows["sha256"], contents), among(rows["path"], at))
            ).to_pylist()
            if r not in taken
        ]
        for rows, taken in ((images, own), (history, past))
    )
    displaced = [row for row in relatives if row["replaced_by"] in (NEW_CONTENT, LOSS)]
    contents -= {row["sha256"] for row in copies if patient is None or _is_anothers(row)}
    contents -= {row["sha256"] for row in displaced if _is_anothers(row)}

    def is_theirs(row: Row) -> bool:
        if row["sha256"] in contents:
            return True
        if row["path"] not in at or (
            row in displaced and (row["patient_id"] or row["action"] == "refer")
        ):
            return False
        return row["patient_id"] is None or row["sha256"] == at[row["path"]]["sha256"]

    own += [row for row in copies if row["sha256"] in contents]
    return Traces(own, past + list(filter(is_theirs, relatives)), contents)


def _is_anothers(row: Row) -> bool:
    """A header's id does not count, since a stronger source has overruled it for this content."""
    return row["patient_id"] is not None and (row["said_by"] or {}).get("patient_id") != FILE


def concerns(
    now: Snapshot, rows: pa.Table, patient: str | None, paths: Collection[str]
) -> pa.ChunkedArray:
    if patient is None:
        return among(rows["path"], paths)
    possible = rows["possible_patients"].combine_chunks()
    owners = pc.list_parent_indices(possible).filter(pc.equal(possible.flatten(), patient))
    known = now.known_patients()
    # A name that may as well be another patient's is left to them.
    theirs = [
        at for at in owners.to_pylist() if not (set(possible[at].as_py()) - {patient}) & known()
    ]
    strays = pc.is_in(pa.array(range(len(rows)), pa.int64()), pa.array(theirs, pa.int64()))
    return pc.or_(among(rows["patient_id"], [patient]), strays)
