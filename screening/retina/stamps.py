"""Leaves out white text that runs from a corner onto the retina, where it looks like exudates."""

import cv2
import numpy as np
from numpy.typing import NDArray

BAND = 0.15
"""Stamps lie within this share of the frame's height from its top or bottom."""
WHITE = 190
"""In all channels. Thin strokes fall short of 255, and no lesion is this bright in blue."""
HALO = 9
"""Frame pixels across, around a stroke, that smoothing and JPEG disturb."""
CLEAR_OF_RIM = 31
"""Frame pixels across. White that is nearer to the retina may be a flare on its rim."""


def cut_out_stamps(pixels: NDArray[np.uint8], mask: NDArray[np.uint8]) -> None:
    """Clear `mask` under white strokes, in each band where such strokes also lie off the retina."""
    rows = max(1, round(BAND * len(mask)))
    for band in (np.s_[:rows], np.s_[-rows:]):
        white = cv2.inRange(pixels[band], np.full(3, WHITE), np.full(3, 255))
        if white.any():
            near = cv2.dilate(mask[band], np.ones((CLEAR_OF_RIM, CLEAR_OF_RIM), np.uint8))
            if white[near == 0].any():
                mask[band][cv2.dilate(white, np.ones((HALO, HALO), np.uint8)) > 0] = 0
