"""Rows on their way to the tables. An image's lesions ride in its row, so they share its fate."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from screening.columns import image_schema, lesion_schema

FROM_IMAGE = ["path", "run_id"]


@cache
def staged_schema(classes: tuple[str, ...]) -> pa.Schema:
    """The `images` columns, `lesions`, and `replaces`.

    `replaces` is the `screened_at` of the row that the run saw for this path, if any. A row that
    has been replaced since then is left alone.
    """
    images = image_schema(classes)
    lesion = pa.struct(field for field in lesion_schema(classes) if field.name not in FROM_IMAGE)
    return pa.schema(
        [*images, ("lesions", pa.list_(lesion)), images.field("screened_at").with_name("replaces")]
    )


def staged_rows(
    classes: tuple[str, ...], rows: Sequence[Mapping[str, Any]], lesions: Sequence[pa.Table | None]
) -> pa.Table:
    schema = staged_schema(classes)
    offsets = [0]
    found = [lesion_schema(classes).empty_table()]
    for table in lesions:
        found += [table] if table else []
        offsets.append(offsets[-1] + len(table or ()))
    flat = pa.concat_tables(found).drop_columns(FROM_IMAGE)
    values = pa.StructArray.from_arrays(
        [c.combine_chunks() for c in flat.columns], flat.schema.names
    )
    nested = pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), values)
    position = schema.get_field_index("lesions")
    return pa.Table.from_pylist(rows, schema).set_column(position, "lesions", nested)


def unnest(classes: tuple[str, ...], staged: pa.Table) -> tuple[pa.Table, pa.Table]:
    """The rows for `images`, and those for `lesions`."""
    nested = staged["lesions"].combine_chunks()
    owners = staged.select(FROM_IMAGE).take(pc.list_parent_indices(nested))
    lesions = pa.table([*owners.columns, *nested.flatten().flatten()], lesion_schema(classes))
    return staged.select(image_schema(classes).names), lesions


def lesion_count(staged: pa.Table) -> int:
    return int(pc.sum(pc.list_value_length(staged["lesions"])).as_py() or 0)
