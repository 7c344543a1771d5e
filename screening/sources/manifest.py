"""A cohort manifest: a table of files, with who and when, in CSV or Parquet."""

import os
import posixpath
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import chain, islice

import pyarrow as pa

from screening.errors import UsageError
from screening.sheets import Rows, read_sheet
from screening.sources.identity import Identity, parse_day, parse_eye, parse_field, parse_patient
from screening.sources.manifest_columns import Reading, find_columns
from screening.storage.locations import (
    ESCAPE,
    S3_SCHEME,
    escape,
    is_s3,
    join,
    locate,
    parent,
    unescape,
)
from screening.storage.parquet import parse_parquet

MANIFEST_SUFFIXES = (".csv", ".tsv", ".parquet")
SAMPLE_ROWS = 50
"""Enough to tell what a column holds."""


def read_manifest(location: str, data: bytes, reading: Reading) -> dict[str, Identity]:
    """The identity of each listed file, by its location."""
    if location.lower().endswith(".parquet"):
        header, rows = _read_parquet(location, data)
    else:
        header, rows = read_sheet(location, data, reading.names_of("path"))
    first = list(islice(rows, SAMPLE_ROWS))
    places = find_columns(location, header, [cells for _, cells in first], reading)
    resolve = _resolver(parent(location))
    listed: dict[str, Identity] = {}
    for place, cells in chain(first, rows):
        path, patient, eye, day, field, *kept = ("" if at is None else cells[at] for at in places)
        try:
            if not path:
                raise ValueError("the path is empty. Fill it in, or delete the row.")
            resolved = resolve(path)
            "".join([resolved, patient, field, *kept]).encode()
            identity = Identity(
                parse_patient(patient),
                parse_eye(eye),
                parse_day(day, reading.date_order),
                parse_field(field),
                tuple(zip(reading.keep, [cell or None for cell in kept], strict=True)) or None,
            )
            if listed.setdefault(resolved, identity) != identity:
                raise ValueError(f"{path!r} is listed above with other values. Keep one row.")
        except UnicodeError:
            raise UsageError(f"{location}, {place}: not UTF-8. Save it as CSV UTF-8.") from None
        except (ValueError, UsageError) as error:
            raise UsageError(f"{location}, {place}: {error}") from None
    return listed


def _read_parquet(location: str, data: bytes) -> tuple[list[str], Rows]:
    """Columns that hold no text, such as lists and pictures, are left out."""
    try:
        table = parse_parquet(data)
    except (pa.ArrowException, OSError) as error:
        raise UsageError(f"{location} cannot be read as a manifest: {error}") from None
    header, columns = [], []
    for name, column in zip(table.column_names, table.columns, strict=True):
        with suppress(pa.ArrowException):
            columns.append(column.cast(pa.string()))
            header.append(name)
    batches = pa.table(columns, header).to_batches(10_000)
    rows = (
        row
        for batch in batches
        for row in zip(*(c.to_pylist() for c in batch.columns), strict=True)
    )
    return header, (
        (f"row {number}", [(cell or "").strip() for cell in cells])
        for number, cells in enumerate(rows, 1)
        if any(cells)
    )


def _resolver(folder: str) -> Callable[[str], str]:
    """Spell each listed path as a run over the folder would, so that both give one row."""
    real_folder = cache(os.path.realpath)
    inside = join(folder, "")

    def resolve(path: str) -> str:
        if "\0" in path:
            raise ValueError("the path holds a NUL character. Save the file as CSV UTF-8.")
        if "://" in path:
            return locate(path)
        path = re.sub(rf"\\(?!{ESCAPE})", "/", path)  # as Windows writes them
        if is_s3(folder) and not path.startswith("/"):
            return S3_SCHEME + posixpath.normpath(inside.removeprefix(S3_SCHEME) + path)
        native = os.path.normpath(unescape(posixpath.join(folder, path)))
        if (location := escape(native)).startswith(inside):
            return location
        above, name = os.path.split(native)
        return escape(os.path.join(real_folder(above), name))

    return resolve
