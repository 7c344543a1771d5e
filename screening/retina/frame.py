"""Cuts the retina out of a photograph, at the size that the network was trained on."""

from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from screening.reading.photograph import Photograph
from screening.reading.resize import resize
from screening.retina.geometry import Geometry
from screening.retina.outline import Outline, find_outline
from screening.retina.stamps import cut_out_stamps

FRAME_MULTIPLE = 64
"""A frame's sides are multiples of this, so that every stage of a network halves them exactly."""

EDGE = 4
"""Frame pixels inside the mask's edge in which no lesion is reported."""


@dataclass(frozen=True)
class Preprocessing:
    """How a model wants its pixels. Lengths are in frame pixels."""

    size: int = 1024
    """The retina's longer side."""
    rim: int = 6
    """How much of the retina's edge is left out, since it fades into the surround."""
    background_sigma: float = 40.0
    """Of the Gaussian that estimates the illumination."""
    square: bool = False
    """Stretch the retina's shorter side to `size` too, as both published methods do."""
    levels: Literal["local", "range"] = "local"
    """Even out light and contrast, or only stretch the picture's range to 0..1."""


@dataclass(frozen=True)
class Frame:
    """The retina, scaled and centered."""

    pixels: NDArray[np.uint8]
    """(height, width, 3) RGB."""
    mask: NDArray[np.uint8]
    """(height, width): 1 on the retina, 0 around it."""
    geometry: Geometry
    field_area: float | None
    """The camera's whole circular field in frame pixels. None when no rim is in the picture."""
    alone: bool = True
    """False if the photograph shows another retina too."""

    @property
    def across(self) -> float:
        """The longer side, in pixels of the photograph."""
        height, width = self.mask.shape
        return float(max(width * self.geometry.step_x, height * self.geometry.step_y))


def interior_of(mask: NDArray[np.uint8], stride: int) -> NDArray[np.bool_]:
    """The mask less its edge, where a cut vessel looks like a lesion; one cell a `stride`."""
    reach = np.ones((2 * (EDGE // stride) + 1,) * 2, np.uint8)
    return np.asarray(cv2.erode(mask[::stride, ::stride], reach) > 0)


def first_scale(photograph: Photograph, preprocessing: Preprocessing) -> float:
    """Guesses that the retina fills the picture. If it does not, it is decoded more finely."""
    return preprocessing.size / min(photograph.width, photograph.height)


def frame_retina(photograph: Photograph, preprocessing: Preprocessing) -> Frame | None:
    """The photograph's frame, or None if nothing in it stands out from the surround."""
    size = preprocessing.size
    pixels = photograph.pixels(first_scale(photograph, preprocessing))
    outline = find_outline(pixels)
    if outline is None or min(np.ptp(outline.points, axis=0)) < 2:
        return None
    extent = max(np.ptp(outline.points, axis=0))
    if extent < min(pixels.shape[:2]) * 0.7 or (
        extent < size and pixels.shape[1] < photograph.width
    ):
        return _frame_small_retina(photograph, outline, pixels.shape[1], preprocessing)
    return _cut(
        pixels, outline, (0, 0), _reduction(photograph, pixels.shape[1]), photograph, preprocessing
    )


def _frame_small_retina(
    photograph: Photograph, rough: Outline, searched_width: int, preprocessing: Preprocessing
) -> Frame | None:
    """Within wide margins the first search is coarse, so search again around what it found."""
    points = rough.points * _reduction(photograph, searched_width)
    extent = max(np.ptp(points, axis=0))
    pixels = photograph.pixels(preprocessing.size / extent)
    reduction = _reduction(photograph, pixels.shape[1])
    left, top = np.maximum((points.min(axis=0) - 0.05 * extent) / reduction, 0).astype(int)
    right, bottom = np.ceil((points.max(axis=0) + 0.05 * extent) / reduction).astype(int)
    pixels = pixels[top:bottom, left:right]
    outline = find_outline(pixels)
    if outline is None or min(np.ptp(outline.points, axis=0)) < 2:
        return None
    outline = replace(outline, alone=rough.alone)
    return _cut(pixels, outline, (left, top), reduction, photograph, preprocessing)


def _reduction(photograph: Photograph, reduced_width: int) -> int:
    """A whole factor: an odd size is rounded up, not stretched."""
    return round(photograph.width / reduced_width)


def _cut(
    pixels: NDArray[np.uint8],
    outline: Outline,
    offset: tuple[int, int],
    reduction: float,
    photograph: Photograph,
    preprocessing: Preprocessing,
) -> Frame:
    """`pixels` start at `offset` in a copy of the photograph that is `reduction` times smaller."""
    first = np.maximum(np.floor(outline.points.min(axis=0)), 0).astype(int)
    last = np.minimum(np.ceil(outline.points.max(axis=0)), pixels.shape[1::-1]).astype(int)
    scale = preprocessing.size / (last - first if preprocessing.square else max(last - first))
    inner = np.maximum(np.round((last - first) * scale), 1).astype(int)
    outer = -(-inner // FRAME_MULTIPLE) * FRAME_MULTIPLE
    margin = (outer - inner) // 2
    step = (last - first) / inner

    framed = np.zeros((outer[1], outer[0], 3), np.uint8)
    framed[margin[1] : margin[1] + inner[1], margin[0] : margin[0] + inner[0]] = resize(
        pixels[first[1] : last[1], first[0] : last[0]], tuple(inner), True
    )
    polygon = np.round((outline.points - first) / step + margin - 0.5).astype(np.int32)
    mask = np.zeros(framed.shape[:2], np.uint8)
    cv2.fillPoly(mask, [polygon], 1)
    cv2.polylines(mask, [cv2.approxPolyDP(polygon, 1.0, True)], True, 0, 2 * preprocessing.rim)
    cut_out_stamps(framed, mask)

    left, top = (offset + first - margin * step) * reduction
    step_x, step_y = step * reduction
    geometry = Geometry(
        photograph.width, photograph.height, float(left), float(top), float(step_x), float(step_y)
    )
    field_area = None if outline.radius is None else float(np.pi * outline.radius**2 / step.prod())
    return Frame(framed, mask, geometry, field_area, outline.alone)
