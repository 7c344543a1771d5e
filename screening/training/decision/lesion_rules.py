"""Fits, for each class, how high a component must peak to be reported, and its probability."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from screening.evaluation.examine import Examined
from screening.evaluation.matching import STRICT_REACH, TrueLesions, cells_to_scale
from screening.findings.components import find_components
from screening.models.settings import LesionRule

HEALTHY_TO_DISEASED = 4
"""Lesion scores are probabilities for an archive in which one eye in five has retinopathy."""
LEAST_ODDS = 1 / 2
"""F1 is highest where the probability is half of it, which here is about one in three."""
LEAST_CANDIDATES = 5
"""With fewer true or false ones there is nothing to fit, and the map's own scores stand."""


@dataclass(frozen=True)
class Candidates:
    """The components of one class on one image."""

    peaks: NDArray[np.float32]
    real: NDArray[np.bool_]


def find_candidates(examined: Examined, name: str, classes: Sequence[str]) -> Candidates:
    """On an image that has masks, or on a healthy eye."""
    assert examined.prediction is not None and examined.prepared.frame is not None
    logits, doubts = (
        examined.prediction.logits[classes.index(name), None],
        examined.prediction.doubts_of([name]),
    )
    found = find_components(logits, 0, 0.0, doubts=doubts)
    real = np.zeros(len(found.ids), bool)
    if name in (examined.image.masks or {}):
        frame, geometry = examined.prepared.frame, examined.prepared.frame.geometry
        mask = examined.image.mask(name, geometry.photograph_width, geometry.photograph_height)
        truth = TrueLesions.in_mask(mask, frame)
        distances, _ = truth.pixels.query(cells_to_scale(found.centers, frame))
        real = distances <= STRICT_REACH
    return Candidates(found.peaks[:, 0], real)


def fit_rule(masked: Sequence[Candidates], healthy: Sequence[Candidates]) -> LesionRule:
    even, screened = (_calibrate(masked, healthy, ratio) for ratio in (1, HEALTHY_TO_DISEASED))
    if even is None or screened is None:
        return LesionRule()
    # A grader looks at diseased eyes at least as often as at healthy ones, so the cut weighs them
    # alike. And half of the healthy eyes are to have no lesion of the class at all.
    worthwhile = (float(np.log(LEAST_ODDS)) - even.bias) / even.slope
    typical = float(np.median([each.peaks.max(initial=0) for each in healthy] or [0]))
    return screened.model_copy(update={"least_peak": max(worthwhile, typical)})


def _calibrate(
    masked: Sequence[Candidates], healthy: Sequence[Candidates], ratio: float
) -> LesionRule | None:
    """Probabilities for an archive with `ratio` healthy eyes to each diseased one."""
    weighted = [(each, 1.0) for each in masked]
    weighted += [(each, ratio * len(masked) / len(healthy)) for each in healthy]
    real = np.array([hit for each, _ in weighted for hit in each.real], bool)
    if min(real.sum(), (~real).sum()) < LEAST_CANDIDATES:
        return None
    peaks, weights = np.array([(peak, w) for each, w in weighted for peak in each.peaks]).T
    fitted = LogisticRegression().fit(peaks[:, None], real, weights)
    slope, bias = float(fitted.coef_[0, 0]), float(fitted.intercept_[0])
    return LesionRule(slope=slope, bias=bias) if slope > 0 else None
