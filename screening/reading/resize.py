"""Resamples decoded pixels."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from screening.reading.samples import Pixels

MOST_SMOOTHED = 2.6
"""Up to this reduction, three taps can smooth as much as averaging would."""


def resize(pixels: Pixels, size: tuple[int, int], smooth: bool) -> Pixels:
    """To (width, height). Without `smooth` it only interpolates, which is enough for a search."""
    how = cv2.INTER_LINEAR
    if smooth and (taps := _smoothing_taps(pixels.shape, size)):
        # As sharp as INTER_AREA, in a third of its time.
        pixels = np.asarray(cv2.sepFilter2D(pixels, -1, taps[0], taps[1]), np.uint8)
    elif smooth:
        shrinks = size[0] < pixels.shape[1] and size[1] < pixels.shape[0]
        how = cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(pixels, size, interpolation=how), np.uint8)


def _smoothing_taps(
    shape: Sequence[int], size: tuple[int, int]
) -> tuple[NDArray[np.float32], ...] | None:
    """Across and down. With linear interpolation after them, they blur as much as averaging does.

    None for an enlargement, and for a reduction that is too large.
    """
    steps = np.divide((shape[1], shape[0]), size)
    if steps.min() <= 1 or steps.max() > MOST_SMOOTHED:
        return None
    return tuple(np.array([side, 1 - 2 * side, side], np.float32) for side in (steps**2 - 1) / 24)
