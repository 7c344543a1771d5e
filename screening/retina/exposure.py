"""Measures a frame's size, field, light and color."""

from dataclasses import dataclass

import cv2
import numpy as np

from screening.retina.frame import Frame

SAMPLE = 8
"""Every eighth pixel of every eighth row is enough."""
SATURATED = 250
EDGES = 98
"""The percentile of a difference of Gaussians at which vessels stand out from noise."""
SHADOW = 0.25
"""A pixel under this share of the median brightness is hidden, as by an eyelid."""


@dataclass(frozen=True)
class Exposure:
    """Levels are of 255, over the retina."""

    across: float
    """The retina's longer side, in pixels of the photograph."""
    visible: float
    """The lit share of the camera's circular field; without a rim, of a circle as wide."""
    has_rim: bool
    alone: bool
    red: float
    green: float
    blue: float
    """Each channel's median."""
    color: float
    """How far a typical pixel is from being a brighter or darker shade of one color."""
    burnt_red: float
    burnt_green: float
    """The share of the retina where that channel is saturated."""
    contrast: float
    """The spread of the green channel, in which lesions show best, as a share of its median."""
    detail: float
    """The finest edges of the retina's middle, against those twice as wide. Blur lowers it."""


def measure_exposure(frame: Frame) -> Exposure | None:
    """None when too little stands out from the surround to be measured."""
    inside = frame.mask[::SAMPLE, ::SAMPLE] > 0
    pixels = frame.pixels[::SAMPLE, ::SAMPLE][inside].astype(np.float32)
    if len(pixels) < 100:
        return None
    low, middle, high = np.percentile(pixels, [5, 50, 95], axis=0).tolist()
    lit = np.count_nonzero(pixels.sum(axis=1) > SHADOW * sum(middle)) * SAMPLE**2
    side = max(frame.mask.shape)
    variances = np.linalg.eigvalsh(np.cov(pixels.T))
    return Exposure(
        across=frame.across,
        visible=float(lit / (frame.field_area or np.pi / 4 * side**2)),
        has_rim=frame.field_area is not None,
        alone=frame.alone,
        red=middle[0],
        green=middle[1],
        blue=middle[2],
        color=float(np.sqrt(max(variances[1], 0))),
        burnt_red=float((pixels[:, 0] >= SATURATED).mean()),
        burnt_green=float((pixels[:, 1] >= SATURATED).mean()),
        contrast=(high[1] - low[1]) / (middle[1] + 1),
        detail=_detail(frame),
    )


def _detail(frame: Frame) -> float:
    rows, columns = (slice(side // 4, side - side // 4) for side in frame.mask.shape)
    green = frame.pixels[rows, columns, 1].astype(np.float32)
    # Each step leaves it blurred by twice as much: by 1, 2 and 4 pixels.
    fine = cv2.GaussianBlur(green, (7, 7), 1)
    middle = np.ascontiguousarray(cv2.GaussianBlur(fine, (11, 11), np.sqrt(3))[::2, ::2])
    coarse = cv2.GaussianBlur(middle, (11, 11), np.sqrt(3))
    levels = np.stack([fine[::4, ::4], middle[::2, ::2], coarse[::2, ::2]])
    edges = np.abs(np.diff(levels, axis=0)) * frame.mask[rows, columns][::4, ::4]
    narrow, wide = np.percentile(edges, EDGES, axis=(1, 2))
    return float(narrow / (wide + 1e-3))
