"""Finds the retina in a photograph, whatever surrounds it."""

from dataclasses import dataclass

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.typing import NDArray

from screening.reading.resize import resize

SEARCH_SIZE = 512
"""The retina is found on a copy with about this longer side."""

LIT_SHARE = 0.1
"""A pixel is lit when it differs from the surround by this share of what the bright ones do."""

NOISE_LEVELS = 3
"""A difference of this many levels of 255 is what JPEG adds to a flat surround."""

NEUTRAL_LEVELS = 24
"""The channels of a black, grey or white surround differ by less than this."""

RIM_TOLERANCE = 0.015
"""A point is on the rim when it is within this share of the radius from the circle."""


@dataclass(frozen=True)
class Outline:
    """The edge of the retina, in the pixels that were searched."""

    points: NDArray[np.float64]
    """(n, 2) polygon of (x, y), where (0, 0) is the image's top-left corner."""
    radius: float | None
    """Of the camera's circular field. None when no rim is in the picture."""
    alone: bool = True
    """False if the picture holds a second field, as an export of both eyes does."""


def find_outline(pixels: NDArray[np.uint8]) -> Outline | None:
    """Outline the retina in (height, width, 3) RGB pixels. None for a flat picture."""
    height, width = pixels.shape[:2]
    scale = min(1.0, SEARCH_SIZE / max(height, width))
    size = (max(1, round(width * scale)), max(1, round(height * scale)))
    small = cv2.blur(resize(pixels, size, False), (3, 3))
    lit = cv2.morphologyEx(_lit(small), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    contours, _ = cv2.findContours(lit, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    if not contours:
        return None
    largest, *others = sorted(contours, key=cv2.contourArea, reverse=True)
    alone = not any(_is_field(other, cv2.contourArea(largest)) for other in others)
    points = largest[:, 0].astype(np.float64)
    on_border = (points == 0) | (points == np.array(size) - 1)
    # The blur widened the lit area by a pixel, so the contour's pixels lie just outside of it.
    edge = np.where(on_border, np.where(points == 0, 0, np.array(size)), points + 0.5)
    rim = edge[~on_border.any(axis=1)]
    radius = _oval_radius(rim)
    if radius is None and (circle := _fit_rim(rim, max(np.ptp(edge, axis=0)))):
        center, radius = circle
        # What sticks out of the circle is a notch, or a stamp that touches the rim.
        distance = np.linalg.norm(edge - center, axis=1, keepdims=True)
        edge = center + (edge - center) * radius / np.maximum(distance, radius)
    enlarge = np.array([width, height]) / size
    return Outline(edge * enlarge, radius and radius * enlarge[0], alone)


def _is_field(contour: MatLike, largest_area: float) -> bool:
    """Large, and rounder than a square label, which fills 0.64 of the circle around it."""
    area, (_, radius) = cv2.contourArea(contour), cv2.minEnclosingCircle(contour)
    return area > 0.1 * largest_area and (
        area > 0.7 * np.pi * radius**2 or area > 0.6 * largest_area
    )


def _lit(small: MatLike) -> MatLike:
    """Pixels that are neither black nor the color of the surround."""
    lit = _differs(small, np.zeros(3))
    reach = max(1, min(small.shape[:2]) // 50)
    ends = (slice(0, reach), slice(-reach, None))
    corners = np.array([np.median(small[y, x], axis=(0, 1)) for y in ends for x in ends])
    surround = np.median(corners, axis=0)
    # One corner may hold a stamp. Corners that are colored or unlike are retina: a tight crop.
    alike = (np.abs(corners - surround).max(axis=1) <= 2 * NOISE_LEVELS).sum() >= 3
    if alike and np.ptp(surround) < NEUTRAL_LEVELS and surround.max() > NOISE_LEVELS:
        differs = _differs(small, surround)
        return cv2.bitwise_and(differs, lit) if surround.max() > NEUTRAL_LEVELS else differs
    return lit


def _differs(small: MatLike, color: NDArray[np.float64]) -> MatLike:
    red, green, blue = cv2.split(cv2.absdiff(small, (*color.tolist(), 0.0)))  # type: ignore[call-overload]
    difference = np.maximum(np.maximum(red, green), blue)
    bright = np.percentile(difference[::4, ::4], 98)
    return np.asarray(difference > max(NOISE_LEVELS, LIT_SHARE * bright)).view(np.uint8)


def _oval_radius(points: NDArray[np.float64]) -> float | None:
    """For a field that resizing has squashed: the radius of a circle of the same area."""
    if len(points):  # It may be cut at top and bottom too.
        rows = points[:, 1]
        points = points[
            np.minimum(rows - rows.min(), rows.max() - rows) > RIM_TOLERANCE * np.ptp(rows)
        ]
    if len(points) < SEARCH_SIZE / 2:
        return None
    center, axes, degrees = cv2.fitEllipse(points.astype(np.float32))
    if not 0.55 * max(axes) < min(axes) < 0.9 * max(axes):
        return None
    upright = (points - center) @ cv2.getRotationMatrix2D((0, 0), degrees, 1)[:, :2].T
    on_rim = np.abs(np.linalg.norm(2 * upright / axes, axis=1) - 1) < RIM_TOLERANCE
    return float(np.sqrt(np.prod(axes)) / 2) if on_rim.mean() > 0.9 else None


def _fit_rim(
    points: NDArray[np.float64], extent: float
) -> tuple[NDArray[np.float64], float] | None:
    """The circle that most points lie on, if there is one that the retina's extent could fill."""
    if len(points) < max(extent / 2, 8):
        return None
    points = points[:: max(1, len(points) // 200)]
    count = len(points)
    # Circles through spread-out triples of points: some avoid every notch and straight cut.
    starts = np.arange(0, count, 8)[:, None]
    triples = np.concatenate([(starts + np.arange(3) * (count // part)) for part in (3, 5, 8)])
    centers, radii = _circles(points[triples % count])
    distances = np.linalg.norm(points - centers[:, None], axis=2)
    on_rim = np.abs(distances - radii[:, None]) < RIM_TOLERANCE * radii[:, None]
    on_rim &= ((radii > 0.42 * extent) & (radii < 0.75 * extent))[:, None]
    best = on_rim[on_rim.sum(axis=1).argmax()]
    if best.mean() < 0.35:
        return None
    centers, radii = _circles(points[best][None])
    return centers[0], float(radii[0])


def _circles(groups: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The least-squares center and radius for each group of points (groups, points, 2)."""
    design = np.concatenate([2 * groups, np.ones_like(groups[..., :1])], axis=2)
    solution = (np.linalg.pinv(design) @ (groups**2).sum(axis=2, keepdims=True))[..., 0]
    centers = solution[:, :2]
    return centers, np.sqrt(np.maximum(solution[:, 2] + (centers**2).sum(axis=1), 0))
