"""Rows on their way to the tables. An image's lesions ride in its row, so they share its fate."""

import secrets
import time
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from screening.columns import conform, image_schema, lesion_schema, with_columns
from screening.results.directory import Directory
from screening.storage.layout import STAGING

FROM_IMAGE = ["path", "run_id"]
BATCH_SUFFIX = ".batch"


@cache
def staged_schema(classes: tuple[str, ...]) -> pa.Schema:
    """The `images` columns, `lesions`, `replaces` and `moved_from`.

    `replaces` is the `screened_at` of the row that the run saw for this path, if any. A row that
    has been replaced since then is left alone. `moved_from` is the path of a row that this
    one takes over.
    """
    images = image_schema(classes)
    lesion = pa.struct(field for field in lesion_schema(classes) if field.name not in FROM_IMAGE)
    replaces = images.field("screened_at").with_name("replaces")
    return pa.schema(
        [*images, ("lesions", pa.list_(lesion)), replaces, ("moved_from", pa.string())]
    )


def staged_rows(
    classes: tuple[str, ...], rows: Sequence[Mapping[str, Any]], lesions: Sequence[pa.Table | None]
) -> pa.Table:
    found = [lesion_schema(classes).empty_table(), *filter(None, lesions)]
    counts = [len(table or ()) for table in lesions]
    images = pa.Table.from_pylist(rows, staged_schema(classes))
    return nest(classes, images, pa.concat_tables(found), counts)


def nest(
    classes: tuple[str, ...], images: pa.Table, lesions: pa.Table, counts: Sequence[int]
) -> pa.Table:
    """Each image gets the next so many lesions."""
    flat = conform(lesions, lesion_schema(classes)).drop_columns(FROM_IMAGE)
    values = pa.StructArray.from_arrays(
        [c.combine_chunks() for c in flat.columns], flat.schema.names
    )
    nested = pa.ListArray.from_arrays(pa.array([0, *accumulate(counts)], pa.int32()), values)
    return with_columns(conform(images, staged_schema(classes)), lesions=nested)


def conform_staged(classes: tuple[str, ...], staged: pa.Table) -> pa.Table:
    """A run of an earlier format may have staged it."""
    if staged.schema.equals(staged_schema(classes)):
        return staged
    nested = staged["lesions"].combine_chunks()
    counts = pc.list_value_length(nested).fill_null(0).to_pylist()
    lesions = pa.Table.from_struct_array(nested.flatten())
    return nest(classes, staged.drop_columns("lesions"), lesions, counts)


def unnest(classes: tuple[str, ...], staged: pa.Table) -> tuple[pa.Table, pa.Table]:
    """The rows for `images`, and those for `lesions`."""
    nested = staged["lesions"].combine_chunks()
    owners = staged.select(FROM_IMAGE).take(pc.list_parent_indices(nested))
    lesions = pa.table([*owners.columns, *nested.flatten().flatten()], lesion_schema(classes))
    return staged.select(image_schema(classes).names), lesions


def lesion_count(staged: pa.Table) -> int:
    return int(pc.sum(pc.list_value_length(staged["lesions"])).as_py() or 0)


def stage(directory: Directory, part: bytes) -> None:
    """Keep encoded rows safe until this run or the next publishes them."""
    directory.write(f"{STAGING}/{time.time_ns()}-{secrets.token_hex(4)}{BATCH_SUFFIX}", part)
