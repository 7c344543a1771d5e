"""A cohort manifest: a table of files, with who and when, in CSV or Parquet."""

import os
import posixpath
import re
from collections.abc import Callable, Sequence
from functools import cache

import pyarrow as pa

from screening.errors import UsageError
from screening.sheets import Rows, plain, read_sheet
from screening.sources.identity import Identity, parse_day, parse_eye, parse_patient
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
KNOWN_COLUMNS = ("path", "patient_id", "eye", "taken_on")


def read_manifest(location: str, data: bytes, keep: Sequence[str] = ()) -> dict[str, Identity]:
    """The identity of each listed file, by its location."""
    # Either reader gives the known columns, then the kept ones.
    read = _parquet_rows if location.lower().endswith(".parquet") else _csv_rows
    resolve = _resolver(parent(location))
    listed: dict[str, Identity] = {}
    for place, (path, patient_id, eye, taken_on, *kept) in read(location, data, keep):
        try:
            if not path:
                raise ValueError("the path is empty. Fill it in, or delete the row.")
            resolved = resolve(path)
            "".join([resolved, patient_id, *kept]).encode()
            extra = tuple(zip(keep, [cell or None for cell in kept], strict=True)) or None
            identity = Identity(
                parse_patient(patient_id), parse_eye(eye), parse_day(taken_on), extra
            )
            if listed.setdefault(resolved, identity) != identity:
                raise ValueError(f"{path!r} is listed above with other values. Keep one row.")
        except UnicodeError:
            raise UsageError(f"{location}, {place}: not UTF-8. Save it as CSV UTF-8.") from None
        except (ValueError, UsageError) as error:
            raise UsageError(f"{location}, {place}: {error}") from None
    return listed


def _csv_rows(location: str, data: bytes, keep: Sequence[str]) -> Rows:
    header, rows = read_sheet(location, data, ["path"])
    positions = _positions(location, header, keep)
    return ((place, ["" if at is None else row[at] for at in positions]) for place, row in rows)


def _parquet_rows(location: str, data: bytes, keep: Sequence[str]) -> Rows:
    try:
        table = parse_parquet(data)
        columns = [
            pa.nulls(len(table), pa.string()) if at is None else table[at].cast(pa.string())
            for at in _positions(location, table.column_names, keep)
        ]
    except (pa.ArrowException, OSError) as error:
        raise UsageError(f"{location} cannot be read as a manifest: {error}") from None
    for number, cells in enumerate(zip(*(c.to_pylist() for c in columns), strict=True), 1):
        if any(cells):
            yield f"row {number}", [(cell or "").strip() for cell in cells]


def _positions(location: str, header: Sequence[str], keep: Sequence[str]) -> list[int | None]:
    names = [plain(name) for name in header]
    for name in ("path", *keep):
        if plain(name) not in names:
            raise UsageError(f"{location} has no column {name!r}. It has: {', '.join(header)}.")
    wanted = [plain(name) for name in (*KNOWN_COLUMNS, *keep)]
    if twice := [name for name in wanted if names.count(name) > 1]:
        raise UsageError(f"{location} has two columns {twice[0]!r}. Rename one.")
    return [names.index(name) if name in names else None for name in wanted]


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
