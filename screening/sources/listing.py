"""Lists a source: a folder, a file, a glob, an S3 prefix or a manifest."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from screening.columns import conform
from screening.errors import UsageError
from screening.reasons import Reason
from screening.sources.claims import IDENTITY_SCHEMA, MANIFEST, NAME, overlay, said_by
from screening.sources.globs import Glob
from screening.sources.identity import Identity
from screening.sources.manifest import MANIFEST_SUFFIXES, read_manifest
from screening.sources.manifest_columns import Reading
from screening.sources.name_pattern import NamePattern
from screening.sources.skipped import is_skipped_file, is_skipped_folder
from screening.storage import layout
from screening.storage.locations import is_s3, join, locate, name_of, parent, unescape
from screening.storage.store import STORAGE_FAILURES, StorageError, StoredFile
from screening.storage.stores import Stores

SCHEMA = pa.schema(
    [
        ("path", pa.string()),
        ("size", pa.int64()),
        ("version", pa.string()),
        ("modified", pa.float64()),
        ("fault", pa.string()),
        ("stamp", pa.string()),
        *IDENTITY_SCHEMA,
    ]
)
"""The fields of `StoredFile`, then whose eye it is."""

CHUNK_FILES = 50_000
"""A million files are held as Arrow, and never all at once as Python objects."""


@dataclass
class Listing:
    source: str
    files: pa.Table = field(default_factory=SCHEMA.empty_table)
    skipped: int = 0
    """Files and folders whose names say that they hold no photograph."""
    unmatched: int = 0
    """Files whose names do not fit the name pattern."""
    unlisted: list[str] = field(default_factory=list)
    """Folders that storage would not list."""
    manifest_modified: float | None = None
    """Seconds since 1970. None unless the source is a manifest."""


def list_source(
    source: str | os.PathLike[str],
    *,
    keep: Sequence[str] = (),
    name_pattern: str | None = None,
    headers: Mapping[str, str] | None = None,
    date_order: str | None = None,
    allow_empty: bool = False,
) -> Listing:
    pattern = NamePattern(name_pattern) if name_pattern else None
    reading = Reading(
        list(dict.fromkeys(keep)), headers or {}, date_order, pattern.fields if pattern else ()
    )
    listing = _Lister(locate(source), pattern).list(reading)
    faults = listing.files["fault"]
    if pc.all(pc.is_in(faults, pa.array([Reason.MISSING.value])), min_count=0).as_py():
        if listing.unlisted:
            raise StorageError(f"Cannot list {listing.unlisted[0]}. Check its permissions.")
        if not allow_empty:
            raise UsageError(_nothing_found(listing))
    return listing


def _nothing_found(listing: Listing) -> str:
    if len(listing.files):
        first = listing.files["path"][0].as_py()
        problem = f"None of the files in {listing.source} exists, such as {first}"
    else:
        problem = f"There are no images in {listing.source}"
    return f"{problem}. Check the path and that its share is mounted, or pass --allow-empty."


class _Lister:
    def __init__(self, source: str, pattern: NamePattern | None) -> None:
        self._listing = Listing(source)
        self._pattern = pattern
        self._stores = Stores()
        self._ours: list[str] = []
        self._skipped_in: Counter[str] = Counter()
        self._given: dict[str, Identity] = {}

    def list(self, reading: Reading) -> Listing:
        found, chunks = self._files(reading), [SCHEMA.empty_table()]
        while chunk := list(islice(found, CHUNK_FILES)):
            chunks.append(self._identified(chunk))
        files = pa.concat_tables(chunks)
        ours = tuple(self._ours)
        for prefix in ours:
            files = files.filter(pc.invert(pc.starts_with(files["path"], prefix)))
        self._listing.files = files
        self._listing.skipped = sum(
            count for folder, count in self._skipped_in.items() if not f"{folder}/".startswith(ours)
        )
        return self._listing

    def _files(self, reading: Reading) -> Iterator[StoredFile]:
        source = self._listing.source
        (file,) = self._stores.of(source).find([source])
        if file.fault in STORAGE_FAILURES:
            raise StorageError(f"Cannot reach {source}. Check its permissions and its share.")
        is_file = file.fault is not Reason.MISSING
        if source.lower().endswith(MANIFEST_SUFFIXES) and not Glob.parse(name_of(source)):
            self._listing.manifest_modified = file.modified
            return self._manifest(source, reading)
        if reading.keep or reading.headers:
            option = "--keep" if reading.keep else "--column"
            raise UsageError(f"{option} names columns of a manifest, but the source is not one.")
        if is_file and is_skipped_file(source):
            raise UsageError(f"{source} is neither a photograph nor a CSV or Parquet manifest.")
        return iter([file]) if is_file else self._folder_or_glob(source)

    def _manifest(self, source: str, reading: Reading) -> Iterator[StoredFile]:
        try:
            self._given = read_manifest(source, self._stores.read(source), reading)
        except StorageError as error:
            if error.reason is Reason.MISSING:
                raise UsageError(f"There is no manifest {source}. Check the path.") from None
            raise
        return self._stores.find(self._given)

    def _folder_or_glob(self, source: str) -> Iterator[StoredFile]:
        # A folder may have brackets in its name, so what exists is taken literally.
        exists = False
        if is_s3(source) or os.path.isdir(unescape(source)):
            exists = not is_s3(source)
            for file in self._walk(source, None):
                exists = True
                yield file
        if exists:
            return
        if glob := Glob.parse(source):
            yield from self._walk(glob.root, glob)
        elif not is_s3(source):
            raise UsageError(f"There is no {source}. Check the path and that its share is mounted.")

    def _walk(self, root: str, glob: Glob | None) -> Iterator[StoredFile]:
        def enter(folder: str) -> bool:
            if glob and not glob.may_hold_matches(folder):
                return False
            if skipped := is_skipped_folder(folder):
                self._skipped_in[parent(folder)] += 1
            return not skipped

        for file in self._stores.of(root).walk(root, enter):
            if file.path.endswith("/"):
                if file.fault is Reason.MISSING:
                    raise UsageError(f"There is no folder {root}. Check the path.")
                self._listing.unlisted.append(file.path)
            elif name_of(file.path) == layout.STATE:
                self._ours += [join(parent(file.path), f"{name}/") for name in layout.SUBFOLDERS]
            elif name_of(file.path) == layout.REPORT_MARK:
                self._ours.append(join(parent(file.path), ""))
            elif glob is None or glob.matches(file.path):
                if is_skipped_file(file.path):
                    self._skipped_in[parent(file.path)] += 1
                else:
                    yield file

    def _identified(self, files: Sequence[StoredFile]) -> pa.Table:
        rows = _table(files, StoredFile._fields)
        if self._given:
            given = [self._given.pop(file.path) for file in files]
            rows = overlay(rows, said_by(_table(given, Identity._fields), MANIFEST))
        if pattern := self._pattern:
            named = [pattern.identify(file.path) for file in files]
            self._listing.unmatched += named.count(None)
            claims = [
                (*identity, None)
                if identity
                else (*Identity(), pattern.possible_patients(file.path))
                for file, identity in zip(files, named, strict=True)
            ]
            rows = overlay(
                rows, said_by(_table(claims, (*Identity._fields, "possible_patients")), NAME)
            )
        return rows


def _table(rows: Sequence[tuple[object, ...]], names: Sequence[str]) -> pa.Table:
    schema = pa.schema(map(SCHEMA.field, names))
    return conform(pa.table(list(zip(*rows, strict=True)), schema=schema), SCHEMA)
