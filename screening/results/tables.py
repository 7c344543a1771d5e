"""The schema of each table of a results folder."""

from collections.abc import Sequence
from functools import cache

import pyarrow as pa

from screening.columns import image_schema, lesion_schema
from screening.sources.claims import IDENTITY, IDENTITY_SCHEMA
from screening.storage import layout

NEW_CONTENT, RESCREEN, CORRECTION, LOSS = "new_content", "rescreen", "correction", "loss"
"""The values of `replaced_by`."""

INDEXED = (
    *("path", "action", "status", "reason", "grade", "priority", "referral_reason"),
    *("file_size", "file_version", "file_stamp", "sha256", "geometry"),
    *("model", "run_id", "screened_at", "cause", *IDENTITY),
)

WAITING_SCHEMA = pa.schema(
    [
        ("path", pa.string()),
        ("why", pa.string()),
        *IDENTITY_SCHEMA,
        ("size", pa.int64()),
        ("version", pa.string()),
        ("stamp", pa.string()),
        ("modified", pa.float64()),
        ("header_read", pa.bool_()),
        ("listed_by", pa.string()),
        ("listed_at", pa.timestamp("us", "UTC")),
    ]
)
"""`listed_by` is a digest of the source. The values of `why` are in `waiting.py`."""


def table_schema(
    table: str, classes: tuple[str, ...], columns: Sequence[str] | None = None
) -> pa.Schema:
    schema = _schemas(classes)[table]
    return schema if columns is None else pa.schema(map(schema.field, columns))


@cache
def _schemas(classes: tuple[str, ...]) -> dict[str, pa.Schema]:
    images = image_schema(classes)
    return {
        layout.IMAGES: images,
        layout.HISTORY: images,
        layout.LESIONS: lesion_schema(classes),
        layout.INDEX: pa.schema(map(images.field, INDEXED)),
        layout.OVERWRITTEN: pa.schema(map(images.field, (*INDEXED, "replaced_by"))),
        layout.WAITING: WAITING_SCHEMA,
    }
