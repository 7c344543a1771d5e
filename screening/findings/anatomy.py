"""Where the disc and the fovea are, and so which part of the retina a picture shows."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from screening.models.prediction import LANDMARK_STRIDE, sigmoid
from screening.retina.geometry import Geometry

Point = NDArray[np.float64]
Field = Literal["macula", "disc", "other"]

LEAST_PEAK = 0.5
"""A landmark is in view when its map gets this sure."""
FOVEA_TO_DISC = 2.5
"""In disc diameters, from center to center."""
CENTRAL = 0.33
"""A landmark within this share of the frame from its center has a disc's width around it."""
USUAL_DISC = 150.0
"""Frame pixels, in a field of 45 degrees. It is the unit where the disc itself is not in view."""
ETDRS_RINGS = {"central": 1 / 3, "inner": 1.0, "outer": 2.0}
"""The outer radius of each, in disc diameters."""


@dataclass(frozen=True)
class Anatomy:
    """In frame pixels. None is not in view."""

    disc: Point | None = None
    disc_diameter: float | None = None
    fovea: Point | None = None
    sureness: tuple[float, float] = (0.0, 0.0)
    """The peaks of the disc's and the fovea's maps."""
    size: tuple[int, int] = (1, 1)
    """The frame's width and height."""
    looked_for: bool = True
    """False for a model that knows no anatomy."""

    @property
    def disc_is_central(self) -> bool:
        return self._off_center(self.disc) < CENTRAL

    @property
    def scale(self) -> float | None:
        """The width of an average disc here. One eye's own may be a third larger or smaller."""
        if self.disc is None or self.fovea is None or self.disc_diameter is None:
            return self.disc_diameter
        by_distance = np.linalg.norm(self.disc - self.fovea) / FOVEA_TO_DISC
        return float(np.sqrt(by_distance * self.disc_diameter))

    def fovea_distances(self, points: Point) -> NDArray[np.float64]:
        """For (n, 2) points, in disc diameters. Not a number without a fovea."""
        if self.fovea is None:
            return np.full(len(points), np.nan)
        return np.asarray(np.hypot(*(points - self.fovea).T) / (self.disc_diameter or USUAL_DISC))

    def sectors(self, points: Point) -> list[str | None]:
        """Each point's ETDRS subfield. The disc tells which side is nasal."""
        if self.fovea is None:
            return [None] * len(points)
        nasal = 0 if self.disc is None else np.sign(self.disc[0] - self.fovea[0])
        found: list[str | None] = []
        for (x, y), distance in zip(
            (points - self.fovea).tolist(), self.fovea_distances(points), strict=True
        ):
            ring = next((name for name, edge in ETDRS_RINGS.items() if distance <= edge), "outside")
            if ring in ("central", "outside"):
                found.append(ring)
            elif abs(y) > abs(x):
                found.append(f"{ring}_{'superior' if y < 0 else 'inferior'}")
            else:
                found.append(
                    f"{ring}_{'nasal' if x * nasal > 0 else 'temporal'}" if nasal else None
                )
        return found

    def columns(self, geometry: Geometry) -> dict[str, float]:
        """In pixels of the photograph."""
        found = {}
        for name, at in (("disc", self.disc), ("fovea", self.fovea)):
            if at is not None:
                found[f"{name}_x"], found[f"{name}_y"] = geometry.to_photograph(at).tolist()
        if self.disc_diameter is not None:
            found["disc_diameter"] = self.disc_diameter * geometry.step_x
        return found

    @property
    def field(self) -> Field:
        """What the frame is centered on. Halfway between the two counts as macula."""
        disc, fovea = self._off_center(self.disc), self._off_center(self.fovea)
        if disc < min(CENTRAL, fovea / 2) or disc < CENTRAL < fovea:
            return "disc"
        return "macula" if fovea <= CENTRAL else "other"

    def _off_center(self, at: Point | None) -> float:
        """As a share of the frame."""
        return (
            np.inf
            if at is None
            else float(np.hypot(*(at - np.divide(self.size, 2)))) / max(self.size)
        )


def find_anatomy(landmarks: NDArray[np.float32] | None) -> Anatomy:
    """From the (2, height, width) logits of the disc and the fovea, if the model has them."""
    if landmarks is None:
        return Anatomy(looked_for=False)
    (disc, area, disc_peak), (fovea, _, fovea_peak) = map(_spot, sigmoid(landmarks))
    diameter = None if disc is None else 2 * LANDMARK_STRIDE * float(np.sqrt(area / np.pi))
    _, height, width = np.multiply(landmarks.shape, LANDMARK_STRIDE).tolist()
    return Anatomy(disc, diameter, fovea, (disc_peak, fovea_peak), (width, height))


def _spot(probabilities: NDArray[np.float32]) -> tuple[Point | None, int, float]:
    """The center, the number of cells and the height of the highest hill."""
    _, peak, _, (x, y) = cv2.minMaxLoc(probabilities)
    if not peak >= LEAST_PEAK:
        return None, 0, peak
    _, labels = cv2.connectedComponents((probabilities > peak / 2).view(np.uint8))
    rows, columns = np.nonzero(labels == labels[y, x])
    center = np.average([columns, rows], axis=1, weights=probabilities[rows, columns] - peak / 2)
    return (center + 0.5) * LANDMARK_STRIDE - 0.5, len(rows), peak
