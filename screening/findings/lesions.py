"""An image's rows of the `lesions` table."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from screening.columns import lesion_schema
from screening.findings.anatomy import Anatomy
from screening.findings.components import Components
from screening.models.prediction import MAP_STRIDE
from screening.models.settings import ModelSettings
from screening.retina.geometry import Geometry

OUTLINE_STEPS = 4
"""To a pixel. Points that are rounded take half the room in Parquet."""


def in_frame(components: Components) -> NDArray[np.float64]:
    """Their centers, in frame pixels."""
    return (components.centers + 0.5) * MAP_STRIDE - 0.5


def lesion_table(
    components: dict[str, Components], geometry: Geometry, anatomy: Anatomy, settings: ModelSettings
) -> pa.Table:
    """`geometry` is that of the maps."""
    classes, found = tuple(components), components.values()
    if not any(len(each.ids) for each in found):
        return lesion_schema(classes).empty_table()
    places = [each.columns(geometry) for each in found]
    columns = {key: np.concatenate([place[key] for place in places]) for key in places[0]}
    peaks = np.concatenate([each.peaks for each in found])
    scores = np.stack([settings.rule(name).score(peaks[:, i]) for i, name in enumerate(classes)], 1)
    own = np.repeat(np.arange(len(classes)), [len(each.ids) for each in found])
    centers = np.concatenate([in_frame(each) for each in found])
    distances = anatomy.fovea_distances(centers)
    return pa.table(
        {
            "path": pa.nulls(len(own)),
            "run_id": pa.nulls(len(own)),
            "lesion_class": [classes[index] for index in own],
            "score": scores[np.arange(len(own)), own],
            **columns,
            **{f"{name}_score": scores[:, index] for index, name in enumerate(classes)},
            "fovea_distance": pa.array(distances, pa.float32(), mask=np.isnan(distances)),
            "sector": anatomy.sectors(centers),
            "outline": _nested([polygon for each in found for polygon in each.outlines(geometry)]),
        },
        lesion_schema(classes),
    )


def _nested(polygons: list[NDArray[np.float64]]) -> pa.ListArray:
    values = (np.concatenate(polygons) * OUTLINE_STEPS).round().astype(
        np.float32
    ).ravel() / OUTLINE_STEPS
    points = pa.ListArray.from_arrays(np.arange(0, len(values) + 1, 2, dtype=np.int32), values)
    return pa.ListArray.from_arrays(np.cumsum([0, *map(len, polygons)], dtype=np.int32), points)
