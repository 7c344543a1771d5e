"""Lesions as they are drawn."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from screening.findings.findings import Findings
from screening.report.palette import RING_SHARE


@dataclass(frozen=True)
class Lesion:
    """Lengths are in pixels of the photograph."""

    lesion_class: str
    score: float
    x: float
    y: float
    outline: NDArray[np.float64]
    """(n, 2): x and y."""

    def ring_radius(self, width: int, height: int) -> float:
        reach = np.hypot(*(self.outline - (self.x, self.y)).T).max()
        return float(max(RING_SHARE * min(width, height), 1.5 * reach))


def outline_lesions(rows: Iterable[Mapping[str, Any]], findings: Findings | None) -> list[Lesion]:
    """Rows of format 1 have no outline. `findings` lend them one, or else they keep their box."""
    rows = list(rows)
    if all(row["outline"] for row in rows):
        findings = None
    outlines = {name: findings.outlines(name) for name in findings.logits} if findings else {}
    boxes = {
        name: np.array([[*each.min(axis=0), *each.max(axis=0)] for each in polygons])
        for name, polygons in outlines.items()
        if polygons
    }
    lesions = []
    for row in rows:
        name = row["lesion_class"]
        left, top = row["x_min"] - 0.5, row["y_min"] - 0.5
        right, bottom = row["x_max"] + 0.5, row["y_max"] + 0.5
        outline = np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
        if row["outline"]:
            outline = np.array(row["outline"])
        elif name in boxes:
            misfit = np.abs(boxes[name] - (left, top, right, bottom)).max(axis=1)
            if misfit.min() <= max(right - left, bottom - top) / 2:
                outline = outlines[name][misfit.argmin()]
        lesions.append(Lesion(name, row["score"], row["x"], row["y"], outline))
    return lesions
