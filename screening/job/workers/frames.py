"""The Arrow columns in which frames go to a GPU, and its responses come back."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, fields
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from screening.columns import image_schema
from screening.findings.stages import Prepared
from screening.inference.backends.interface import ClassMap, Picture, Response
from screening.inference.pipeline import picture_of
from screening.models.model import Model
from screening.reading.photograph import HEADER_COLUMNS
from screening.reasons import Reason
from screening.retina.exposure import Exposure
from screening.retina.frame import Frame
from screening.retina.geometry import Geometry

Array = NDArray[Any]

MAP_PARTS = {"size": np.int32, "logits": np.float32, "cells": np.int32}


def _struct(kind: type[Exposure | Geometry]) -> pa.DataType:
    types: dict[object, pa.DataType] = {int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
    return pa.struct((field.name, types[field.type]) for field in fields(kind))


FACTS = pa.struct(map(image_schema([]).field, (*HEADER_COLUMNS, "file_size", "sha256")))
FRAMED_SCHEMA = pa.schema(
    [
        ("facts", FACTS),
        ("reason", pa.string()),
        ("detail", pa.string()),
        ("exposure", _struct(Exposure)),
        ("geometry", _struct(Geometry)),
        ("field_area", pa.float64()),
    ]
)
"""`Prepared`. The arrays of its `Picture` are two more columns."""


def framed_row(prepared: Prepared) -> dict[str, Any]:
    row = {"facts": prepared.facts, "reason": prepared.reason, "detail": prepared.detail}
    if (frame := prepared.frame) is None or prepared.exposure is None:
        return row
    return row | {
        "exposure": asdict(prepared.exposure),
        "geometry": asdict(frame.geometry),
        "field_area": frame.field_area,
        **picture_of(frame)._asdict(),
    }


def with_frames(table: pa.Table, rows: Sequence[Mapping[str, Any]]) -> pa.Table:
    framed = pa.Table.from_pylist(rows, FRAMED_SCHEMA)
    arrays = {name: _column([row.get(name) for row in rows], np.uint8) for name in Picture._fields}
    return _joined(table, dict(zip(framed.column_names, framed.columns, strict=True)) | arrays)


def pictures_of(table: pa.Table) -> list[Picture | None]:
    """They share the table's memory."""
    each = zip(*(_arrays(table[name]) for name in Picture._fields), strict=True)
    return [None if pixels is None else Picture(pixels, bits) for pixels, bits in each]


def prepared_of(table: pa.Table) -> Iterator[Prepared]:
    """Their frames have no color channels, since the pixels go no further than the GPU."""
    rows = table.select(FRAMED_SCHEMA.names).to_pylist()
    for row, bits in zip(rows, _arrays(table["mask_bits"]), strict=True):
        if row["reason"]:
            yield Prepared(row["facts"], reason=Reason(row["reason"]), detail=row["detail"])
            continue
        mask, exposure = np.unpackbits(bits, axis=1), Exposure(**row["exposure"])
        nothing, geometry = np.empty((*mask.shape, 0), np.uint8), Geometry(**row["geometry"])
        frame = Frame(nothing, mask, geometry, row["field_area"], exposure.alone)
        yield Prepared(row["facts"], frame, exposure)


def with_responses(table: pa.Table, responses: Sequence[Response | None], model: Model) -> pa.Table:
    """In the place of the pixels."""
    outputs, checks = _outputs_and_checks(model)
    each = [_response_arrays(r, model, outputs) if r else {} for r in responses]
    types: dict[str, DTypeLike] = {"outputs": np.float32, "landmarks": np.float16}
    types |= {f"doubts_{name}": np.float32 for name in checks}
    types |= {f"{part}_{name}": MAP_PARTS[part] for name in model.classes for part in MAP_PARTS}
    columns = {name: _column([row.get(name) for row in each], types[name]) for name in types}
    return _joined(table.drop_columns("pixels"), columns)


def responses_of(table: pa.Table, model: Model) -> Iterator[Response | None]:
    outputs, checks = _outputs_and_checks(model)
    landmarks = _arrays(table["landmarks"])
    doubts = {name: _arrays(table[f"doubts_{name}"]) for name in checks}
    maps = [[_arrays(table[f"{part}_{name}"]) for part in MAP_PARTS] for name in model.classes]
    for at, values in enumerate(_arrays(table["outputs"])):
        if values is None:
            yield None
            continue
        yield Response(
            [ClassMap(*size[at].tolist(), logits[at], cells[at]) for size, logits, cells in maps],  # type: ignore[call-arg]
            dict(zip(outputs, values.tolist(), strict=True)),
            landmarks[at],
            {name: each[at] for name, each in doubts.items()},
        )


def _response_arrays(response: Response, model: Model, outputs: list[str]) -> dict[str, Any]:
    arrays: dict[str, Any] = {f"doubts_{name}": doubts for name, doubts in response.doubts.items()}
    for name, (*size, logits, cells) in zip(model.classes, response.maps, strict=True):
        parts = np.array(size), logits, cells
        arrays |= {f"{part}_{name}": each for part, each in zip(MAP_PARTS, parts, strict=True)}
    values = np.array([response.outputs[name] for name in outputs])
    return arrays | {"outputs": values, "landmarks": response.landmarks}


def _outputs_and_checks(model: Model) -> tuple[list[str], list[str]]:
    networks = model.settings.networks
    return (
        list(dict.fromkeys(name for network in networks for name in network.outputs)),
        list(dict.fromkeys(name for network in networks for name in network.checks)),
    )


def _joined(table: pa.Table, columns: Mapping[str, pa.Array]) -> pa.Table:
    return pa.table([*table.columns, *columns.values()], [*table.column_names, *columns])


def _column(arrays: Sequence[Array | None], dtype: DTypeLike) -> pa.Array:
    """Arrays of any shape, as in Arrow's variable-shape tensors. A missing one has no shape."""
    flat = [np.empty(0, dtype) if each is None else each.ravel() for each in arrays]
    values = np.concatenate(flat, dtype=dtype, casting="same_kind")
    data = pa.LargeListArray.from_arrays(np.cumsum([0, *map(len, flat)]), values)
    shapes = [None if each is None else each.shape for each in arrays]
    return pa.StructArray.from_arrays(
        [data, pa.array(shapes, pa.list_(pa.int32()))], ["data", "shape"]
    )


def _arrays(column: pa.ChunkedArray) -> list[Any]:
    """Each an array, or None."""
    arrays = []
    for chunk in column.chunks:
        data, shapes = chunk.flatten()
        values, offsets = data.values.to_numpy(), data.offsets.to_pylist()
        arrays += [
            shape and values[start:end].reshape(shape)
            for shape, start, end in zip(shapes.to_pylist(), offsets, offsets[1:], strict=False)
        ]
    return arrays
