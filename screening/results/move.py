"""Follows an archive that has moved, by rewriting the paths in its results."""

import os
from collections.abc import Callable
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from screening.columns import conform, with_columns
from screening.errors import UsageError
from screening.results.bars import Bars
from screening.results.editor import among, at_paths
from screening.results.folder import results_at
from screening.results.journal import Draft
from screening.results.writer import PART_IMAGES, Writer
from screening.sources.claims import IDENTITY, overlay
from screening.sources.listing import SCHEMA
from screening.storage.layout import HISTORY, IMAGES, INDEX, LESIONS, WAITING
from screening.storage.locations import join, locate, spellings
from screening.storage.stores import Stores

SAMPLE_FILES = 50
"""Of which one must be found in the new place."""

Location = str | os.PathLike[str]


def move_archive(output: Location, old: Location, new: Location) -> int:
    """What `screening move` does. Returns the number of images whose path has changed."""
    writer = Writer(results_at(output))
    writer.recover()
    after, paths = join(locate(new), ""), writer.index()["path"]
    earlier = [before for each in spellings(old) if (before := join(each, "")) != after]
    if not earlier:
        raise UsageError("OLD and NEW are the same place.")
    before = next(
        (each for each in earlier if pc.any(pc.starts_with(paths, each)).as_py()), earlier[-1]
    )

    def renamed(paths: pa.ChunkedArray) -> pa.ChunkedArray:
        """Null for a path that stays."""
        moves = pc.starts_with(paths, before)
        if after.startswith(before):  # Or a second call would move them further in.
            moves = pc.and_not(moves, pc.starts_with(paths, after))
        moved = pc.utf8_replace_slice(paths, 0, len(before), after)
        return pc.if_else(moves, moved, pa.scalar(None, pa.string()))

    _check(renamed(paths).drop_null(), paths, before, after)

    def rewrite(tables: tuple[str, ...], part: str, draft: Draft) -> int:
        now, counts = writer.now(), []
        for table in tables:
            rows = now.read_part(table, part)
            targets = renamed(rows["path"])
            if table in (IMAGES, LESIONS):  # A run may have given the new path a row already.
                taken = among(targets, writer.keys(now, pc.unique(targets).drop_null())["path"])
                targets = pc.if_else(taken, pa.scalar(None, pa.string()), targets)
            counts.append(len(targets.drop_null()))
            if counts[-1]:
                draft.put_part(
                    table, part, with_columns(rows, path=pc.coalesce(targets, rows["path"]))
                )
        return counts[-1]

    writer.journal.commit(partial(_carry_bars, writer, before, after))
    _merge_doubles(writer, renamed)
    now = writer.journal.commit(lambda _: writer.now())
    for table in (WAITING, HISTORY):
        for part in now.parts(table):
            writer.journal.commit(partial(rewrite, (table,), part))
    return sum(
        writer.journal.commit(partial(rewrite, (LESIONS, IMAGES), part))
        for part in now.parts(IMAGES)
    )


def _merge_doubles(writer: Writer, renamed: Callable[[pa.ChunkedArray], pa.ChunkedArray]) -> None:
    """A run over the new place may have copied rows there. They take over from their originals."""
    keys = writer.index()
    there = at_paths(keys, renamed(keys["path"]))
    doubled = keys["path"].filter(pc.equal(keys["sha256"], there["sha256"]))
    if not len(doubled):
        return
    rows = writer.journal.commit(lambda _: writer.now().read(INDEX, ["path", "sha256", *IDENTITY]))
    merged = overlay(at_paths(rows, renamed(doubled)), at_paths(rows, doubled))
    writer.restate(conform(merged, SCHEMA.append(rows.schema.field("sha256"))))
    for start in range(0, len(doubled), PART_IMAGES):
        some = doubled.slice(start, PART_IMAGES).to_pylist()
        writer.journal.commit(lambda draft: writer.withdraw(draft, writer.now(), some))  # noqa: B023


def _check(targets: pa.ChunkedArray, paths: pa.ChunkedArray, before: str, after: str) -> None:
    if not len(targets):
        if not pc.any(pc.starts_with(paths, after)).as_py():
            raise UsageError(f"No image lies under {before}. Give OLD as the column `path` has it.")
        return
    sample = targets[:: len(targets) // SAMPLE_FILES + 1].to_pylist()
    if all(file.version is None for file in Stores().find(sample)):
        raise UsageError(f"The files are not under {after}: there is no {sample[0]}. Check NEW.")


def _carry_bars(writer: Writer, before: str, after: str, draft: Draft) -> None:
    """Format 1 knew a forgotten file only by a digest of its path."""
    state = writer.now().state
    if state.paths_barred_at is not None:
        bars, files = (
            Bars(state),
            Stores().of(after).walk(after.removesuffix("/") or "/", lambda _: True),
        )
        paths = (f.path for f in files if bars.stops_path(before + f.path.removeprefix(after)))
        if added := {bars.digest("path", path) for path in paths} - state.forgotten:
            state.save(draft, added)
