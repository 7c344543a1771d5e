"""Spares the files that S3's Intelligent-Tiering has archived a failed fetch every night."""

import random
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.compute as pc

from screening.columns import with_columns
from screening.reasons import Reason
from screening.results.editor import among, at_paths
from screening.storage.store import CONNECTIONS

SAMPLE = 1000
"""So many are asked about each night, and all the others if one of these is back."""


def with_archived(files: pa.Table, done: pa.Table, ask_all: bool) -> pa.Table:
    """The listed files, with the fault `archived` for those that were, and still are."""
    earlier = done.filter(pc.field("reason") == Reason.ARCHIVED.value)
    if not len(earlier):
        return files
    listed = files.filter(among(files["path"], earlier["path"])).filter(pc.field("fault").is_null())
    unchanged = pc.equal(listed["version"], at_paths(earlier, listed["path"])["file_version"])
    if not (paths := listed["path"].filter(unchanged).to_pylist()):
        return files
    random.shuffle(paths)
    back = _restored(paths[:SAMPLE])
    if back or ask_all:
        back |= _restored(paths[SAMPLE:])
    still = among(files["path"], [path for path in paths if path not in back])
    return with_columns(files, fault=pc.if_else(still, Reason.ARCHIVED.value, files["fault"]))


def _restored(paths: list[str]) -> set[str]:
    from screening.storage.s3 import S3

    with ThreadPoolExecutor(CONNECTIONS) as pool:
        archived = pool.map(S3().is_archived, paths)
        return {path for path, cold in zip(paths, archived, strict=True) if not cold}
