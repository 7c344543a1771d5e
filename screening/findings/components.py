"""Turns a class map into lesions: its connected components."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from screening.retina.geometry import Geometry

EDGE_LOGIT = 0.0
"""A lesion reaches as far as its class is more likely than not."""


@dataclass(frozen=True)
class Components:
    """The components of one class's map. Every array but `labels` has a row for each."""

    labels: NDArray[np.int32]
    """(height, width) in cells of the map: each cell's component, by the numbers in `ids`."""
    ids: NDArray[np.intp]
    boxes: NDArray[np.int32]
    """(n, 4): left, top, width and height in cells."""
    cells: NDArray[np.int32]
    centers: NDArray[np.float64]
    """(n, 2): x and y in cells."""
    peaks: NDArray[np.float32]
    """(n, class): the highest logit of every class."""

    def columns(self, geometry: Geometry) -> dict[str, NDArray[np.generic]]:
        """Place and size, in pixels of the photograph."""
        last = np.array([geometry.photograph_width, geometry.photograph_height]) - 1
        centers = geometry.to_photograph(self.centers).clip(0, last)
        start, size = self.boxes[:, :2] - 0.5, self.boxes[:, 2:]
        # A box holds every pixel that the component touches.
        low = np.floor(geometry.to_photograph(start) + 0.5).clip(0, last).astype(np.int32)
        high = np.ceil(geometry.to_photograph(start + size) - 0.5).clip(0, last).astype(np.int32)
        return {
            "x": centers[:, 0].clip(low[:, 0], high[:, 0]),
            "y": centers[:, 1].clip(low[:, 1], high[:, 1]),
            "x_min": low[:, 0],
            "y_min": low[:, 1],
            "x_max": high[:, 0],
            "y_max": high[:, 1],
            "area": self.cells * geometry.step_x * geometry.step_y,
        }

    def outlines(self, geometry: Geometry) -> list[NDArray[np.float64]]:
        """An (n, 2) polygon around each component, in pixels of the photograph."""
        polygons = []
        for label, (left, top, width, height) in zip(self.ids, self.boxes, strict=True):
            inside = self.labels[top : top + height, left : left + width] == label
            # Contours run through the centers of pixels, so trace quarter cells to near the edge.
            fine = inside.repeat(4, axis=0).repeat(4, axis=1).view(np.uint8)
            contours, _ = cv2.findContours(fine, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
            points = (contours[0][:, 0] + 0.5) / 4 - 0.5 + np.array([left, top])
            polygons.append(geometry.to_photograph(points))
        return polygons


def find_components(
    logits: NDArray[np.float32], index: int, least_peak: float, edge: float = EDGE_LOGIT
) -> Components:
    """The components of map `index` of (class, height, width) logits, the highest peak first."""
    inside = logits[index] > min(edge, least_peak)
    count, labels, stats, centers = cv2.connectedComponentsWithStats(inside.view(np.uint8))
    where = np.flatnonzero(inside)
    peaks = np.full((count, len(logits)), -np.inf, np.float32)
    for peak, plane in zip(peaks.T, logits, strict=True):
        np.maximum.at(peak, labels.ravel()[where], plane.ravel()[where])
    ids = np.argsort(-peaks[:, index], kind="stable")
    ids = ids[peaks[ids, index] >= least_peak]
    stats = np.asarray(stats, np.int32)[ids]
    return Components(
        np.asarray(labels, np.int32),
        ids,
        stats[:, :4],
        stats[:, 4],
        np.asarray(centers, np.float64)[ids],
        peaks[ids],
    )
