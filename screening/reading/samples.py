"""Stored samples of any depth and color model as 8-bit RGB."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
"""(height, width, 3) RGB, contiguous."""

DEPTHS = (8, 10, 12, 14, 16)
"""The bits that cameras store in a sample of 16."""


def to_rgb(samples: NDArray[Any], levels: int | None = None) -> Pixels:
    """From (height, width), or (height, width, channels) of grey or RGB, perhaps with alpha.

    `levels` is the number of values that the file says a sample can take.
    """
    samples = np.atleast_3d(samples)
    colors = 3 if samples.shape[2] >= 3 else 1
    pixels = to_8_bits(samples[..., :colors], levels)
    if colors == 1:
        pixels = np.repeat(pixels, 3, axis=2)
    if samples.shape[2] > colors:
        alpha = to_8_bits(samples[..., colors : colors + 1], levels, opacity=True)
        if alpha.min() < 255:
            over_black = cv2.multiply(pixels, np.repeat(alpha, 3, axis=2), scale=1 / 255)
            pixels = np.asarray(over_black, np.uint8)
    return pixels


def to_8_bits(
    samples: NDArray[Any], levels: int | None = None, *, opacity: bool = False
) -> NDArray[np.uint8]:
    """Floats are taken as 0..1."""
    if samples.dtype.kind == "f":
        return np.ascontiguousarray(np.rint(samples.astype(np.float32) * 255), np.uint8)
    if samples.itemsize == 1 and levels in (None, 2**8):
        return np.ascontiguousarray(samples, np.uint8)
    if levels in (None, 2**16):
        highest = int(samples.max())
        bits = next(bits for bits in DEPTHS if highest < 2**bits)
        dark = bits < 16 and not opacity and _is_dark_and_widened(samples, bits)
        levels = 2 ** (16 if dark else bits)
    assert levels is not None
    values = np.arange(2**16)
    table = values * 256 // levels if levels > 256 else values * 255 // (levels - 1)
    narrow = np.minimum(table, 255).astype(np.uint8)
    return np.ascontiguousarray(
        narrow[samples.view(np.uint8) if samples.dtype == bool else samples]
    )


def is_unit_range(samples: NDArray[np.floating]) -> bool:
    """False for NaN, too."""
    return bool(samples.min() >= 0 and samples.max() <= 1)


def ycbcr_to_rgb(pixels: Pixels) -> Pixels:
    return np.asarray(cv2.cvtColor(pixels[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB), np.uint8)


def shrink(pixels: Pixels, reduction: int) -> Pixels:
    """Average blocks as a JPEG decoder does, which keeps a last block that is not full."""
    if reduction == 1:
        return pixels
    height, width = pixels.shape[:2]
    whole = cv2.copyMakeBorder(
        pixels, 0, -height % reduction, 0, -width % reduction, cv2.BORDER_REPLICATE
    )
    size = (whole.shape[1] // reduction, whole.shape[0] // reduction)
    return np.asarray(cv2.resize(whole, size, interpolation=cv2.INTER_AREA), np.uint8)


def _is_dark_and_widened(samples: NDArray[Any], bits: int) -> bool:
    """Whether it has only the few levels that 8 bits, widened to 16, can have in that range.

    Brightening such a picture would hide that it holds next to nothing.
    """
    seen = np.zeros(2**bits, bool)
    seen[samples] = True
    return bool(seen.sum() <= 2**bits // 256 + 1)
