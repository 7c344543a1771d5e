"""Which listed files a run leaves out because of `forget`."""

from collections.abc import Callable

import pyarrow as pa

from screening.results.bars import Bars, Row
from screening.sources.claims import MANIFEST, NAME
from screening.sources.listing import Listing

CHUNK_ROWS = 50_000


def test_each(work: pa.Table, bars: Bars, test: Callable[[Row], bool]) -> pa.Array:
    """The test of each row, none of which can pass unless something was forgotten."""
    if not bars:
        return pa.repeat(False, len(work))
    wanted = {"path", "patient_id", "possible_patients", "said_by", "version", "stamp", "modified"}
    wanted |= {"has_row", "unread", "content", "same"}
    chunks = work.select(list(wanted.intersection(work.column_names))).to_batches(CHUNK_ROWS)
    return pa.array((test(row) for chunk in chunks for row in chunk.to_pylist()), pa.bool_())


def barred_unread(bars: Bars, file: Row, listing: Listing) -> bool:
    if bars.names_patient(file):
        return True
    if file["unread"] and bars.stops_content(file["path"], file["version"], file["patient_id"]):
        return True
    if (since := bars.state.paths_barred_at) is None or not bars.stops_path(file["path"]):
        return False
    # Format 1 did not keep whose file it was. So another patient takes a new file or a new word.
    source = (file["said_by"] or {}).get("patient_id")
    # A change of permissions looks like a replacement, and must not undo `forget --path`.
    trusted = file["stamp"] and source != NAME and (source is None or bars.state.paths_of_patients)
    replaced_at = int(file["stamp"].partition(":")[0]) / 1e9 if trusted else 0
    new_word = source == MANIFEST and bars.state.paths_of_patients
    return max(file["modified"], replaced_at, new_word * (listing.manifest_modified or 0)) <= since


def barred_content(bars: Bars, file: Row) -> bool:
    hashed = file["content"] is not None and not file["same"]
    return hashed and bars.stops_content(file["path"], file["content"], file["patient_id"])


def is_disputed(bars: Bars, file: Row) -> bool:
    """Whether a file that is left out may matter to somebody who was not forgotten."""
    if file["has_row"]:
        return True
    named = file["patient_id"] is not None and not bars.names_patient(file)
    return (
        named
        and file["content"] is not None
        and not bars.has("removed", file["content"], file["patient_id"])
    )


def new_bars(bars: Bars, left_out: pa.Table) -> set[str]:
    """They hold only where no source names a patient, so a mistyped id can still be corrected."""
    return {
        digest
        for file in left_out.to_pylist()
        if not file["has_row"] and file["version"] and bars.names_patient(file)
        for digest in bars.against_file(file["path"], file["size"], file["version"], None)
    } - bars.state.forgotten
