"""Reads a CSV file as people and spreadsheets save it."""

import csv
import io
import json
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import islice

from screening.errors import UsageError

DELIMITERS = ",;\t|"
HEADER_WITHIN_LINES = 30
"""A spreadsheet may put a title and notes above the header."""

Rows = Iterator[tuple[str, list[str]]]
"""Where each row is ("line 7"), and its cells."""


def read_sheet(location: str, data: bytes, file_columns: Sequence[str]) -> tuple[list[str], Rows]:
    """The header, which is the first line that names one of `file_columns`, and the full rows."""
    # Bytes that are not UTF-8 do no harm in columns that nobody reads.
    try:
        text = data.decode(json.detect_encoding(data), "surrogateescape")
    except UnicodeError:
        raise UsageError(f"{location} is not text. Save it as CSV UTF-8.") from None
    lines = io.StringIO(text, newline="")
    found = _find_header(list(islice(lines, HEADER_WITHIN_LINES)), set(map(plain, file_columns)))
    if found is None:
        raise UsageError(
            f"{location} has no column {file_columns[0]!r}. Give that name to the column of files."
        )
    skipped, delimiter, header = found
    lines.seek(0)
    return header, _rows(location, islice(lines, skipped, None), skipped, delimiter, len(header))


def plain(column: str) -> str:
    """`Patient ID`, `patient_id` and `PatientID` are one column."""
    return re.sub(r"[\s_./-]", "", column).lower()


def _find_header(lines: Sequence[str], names: Collection[str]) -> tuple[int, str, list[str]] | None:
    for number, line in enumerate(lines, 1):
        for delimiter in DELIMITERS:
            try:
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            except csv.Error:
                continue
            if any(plain(cell) in names for cell in cells):
                return number, delimiter, cells
    return None


def _rows(location: str, lines: Iterator[str], skipped: int, delimiter: str, width: int) -> Rows:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells[width:]):
                raise csv.Error(f"more cells than columns. Quote any cell that holds {delimiter!r}")
            if any(cells):
                yield f"line {skipped + reader.line_num}", cells + [""] * (width - len(cells))
    except csv.Error as error:
        raise UsageError(f"{location}, line {skipped + reader.line_num}: {error}.") from None
