"""What a model's networks make of one frame."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.typing import NDArray

from screening.retina.geometry import Geometry

MAP_STRIDE = 2
"""Frame pixels to one cell of a class map."""

LANDMARK_STRIDE = 8
"""The same for the maps of the disc and the fovea."""

DOUBT_STRIDE = 32
"""The same for the second look at lesions."""

DOUBT_SHARE = np.float32(0.6)
"""How much of a doubt counts against a lesion's row. All of it would hide an eye's only lesion."""

NO_LESION = -20.0
"""The logit around the retina."""


@dataclass(frozen=True)
class Prediction:
    logits: NDArray[np.float32]
    """(class, height, width) over the frame, one cell for `MAP_STRIDE` pixels each way."""
    outputs: Mapping[str, float]
    """What the networks say of the whole image, by name."""
    landmarks: NDArray[np.float32] | None = None
    """(2, height, width) logits of the disc and the fovea, if the model knows them."""
    doubts: Mapping[str, NDArray[np.float32]] = field(default_factory=dict)
    """By class, (height, width): what the second look takes off a lesion's logit there."""

    def doubts_of(self, classes: Sequence[str]) -> NDArray[np.float32] | None:
        """(class, height, width), with zeros for the classes that get no second look."""
        if not self.doubts:
            return None
        none = np.zeros_like(next(iter(self.doubts.values())))
        return DOUBT_SHARE * np.stack([self.doubts.get(name, none) for name in classes])


def sigmoid(logits: NDArray[np.floating] | float) -> NDArray[np.float32]:
    return np.asarray(1 / (1 + np.exp(-np.clip(logits, -60, 60))), np.float32)


def paint_probabilities(logits: NDArray[np.float32], geometry: Geometry) -> NDArray[np.float32]:
    """One class's map, with its own geometry, as probabilities over the photograph."""
    # Training enlarges logits, not probabilities, so that is how edges fall between cells.
    fine = np.asarray(cv2.resize(logits, None, fx=MAP_STRIDE, fy=MAP_STRIDE), np.float32)
    return geometry.coarser(1 / MAP_STRIDE).paint_on_photograph(sigmoid(fine)).clip(0, 1)
