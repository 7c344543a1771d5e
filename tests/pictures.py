"""Retinas for tests, all made from scikit-image's photograph."""

from functools import cache

import cv2
import numpy as np

from screening.demo import diseased_retina, healthy_retina

healthy = cache(healthy_retina)
diseased = cache(diseased_retina)


def encode(pixels, suffix=".jpg", quality=95):
    options = [cv2.IMWRITE_JPEG_QUALITY, quality] if suffix == ".jpg" else []
    return cv2.imencode(suffix, pixels[..., ::-1] if pixels.ndim == 3 else pixels, options)[
        1
    ].tobytes()


def placed(pixels, scale=1.0, left=0, top=0, right=0, bottom=0, surround=0):
    """Scaled and given margins. Also returns where a point of the original now lies."""
    pixels = np.where(pixels.max(axis=2, keepdims=True) < 30, np.uint8(surround), pixels)
    side = round(len(pixels) * scale)
    resized = cv2.resize(
        pixels, (side, side), interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    )
    padded = np.pad(resized, ((top, bottom), (left, right), (0, 0)), constant_values=surround)
    return (
        padded,
        lambda points: (np.asarray(points) + 0.5) * side / len(pixels) - 0.5 + [left, top],
    )
