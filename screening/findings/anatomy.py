"""Where the disc and the fovea are, and so which part of the retina a picture shows."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from screening.network.prediction import LANDMARK_STRIDE, sigmoid

Point = NDArray[np.float64]
Field = Literal["macula", "disc", "other"]

LEAST_PEAK = 0.5
"""A landmark is in view when its map gets this sure."""
FOVEA_TO_DISC = 2.5
"""In disc diameters, from center to center."""
CENTRAL = 0.33
"""A landmark within this share of the frame from its center has a disc's width around it."""


@dataclass(frozen=True)
class Anatomy:
    """In frame pixels. None is not in view."""

    disc: Point | None = None
    disc_diameter: float | None = None
    fovea: Point | None = None
    sureness: tuple[float, float] = (0.0, 0.0)
    """The peaks of the disc's and the fovea's maps."""

    @property
    def scale(self) -> float | None:
        """The width of an average disc here. One eye's own may be a third larger or smaller."""
        if self.disc is None or self.fovea is None or self.disc_diameter is None:
            return self.disc_diameter
        by_distance = np.linalg.norm(self.disc - self.fovea) / FOVEA_TO_DISC
        return float(np.sqrt(by_distance * self.disc_diameter))

    def field(self, height: int, width: int) -> Field:
        """What a frame of that size is centered on. Halfway between the two counts as macula."""
        center = np.array([width, height]) / 2
        disc, fovea = (
            np.inf if at is None else np.linalg.norm(at - center) / max(height, width)
            for at in (self.disc, self.fovea)
        )
        if disc < min(CENTRAL, fovea / 2) or disc < CENTRAL < fovea:
            return "disc"
        return "macula" if fovea <= CENTRAL else "other"


def find_anatomy(landmarks: NDArray[np.float32]) -> Anatomy:
    """From the (2, height, width) logits of the disc and the fovea."""
    (disc, area, disc_peak), (fovea, _, fovea_peak) = map(_spot, sigmoid(landmarks))
    diameter = None if disc is None else 2 * LANDMARK_STRIDE * float(np.sqrt(area / np.pi))
    return Anatomy(disc, diameter, fovea, (disc_peak, fovea_peak))


def _spot(probabilities: NDArray[np.float32]) -> tuple[Point | None, int, float]:
    """The center, the number of cells and the height of the highest hill."""
    _, peak, _, (x, y) = cv2.minMaxLoc(probabilities)
    if not peak >= LEAST_PEAK:
        return None, 0, peak
    _, labels = cv2.connectedComponents((probabilities > peak / 2).view(np.uint8))
    rows, columns = np.nonzero(labels == labels[y, x])
    center = np.average([columns, rows], axis=1, weights=probabilities[rows, columns] - peak / 2)
    return (center + 0.5) * LANDMARK_STRIDE - 0.5, len(rows), peak
