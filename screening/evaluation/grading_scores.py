"""Scores a model's decisions against grades."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from screening.datasets.labels import LabelledImage
from screening.evaluation import pixels
from screening.evaluation.figure import Figure, Weights, measure, measure_share, share

Values = NDArray[np.float64]
"""One for each image. Not a number where it is unknown."""

UNJUDGED_RANK = 2.0
"""An image that was not judged goes to a person, so it ranks above every probability."""


class Gradings:
    """Graded images beside their rows."""

    def __init__(self, images: Sequence[LabelledImage], rows: Sequence[Mapping[str, Any]]) -> None:
        self.images, self.rows = images, rows
        self.grade = self.label("grade")
        self.referable = self.label("referable")
        self.gradable = np.array([row["status"] == "ok" for row in rows])
        self.not_cleared = np.array([row["action"] != "clear" for row in rows], np.float64)

    def label(self, name: str) -> Values:
        return np.array([getattr(image, name) for image in self.images], np.float64)

    def column(self, name: str) -> Values:
        return np.array([row.get(name) for row in self.rows], np.float64)

    def ranking(self, name: str) -> Values:
        return np.where(self.gradable, self.column(name), UNJUDGED_RANK)

    def figures(self, classes: Sequence[str]) -> dict[str, Figure | None]:
        referral, sick = self.column("referral_score"), self.referable == 1
        counts = {name: _only(self.grade == 0, self.column(f"{name}_count")) for name in classes}
        quality = np.where(self.gradable, self.column("quality_score"), -1)
        # Each is a function of the weights, or the outcomes of which it is the share.
        statistics: dict[str, partial[float] | Values] = {"share gradable": 1.0 * self.gradable}
        if np.isfinite(referral).any():
            for scope, counted in (("", True), (", gradable only", self.gradable)):
                ranking = _only(counted, self.ranking("referral_score"))
                statistics |= {
                    f"referral ROC area{scope}": partial(roc_area, self.referable, ranking),
                    f"sensitivity{scope}": _only(sick & counted, self.not_cleared),
                    f"specificity{scope}": _only(~sick & counted, 1 - self.not_cleared),
                }
            statistics |= {
                "grades 3 and 4 not cleared": _only(self.grade >= 3, self.not_cleared),
                "quadratic kappa": partial(quadratic_kappa, self.grade, self.column("grade")),
                "Brier score of referral_score": partial(share, (referral - self.referable) ** 2),
            }
        if np.isfinite(self.column("dr_score")).any():
            diseased, ranking = self.label("diseased"), self.ranking("dr_score")
            statistics |= {
                "dr_score ROC area": partial(roc_area, diseased, ranking),
                "dr_score accuracy": 1.0 * ((ranking >= 0.5) == diseased),
            }
        for title, column, truth in (
            ("edema_score ROC area", "edema_score", self.label("edema")),
            ("high_risk_score ROC area, grade 4", "high_risk_score", 1.0 * (self.grade == 4)),
        ):
            if np.isfinite(self.column(column)).any():
                statistics[title] = partial(roc_area, truth, self.ranking(column))
                statistics[f"{title}, gradable only"] = partial(
                    roc_area, truth, self.column(column)
                )
        if np.isfinite(self.column("quality_score")).any():
            statistics["quality_score ROC area"] = partial(
                roc_area, self.label("good_quality"), quality
            )
        if counts:
            lesions = np.sum(list(counts.values()), axis=0)
            statistics["median lesions on a healthy eye"] = partial(median, lesions)
        for name, count in counts.items():
            statistics[f"{name}: mean lesions on a healthy eye"] = partial(share, count)
        patients = [image.patient for image in self.images]
        return {
            title: measure(each, patients) if callable(each) else measure_share(each, patients)
            for title, each in statistics.items()
        }


def median(values: Values, weights: Weights) -> float:
    known = np.isfinite(values)
    repeated = values[known].repeat(weights[known].astype(int))
    return float(np.median(repeated)) if len(repeated) else np.nan


def roc_area(truth: Values, scores: Values, weights: Weights) -> float:
    """Like scikit-learn's, which is too slow to call for every resample."""
    known = np.isfinite(truth + scores)
    levels, rank = np.unique(scores[known], return_inverse=True)
    counts = np.zeros((2, len(levels)), np.int64)
    np.add.at(counts, (truth[known].astype(int), rank), weights[known].astype(int))
    return pixels.roc_area(counts)


def quadratic_kappa(truth: Values, grades: Values, weights: Weights) -> float:
    """One less the squared disagreement, as a share of what chance would give."""
    known = np.isfinite(truth + grades)
    truth, grades = _only(known, truth), _only(known, grades)
    chance = share(truth**2 + grades**2, weights) - 2 * share(truth, weights) * share(
        grades, weights
    )
    if not known.any() or np.nanmin(truth) == np.nanmax(truth):
        return np.nan
    return float(1 - np.divide(share((truth - grades) ** 2, weights), chance))


def _only(kept: NDArray[np.bool_] | bool, values: Any) -> Values:
    return np.where(kept, values, np.nan)
