"""EXIF's eight ways to store a picture turned or mirrored."""

import struct
from contextlib import suppress

import cv2
import numpy as np
from numpy.typing import NDArray

UPRIGHT = 1
_FLIP_CODES = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}
"""For `cv2.flip`, after transposing the orientations that swap the sides."""


def exif_orientation(exif: bytes) -> int:
    """The tag's value. Viewers show a picture with damaged EXIF as it is stored, and so do we."""
    from PIL import ExifTags, Image  # A JPEG without EXIF is spared this.

    tags = Image.Exif()
    with suppress(SyntaxError, struct.error):
        tags.load(exif)
        if isinstance(orientation := tags.get(ExifTags.Base.Orientation), int):
            return orientation
    return UPRIGHT


def swaps_sides(orientation: int) -> bool:
    return 5 <= orientation <= 8


def turn_upright(pixels: NDArray[np.uint8], orientation: int) -> NDArray[np.uint8]:
    """Stored (height, width, 3) pixels as a viewer shows them."""
    if swaps_sides(orientation):
        pixels = np.asarray(cv2.transpose(pixels), np.uint8)
    if orientation in _FLIP_CODES:
        pixels = np.asarray(cv2.flip(pixels, _FLIP_CODES[orientation]), np.uint8)
    return pixels
