"""Tells by their hashes which files were only touched, copied or moved."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.compute as pc

from screening.columns import conform, with_columns
from screening.job.tasks import BATCH_FILES, TASK_SCHEMA, batches
from screening.job.workers.fetch import Fetcher
from screening.job.workers.staging import FAILURES_ON_END
from screening.reasons import Reason, Unfit
from screening.results.bars import Bars, Row
from screening.results.editor import among, at_paths
from screening.results.snapshot import Snapshot
from screening.results.staged import nest
from screening.results.writer import Writer
from screening.sources.claims import IDENTITY, from_the_file, is_weaker, overlay
from screening.storage.layout import IMAGES, LESIONS
from screening.storage.locations import name_of, parent
from screening.storage.store import NO_VERDICT
from screening.storage.stores import Stores, content_hash

MOST_BY_SIZE_ALONE = 2000
"""A size in common is a weak sign. With more files than this, reading each twice would not pay."""


def may_be_known(work: pa.Table, done: pa.Table, bars: Bars) -> pa.ChunkedArray:
    """Whether each file's size, name and time suggest content that has a row or a bar."""
    same_size = pc.is_in(work["size"], done["file_size"], skip_nulls=True)
    likely = pc.equal(work["size"], work["file_size"]).fill_null(False)
    if pc.any(same_size).as_py():
        alike = done.filter(pc.is_in(done["file_size"], work["size"]))
        alike = alike.select(["path", "file_size", "file_version"]).rename_columns(
            ["path", "size", "version"]
        )
        for ours, theirs in zip(likenesses(work), likenesses(alike), strict=True):
            likely = pc.or_(likely, among(ours, theirs))
    if bars:
        sizes = [size for size in pc.unique(work["size"]).to_pylist() if bars.has("size", size)]
        barred = pc.is_in(work["size"], pa.array(sizes, pa.int64()))
        files = work.select(["path", "size"]).filter(barred).to_pylist()
        named = [f["path"] for f in files if bars.has("file", name_of(f["path"]), f["size"])]
        same_size, likely = pc.or_(same_size, barred), pc.or_(likely, among(work["path"], named))
    few = (pc.sum(pc.and_not(same_size, likely)).as_py() or 0) <= MOST_BY_SIZE_ALONE
    return pc.or_(likely, same_size) if few else likely


def hash_files(files: pa.Table) -> Iterator[str | None]:
    """None for one that cannot be read."""
    fetcher, failures = Fetcher(content_hash), 0
    for batch in batches(conform(files, TASK_SCHEMA), 2 * BATCH_FILES):
        # When storage is down, the screening that follows says so.
        for each in fetcher.fetch(batch) if failures < FAILURES_ON_END else [None] * len(batch):
            down = each is None or (isinstance(each, Unfit) and each.reason is Reason.UNREACHABLE)
            failures = failures + 1 if down else 0
            yield each if isinstance(each, str) else None


def find_twins(
    files: pa.Table, done: pa.Table, model: str, overwritten: set[str]
) -> list[Row | None]:
    """For each file, a row that judged its `content` elsewhere, and whether the file `moved`."""
    judged = pc.and_not(among(done["sha256"], files["content"]), among(done["reason"], NO_VERDICT))
    rows = done.filter(judged).drop_columns(["extra", "possible_patients"]).to_pylist()
    gone = {f.path for f in Stores().find(row["path"] for row in rows) if f.fault is Reason.MISSING}
    gone |= overwritten
    vacated: dict[tuple[str, str | None], list[Row]] = defaultdict(list)
    current = {row["sha256"]: row for row in rows if row["model"] == model}
    for row in rows:
        for name in (name_of(row["path"]), None) if row["path"] in gone else ():
            vacated[row["sha256"], name].append(row)

    listed = files.select(["path", "content", "has_row", "stamp", "version", *IDENTITY]).to_pylist()
    # Where its neighbors have moved the same way, a file that differs has been corrected.
    ways = {
        (parent(row["path"]), parent(file["path"]))
        for file in listed
        for row in vacated[file["content"], name_of(file["path"])]
        if _is_same_file(file, row)
    }

    def twin(file: Row) -> Row | None:
        for name in () if file["has_row"] else (name_of(file["path"]), None):
            for row in vacated[file["content"], name]:
                with_the_rest = name and (parent(row["path"]), parent(file["path"])) in ways
                if row["path"] in gone and (with_the_rest or _is_same_file(file, row)):
                    gone.remove(row["path"])
                    return {**row, "moved": True}
        return {**current[file["content"]], "moved": False} if file["content"] in current else None

    return list(map(twin, listed))


def reuse(writer: Writer, files: pa.Table, run_id: str) -> None:
    """Give each file the result of its `twin`. One whose twin has gone meanwhile stays waiting."""
    for part in pc.unique(files["twin_part"]).to_pylist():
        some = files.filter(pc.field("twin_part") == part)
        writer.stage(writer.journal.commit(lambda _: _reused(writer.now(), part, some, run_id)))  # noqa: B023
    writer.publish()


def _reused(now: Snapshot, part: str, files: pa.Table, run_id: str) -> pa.Table:
    twins = at_paths(now.read_part(IMAGES, part), files["twin"])
    still = pc.equal(twins["sha256"], files["content"]).fill_null(False)
    files, twins = files.filter(still), twins.filter(still)
    moved, copies = files["moved"], from_the_file(twins)
    known = {name: pc.if_else(moved, twins[name], copies[name]) for name in IDENTITY}
    identity = overlay(files, with_columns(twins, **known))
    lesions = now.read_part(LESIONS, part)
    places: dict[str, list[int]] = defaultdict(list)
    for place, path in enumerate(lesions["path"].to_pylist()):
        places[path].append(place)
    own = [places[path] for path in files["twin"].to_pylist()]
    taken = lesions.take(pa.array([place for each in own for place in each], pa.int64()))
    screened_at = pa.scalar(datetime.now(UTC), twins["screened_at"].type)
    return with_columns(
        nest(now.state.classes, twins, taken, list(map(len, own))),
        **{name: identity[name] for name in IDENTITY},
        path=files["path"],
        file_version=files["version"],
        file_stamp=files["stamp"],
        replaces=files["replaces"],
        moved_from=pc.if_else(moved, files["twin"], pa.scalar(None, pa.string())),
        run_id=pc.if_else(moved, twins["run_id"], run_id),
        screened_at=pc.if_else(moved, twins["screened_at"], screened_at),
        cause=pc.if_else(moved, twins["cause"], "copy"),
    )


def _is_same_file(file: Row, row: Row) -> bool:
    """A renamed file may correct its identity. One sent in again as another's is a conflict."""
    renamed = file["stamp"] and row["file_stamp"] and file["version"] == row["file_version"]
    if renamed and file["stamp"].partition(":")[2] == row["file_stamp"].partition(":")[2]:
        return True
    return not any(
        None not in (file[name], row[name])
        and file[name] != row[name]
        and not is_weaker(file["said_by"][name], (row["said_by"] or {}).get(name))
        for name in ("patient_id", "eye", "taken_on")
    )


def likenesses(files: pa.Table) -> list[pa.ChunkedArray]:
    """What a file tends to keep when it moves: its size with its time, and with its name."""
    names = pc.replace_substring_regex(files["path"], "^.*/", "")
    sizes = files["size"].cast(pa.string())
    return [pc.binary_join_element_wise(sizes, each, "/") for each in (files["version"], names)]
