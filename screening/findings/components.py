"""Turns a class map into lesions: its connected components."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from screening.retina.geometry import Geometry

EDGE_LOGIT = 0.0
"""A lesion reaches as far as its class is more likely than not."""
OUTLINE_SLACK = 0.5
"""In cells. An outline that followed every step of the map would have three times the points."""


@dataclass(frozen=True)
class Components:
    """The components of one class's map. Every array but `labels` has a row for each."""

    labels: NDArray[np.int32]
    """(height, width) in cells of the map: each cell's component, by the numbers in `ids`."""
    ids: NDArray[np.int32]
    boxes: NDArray[np.intp]
    """(n, 4): left, top, width and height in cells."""
    cells: NDArray[np.intp]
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
            polygons.append(cv2.approxPolyDP(contours[0], OUTLINE_SLACK * 4, True)[:, 0])
        counts = [len(polygon) for polygon in polygons]
        corners = np.repeat(self.boxes[:, :2], counts, axis=0)
        points = (np.concatenate([np.empty((0, 2)), *polygons]) + 0.5) / 4 - 0.5 + corners
        return np.split(geometry.to_photograph(points), np.cumsum(counts))[:-1]


def find_components(
    logits: NDArray[np.float32],
    index: int,
    least_peak: float,
    edge: float = EDGE_LOGIT,
    doubts: NDArray[np.float32] | None = None,
) -> Components:
    """The components of map `index` of (class, height, width) logits, the highest peak first.

    `doubts` are coarser maps, which lower the peaks and leave the shapes alone.
    """
    inside = logits[index] > min(edge, least_peak)
    width = inside.shape[1]
    labels, where = np.zeros(inside.shape, np.int32), np.flatnonzero(inside)
    if len(where):
        rows = slice(where[0] // width, where[-1] // width + 1)
        cv2.connectedComponents(inside[rows].view(np.uint8), labels[rows])
    # OpenCV's statistics visit every cell. Lesions are few, so these take only their runs in a row.
    runs = np.flatnonzero((np.diff(where, prepend=-2) > 1) | (where % width == 0))
    order = np.argsort(labels.ravel()[where[runs]], kind="stable")
    peaks = np.maximum.reduceat(checked_logits(logits, doubts, where), runs, 1).T[order]
    firsts, lengths = where[runs][order], np.diff(runs, append=len(where))[order]
    left = np.column_stack(np.divmod(firsts, width)[::-1])
    right = left + np.outer(lengths - 1, [1, 0])

    ids, starts = np.unique(labels.ravel()[firsts], return_index=True)
    low, high = np.minimum.reduceat(left, starts), np.maximum.reduceat(right, starts)
    cells, peaks = np.add.reduceat(lengths, starts), np.maximum.reduceat(peaks, starts)
    centers = np.add.reduceat((left + right) / 2 * lengths[:, None], starts) / cells[:, None]
    kept = np.argsort(-peaks[:, index], kind="stable")
    kept = kept[peaks[kept, index] >= least_peak]
    boxes = np.hstack([low, high - low + 1])
    return Components(labels, ids[kept], boxes[kept], cells[kept], centers[kept], peaks[kept])


def checked_logits(
    logits: NDArray[np.float32], doubts: NDArray[np.float32] | None, where: NDArray[np.intp]
) -> NDArray[np.float32]:
    """(class, n): the logits at these flat indices, less the doubts there."""
    values = logits.reshape(len(logits), -1).take(where, 1)
    if doubts is not None:
        rows, columns = np.floor_divide(
            np.divmod(where, logits.shape[2]), logits.shape[2] // doubts.shape[2]
        )
        values -= doubts[:, rows, columns]
    return values
