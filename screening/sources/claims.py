"""Who said whose eye a photograph shows. A weaker source never undoes a stronger one."""

import pyarrow as pa
import pyarrow.compute as pc

from screening.columns import CLAIMED, image_schema, with_columns

FILE, NAME, MANIFEST = SOURCES = ("file", "name", "manifest")
"""The weakest first. A file speaks through its DICOM header and its anatomy."""

IDENTITY = (*CLAIMED, "extra", "said_by", "possible_patients")
IDENTITY_SCHEMA = pa.schema(image_schema([]).field(name) for name in IDENTITY)
_NOBODY = pa.scalar(None, pa.string())


def said_by(rows: pa.Table, source: str) -> pa.Table:
    """`rows` with all that they claim put down to that source."""
    sources = [pc.if_else(rows[name].is_valid(), source, _NOBODY) for name in CLAIMED]
    return with_columns(rows, said_by=pc.make_struct(*sources, field_names=CLAIMED))


def overlay(rows: pa.Table, earlier: pa.Table) -> pa.Table:
    """`rows`, with what `earlier` says of the same photographs where it is stronger or alone."""
    columns, sources = {}, []
    for name in CLAIMED:
        new, old = (pc.struct_field(each["said_by"], name) for each in (rows, earlier))
        stronger = pc.and_(earlier[name].is_valid(), pc.greater(strength(old), strength(new)))
        stands = pc.or_(rows[name].is_null(), stronger)
        columns[name] = pc.if_else(stands, earlier[name], rows[name])
        sources.append(pc.if_else(stands, old, new))
    for name in ("extra", "possible_patients"):
        columns[name] = pc.coalesce(rows[name], earlier[name].cast(rows[name].type))
    unknown = columns["patient_id"].is_null()
    columns["possible_patients"] = only(unknown, columns["possible_patients"])
    return with_columns(rows, **columns, said_by=pc.make_struct(*sources, field_names=CLAIMED))


def from_the_file(rows: pa.Table) -> pa.Table:
    """`rows` with only what the content itself says, which holds for a copy too."""
    own = {name: pc.equal(pc.struct_field(rows["said_by"], name), FILE) for name in CLAIMED}
    kept = {name: only(own[name], rows[name]) for name in CLAIMED}
    return said_by(with_columns(rows, **kept, extra=None, possible_patients=None), FILE)


def is_weaker(source: str | None, other: str | None) -> bool:
    return (None, *SOURCES).index(source) < (None, *SOURCES).index(other)


def only(kept: pa.ChunkedArray, values: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(kept, values, pa.scalar(None, values.type))


def strength(sources: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.index_in(sources, pa.array(SOURCES)).fill_null(-1)
