"""What a model's networks make of one frame."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

MAP_STRIDE = 2
"""Frame pixels to one cell of a class map."""

NO_LESION = -20.0
"""The logit around the retina."""


@dataclass(frozen=True)
class Prediction:
    logits: NDArray[np.float32]
    """(class, height, width) over the frame, one cell for `MAP_STRIDE` pixels each way."""
    outputs: Mapping[str, float]
    """What the networks say of the whole image, by name."""


def sigmoid(logits: NDArray[np.floating] | float) -> NDArray[np.float32]:
    return np.asarray(1 / (1 + np.exp(-np.clip(logits, -60, 60))), np.float32)
