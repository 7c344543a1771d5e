"""A photograph at the size that it is shown."""

import cv2
import numpy as np

from screening.reading.photograph import Photograph
from screening.reading.samples import Pixels

SLACK = 0.8
"""A decoder's own reduction is taken if it comes this near: it is several times quicker."""


def fitted(photograph: Photograph, side: int) -> Pixels:
    """With a longer side of at most `side`."""
    pixels = photograph.pixels(SLACK * side / max(photograph.width, photograph.height))
    if (scale := side / max(pixels.shape)) >= 1:
        return pixels
    size = [max(1, round(length * scale)) for length in pixels.shape[1::-1]]
    return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), np.uint8)
