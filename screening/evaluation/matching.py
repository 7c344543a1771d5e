"""Matches detections to true lesions, strictly and as leniently as Lam et al. (2018) did.

All lengths are in pixels of the photograph, scaled so that the retina is `ACROSS` wide.
"""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial import KDTree

from screening.models.prediction import MAP_STRIDE
from screening.retina.frame import Frame

ACROSS = 1024
STRICT_REACH = 5.0
LENIENT_REACH = 102.4
FROC_RATES = (1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8)
"""The false detections an image at which sensitivity is averaged."""

Points = NDArray[np.float64]
"""(n, 2): x and y."""
Totals = NDArray[np.float64]
"""A count over all images for each threshold, from the highest down."""
Curve = tuple[NDArray[np.float64], NDArray[np.float64]]


@dataclass(frozen=True)
class TrueLesions:
    pixels: KDTree
    lesion: NDArray[np.int32]
    """Each pixel's lesion, counted from 0."""
    centers: Points

    @classmethod
    def in_mask(cls, mask: NDArray[np.bool_], frame: Frame) -> "TrueLesions":
        _, labels, _, centers = cv2.connectedComponentsWithStats(mask.view(np.uint8))
        y, x = np.divmod(np.flatnonzero(mask), mask.shape[1])
        return cls(
            KDTree(to_scale(np.column_stack([x, y]), frame), balanced_tree=False),
            np.asarray(labels, np.int32)[y, x] - 1,
            to_scale(centers[1:], frame),
        )

    def strict_hits(self, detections: Points) -> int:
        """The most pairs of one detection and one lesion that are within reach of each other."""
        near = KDTree(detections).sparse_distance_matrix(
            self.pixels, STRICT_REACH, output_type="ndarray"
        )
        pairs = csr_array(
            (np.ones(len(near), bool), (near["i"], self.lesion[near["j"]])),
            shape=(len(detections), len(self.centers)),
        )
        return int((maximum_bipartite_matching(pairs) >= 0).sum())

    def lenient_hits(self, detections: Points) -> int:
        """The detections that have any true pixel within a tenth of the frame."""
        distances, _ = self.pixels.query(detections, distance_upper_bound=LENIENT_REACH)
        return int(np.isfinite(distances).sum())

    def lenient_scores(self, plane: NDArray[np.float32], frame: Frame) -> NDArray[np.float32]:
        """For each lesion, the map's highest value within a tenth of the frame from its center."""
        diagonal = cells_to_scale(np.arange(max(plane.shape))[:, None], frame)
        x, y = diagonal[: plane.shape[1], 0], diagonal[: plane.shape[0], 1]
        scores = []
        for center_x, center_y in self.centers:
            rows, columns = abs(y - center_y) <= LENIENT_REACH, abs(x - center_x) <= LENIENT_REACH
            near = np.hypot(y[rows, None] - center_y, x[columns] - center_x) <= LENIENT_REACH
            scores.append(plane[rows][:, columns][near].max(initial=-np.inf))
        return np.array(scores, np.float32)


def to_scale(points: ArrayLike, frame: Frame) -> Points:
    """From points of the photograph."""
    return np.asarray(points, np.float64) * ACROSS / frame.across


def cells_to_scale(cells: NDArray[Any], frame: Frame) -> Points:
    """From cells of a class map."""
    return to_scale(frame.geometry.coarser(MAP_STRIDE).to_photograph(cells), frame)


def froc_curve(hits: Totals, detections: Totals, lesions: Totals | int, images: float) -> Curve:
    """False detections an image, rising, and the best sensitivity at no more than that."""
    rates = np.append(0, (detections - hits) / images)
    sensitivities = np.append(0, hits) / lesions
    order = np.lexsort((sensitivities, rates))
    return rates[order], np.maximum.accumulate(sensitivities[order])


def froc(curve: Curve) -> float:
    """The mean sensitivity over `FROC_RATES`."""
    return float(np.interp(FROC_RATES, *curve).mean())


def lenient_area(found: Totals, hits: Totals, detections: Totals, lesions: Totals | int) -> float:
    """The area under precision, `hits / detections`, and recall, `found / lesions`."""
    return float((hits / np.maximum(detections, 1)) @ np.diff(found / lesions, prepend=0))
