"""Scores a model's maps and lesions against masks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from screening.errors import ScreeningError
from screening.evaluation import matching, pixels
from screening.evaluation.estimate import Estimate, Weights, measure
from screening.evaluation.examine import Examined
from screening.findings.components import find_components
from screening.models.prediction import MAP_STRIDE, NO_LESION, paint_probabilities, sigmoid
from screening.models.settings import ModelSettings

THRESHOLDS = np.arange(20, -8.1, -0.5)
"""The logits at which a map is cut into detections, from the highest down."""


@dataclass(frozen=True)
class Tally:
    """One class on one image. The arrays have a count for each of `THRESHOLDS`."""

    pixels: pixels.Counts
    retina_auroc: float
    lesions: int
    detections: NDArray[np.int64]
    strict_hits: NDArray[np.int64]
    lenient_hits: NDArray[np.int64]
    lenient_found: NDArray[np.int64]
    rows: int
    """In the `lesions` table."""
    row_hits: int


def tally(examined: Examined, label: str, settings: ModelSettings) -> Tally:
    """`label` names a class of the data set."""
    name = settings.class_of(label)
    frame, prediction = examined.prepared.frame, examined.prediction
    if frame is None or prediction is None:
        raise ScreeningError(f"{examined.image.path}: {examined.findings.summary['detail']}")
    geometry, plane = frame.geometry, prediction.logits[settings.classes.index(name)]
    mask = examined.image.mask(label, geometry.photograph_width, geometry.photograph_height)
    scores = paint_probabilities(plane, geometry.coarser(MAP_STRIDE))
    counts = pixels.count_pixels(scores, mask)
    # The surround is no test of anything, so the AUROC leaves it out.
    on_retina = counts.copy()
    on_retina[0, : pixels.bin_of(sigmoid(NO_LESION)) + 2] = 0

    truth = matching.TrueLesions.in_mask(mask, frame)
    sweep = np.zeros((3, len(THRESHOLDS)), np.int64)
    for column, level in enumerate(THRESHOLDS):
        if level < plane.max():
            cells = find_components(plane[None], 0, level, edge=level).centers
            found = matching.cells_to_scale(cells, frame)
            sweep[:, column] = len(found), truth.strict_hits(found), truth.lenient_hits(found)
    reached = truth.lenient_scores(plane, frame)
    rows = [row for row in examined.findings.lesions.to_pylist() if row["lesion_class"] == name]
    places = np.array([(row["x"], row["y"]) for row in rows]).reshape(-1, 2)
    return Tally(
        pixels=counts,
        retina_auroc=pixels.auroc(on_retina),
        lesions=len(truth.centers),
        detections=sweep[0],
        strict_hits=sweep[1],
        lenient_hits=sweep[2],
        lenient_found=(reached[:, None] > THRESHOLDS).sum(axis=0),
        rows=len(rows),
        row_hits=truth.strict_hits(matching.to_scale(places, frame)),
    )


class ClassScores:
    """One class over a set of images. Each statistic takes how many times each image counts."""

    def __init__(self, tallies: Sequence[Tally]) -> None:
        self._fields = {
            name: np.array([getattr(each, name) for each in tallies], np.float64)
            for name in vars(tallies[0])
            if name != "pixels"
        }
        used = sum(each.pixels.sum(axis=0) for each in tallies) > 0
        self._pixels = np.array([each.pixels[:, used] for each in tallies], np.float64)
        self._has_lesions = self._fields["lesions"] > 0

    def pixel_counts(self, weights: Weights) -> pixels.Counts:
        return np.tensordot(weights, self._pixels, 1).astype(np.int64)

    def pixel_average_precision(self, weights: Weights) -> float:
        return pixels.average_precision(self.pixel_counts(weights))

    def pixel_auroc(self, weights: Weights) -> float:
        """The mean over the images that have the class, as Lam et al. take it."""
        weights = weights * self._has_lesions
        return float(weights @ np.nan_to_num(self._fields["retina_auroc"]) / weights.sum())

    def lenient_area(self, weights: Weights) -> float:
        """Images without the class are left out, as Lam et al. leave them."""
        names = ("lenient_found", "lenient_hits", "detections", "lesions")
        return matching.lenient_area(*self._totals(weights * self._has_lesions, *names))

    def froc_curve(self, weights: Weights) -> matching.Curve:
        hits, detections, lesions = self._totals(weights, "strict_hits", "detections", "lesions")
        return matching.froc_curve(hits, detections, lesions, weights.sum())

    def froc(self, weights: Weights) -> float:
        return matching.froc(self.froc_curve(weights))

    def table_f1(self, weights: Weights) -> float:
        hits, rows, lesions = self._totals(weights, "row_hits", "rows", "lesions")
        return float(2 * hits / (rows + lesions))

    def _totals(self, weights: Weights, *names: str) -> list[NDArray[np.float64]]:
        return [weights @ self._fields[name] for name in names]


def lesion_figures(
    scores: dict[str, ClassScores], patients: Sequence[str]
) -> dict[str, Estimate | None]:
    figures = {
        f"{name}: {title}": measure(statistic, patients)
        for name, each in scores.items()
        for title, statistic in (
            ("pixel average precision", each.pixel_average_precision),
            ("pixel AUROC", each.pixel_auroc),
            ("lenient lesion area", each.lenient_area),
            ("strict FROC", each.froc),
            ("strict F1 of the lesions table", each.table_f1),
        )
    }

    def mean_precision(weights: Weights) -> float:
        return float(np.mean([each.pixel_average_precision(weights) for each in scores.values()]))

    return {"mean pixel average precision": measure(mean_precision, patients), **figures}
