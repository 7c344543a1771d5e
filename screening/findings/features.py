"""Sums up a prediction in the named numbers that a decision is made from."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from screening.network.prediction import Prediction

FLOOR = -6.0
"""A peak below this logit is no peak, and stands in for those that an image lacks."""

PEAK_WINDOW = np.ones((5, 5), np.uint8)


def image_features(prediction: Prediction, classes: Sequence[str]) -> dict[str, float]:
    features = dict(prediction.outputs)
    for name, logits in zip(classes, prediction.logits, strict=True):
        features.update({f"{name}.{key}": value for key, value in _map_features(logits).items()})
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
