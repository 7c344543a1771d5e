"""EXIF's eight ways to store a picture turned or mirrored."""

import struct

import cv2
import numpy as np
from numpy.typing import NDArray

UPRIGHT = 1
ORIENTATION_TAG = 0x0112
_FLIP_CODES = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}
"""For `cv2.flip`, after transposing the orientations that swap the sides."""


def exif_orientation(exif: bytes) -> int:
    """The tag's value. Viewers show a picture with damaged EXIF as it is stored, and so do we."""
    tiff = exif.removeprefix(b"Exif\0\0")
    order = "<" if tiff.startswith(b"II") else ">"
    try:
        (directory,) = struct.unpack_from(order + "I", tiff, 4)
        (entries,) = struct.unpack_from(order + "H", tiff, directory)
        for entry in range(directory + 2, directory + 2 + 12 * entries, 12):
            tag, kind = struct.unpack_from(order + "HH", tiff, entry)
            if tag == ORIENTATION_TAG:
                short_or_long = "I" if kind == 4 else "H"
                return int(struct.unpack_from(order + short_or_long, tiff, entry + 8)[0])
    except struct.error:
        pass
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
