"""Sums up a prediction in the named numbers that a decision is made from."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from screening.findings.anatomy import Anatomy
from screening.models.prediction import MAP_STRIDE, Prediction
from screening.retina.frame import Frame

SMALLNESS = "smallness"
"""0 for a retina of as many pixels as the frame, and 1 for one of half as many across."""
EXUDATE = "hard_exudate"
MACULA_RADII = (1, 2)
"""In disc diameters from the fovea."""

FLOOR = -6.0
"""A peak below this logit is no peak, and stands in for those that an image lacks."""

PEAK_WINDOW = np.ones((5, 5), np.uint8)


def image_features(
    prediction: Prediction, classes: Sequence[str], frame: Frame, anatomy: Anatomy
) -> dict[str, float]:
    features = dict(prediction.outputs)
    features[SMALLNESS] = float(np.clip(-np.log2(frame.geometry.step_x), 0, 1))
    for name, logits in zip(classes, prediction.logits, strict=True):
        own = _map_features(logits) | (_macula_features(logits, anatomy) if name == EXUDATE else {})
        features.update({f"{name}.{key}": value for key, value in own.items()})
    # As the table stores them, so that deciding from there gives the same answer.
    return dict(zip(features, np.array([*features.values()], np.float32).tolist(), strict=True))


def _macula_features(logits: NDArray[np.float32], anatomy: Anatomy) -> dict[str, float]:
    """How strong and how large the findings near the fovea are. There are none without one."""
    rows, columns = np.divmod(np.flatnonzero(logits > -2), logits.shape[1])
    distances = anatomy.fovea_distances(np.column_stack([columns, rows]) * MAP_STRIDE + 0.5)
    features = {}
    for radius in MACULA_RADII:
        near = logits[rows, columns][distances <= radius]
        features[f"top_within_{radius}"] = float(near.max(initial=-2))
        features[f"area_within_{radius}"] = float(np.log1p((near > 1).sum()))
    return features


def _map_features(logits: NDArray[np.float32]) -> dict[str, float]:
    """How strong, how many, how large and how widespread one class's findings are."""
    candidates = np.flatnonzero(logits > FLOOR)
    values = logits.ravel()[candidates]
    is_peak = values == cv2.dilate(logits, PEAK_WINDOW).ravel()[candidates]
    peaks = values[is_peak]
    strongest = np.sort(np.concatenate([peaks, np.full(30, FLOOR)]))[::-1]
    rows, columns = np.divmod(candidates[is_peak][peaks > 0], logits.shape[1])
    quadrant = 2 * (2 * rows // logits.shape[0]) + 2 * columns // logits.shape[1]
    emptiest = np.sort(np.bincount(quadrant, minlength=4))
    features = {
        **{f"top_{count}": strongest[:count].mean() for count in (1, 3, 10, 30)},
        **{f"peaks_over_{level}": np.log1p((peaks > level).sum()) for level in (-2, 0, 2, 4)},
        **{f"area_over_{level}": np.log1p((values > level).sum()) for level in (-2, 1)},
        **{f"quadrant_{rank}": np.log1p(emptiest[rank]) for rank in (0, 1)},
    }
    return {key: float(value) for key, value in features.items()}
