"""Scores a model's decisions against grades."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from screening.datasets.labels import LabelledImage
from screening.datasets.other_findings import NAMED_IN_REPORTS
from screening.evaluation import pixels
from screening.evaluation.estimate import Estimate, Weights, measure, measure_share, share
from screening.reasons import Reason

Values = NDArray[np.float64]
"""One for each image. Not a number where it is unknown."""

UNJUDGED_RANK = 2.0
"""An image that was not judged goes to a person, so it ranks above every probability."""
LANDMARKS = ("disc", "fovea")
Statistics = dict[str, "partial[float] | Values"]
"""Each is a function of the weights, or the outcomes of which it is the share."""

ADDED_UP, LOWEST = ("_count",), ("gradable", "quality_score", "good_quality", "plainly_graded")
"""A patient has the highest of their images' values, but for these."""


@dataclass(frozen=True)
class Gradings:
    """Labels beside results, for each image or each patient."""

    values: Mapping[str, Values]
    """The rows' numbers by column, and what `of` adds."""
    patients: Sequence[str]

    @classmethod
    def of(cls, images: Sequence[LabelledImage], rows: Sequence[Mapping[str, Any]]) -> Self:
        each = [_values(image, row) for image, row in zip(images, rows, strict=True)]
        names = {name for values in each for name in values}
        columns = {name: np.array([v.get(name) for v in each], np.float64) for name in names}
        return cls(columns, [image.patient for image in images])

    def by_patient(self) -> Self:
        """A patient is referable, or not cleared, if any of their images is."""
        patients, owner = np.unique(self.patients, return_inverse=True)
        order = np.argsort(owner, kind="stable")
        starts = np.searchsorted(owner[order], np.arange(len(patients)))

        def joined(name: str) -> Values:
            join = np.add if name.endswith(ADDED_UP) else np.fmin if name in LOWEST else np.fmax
            return np.asarray(join.reduceat(self[name][order], starts))

        return type(self)({name: joined(name) for name in self.values}, patients.tolist())

    def __getitem__(self, name: str) -> Values:
        return self.values.get(name, np.full(len(self.patients), np.nan))

    @property
    def gradable(self) -> NDArray[np.bool_]:
        return np.asarray(self["gradable"] == 1)

    @property
    def referable(self) -> Values:
        """Unknown for an eye with another disease and no retinopathy."""
        return _only(
            (self["plainly_graded"] == 1) | (self["true_referable"] == 1), self["true_referable"]
        )

    def ranking(self, name: str) -> Values:
        return np.where(self.gradable, self[name], UNJUDGED_RANK)

    def figures(self, classes: Sequence[str]) -> dict[str, Estimate | None]:
        statistics: Statistics = {"share gradable": self["gradable"]}
        if self._has("referral_score"):
            statistics |= self._of_referral() | self._of_other_findings()
        statistics |= self._of_scores() | self._of_lesions(classes)
        for name in LANDMARKS:
            statistics[f"{name}: share found"] = self[f"{name} found"]
            statistics[f"{name}: mean error in pixels"] = partial(share, self[f"{name} error"])
        return {
            title: measure(each, self.patients)
            if callable(each)
            else measure_share(each, self.patients)
            for title, each in statistics.items()
        }

    def _has(self, name: str) -> bool:
        return bool(np.isfinite(self[name]).any())

    def _of_referral(self) -> Statistics:
        truth, grade, not_cleared = self.referable, self["true_grade"], self["not_cleared"]
        statistics: Statistics = {}
        for scope, counted in (("", True), (", gradable only", self.gradable)):
            ranking = _only(counted, self.ranking("referral_score"))
            statistics |= {
                f"referral AUROC{scope}": partial(auroc, truth, ranking),
                f"sensitivity{scope}": _only((truth == 1) & counted, not_cleared),
                f"specificity{scope}": _only((truth == 0) & counted, 1 - not_cleared),
            }
        return statistics | {
            "grades 3 and 4 not cleared": _only(grade >= 3, not_cleared),
            "grades 3 and 4 urgent": _only(grade >= 3, self["urgent"]),
            "grades 0 and 1 urgent": _only((grade <= 1) & np.isfinite(truth), self["urgent"]),
            "grades 2 and worse called not_fundus": _only(grade >= 2, self["not_fundus"]),
            "quadratic kappa": partial(
                quadratic_kappa, _only(np.isfinite(truth), grade), self["grade"]
            ),
            "Brier score of referral_score": partial(share, (self["referral_score"] - truth) ** 2),
        }

    def _of_other_findings(self) -> Statistics:
        normal = (self["true_grade"] == 0) & (self.referable == 0)
        drusen = (self["drusen"] == 1) & (self["true_grade"] == 0)
        return {
            "other serious disease not cleared": _only(self["named"] == 1, self["not_cleared"]),
            "normal eyes referred only for another finding": _only(
                normal & self._has("other_score"), (self["refer"] == 1) & (self["referable"] == 0)
            ),
            "drusen without retinopathy called referable": _only(drusen, self["referable"] == 1),
        }

    def _of_scores(self) -> Statistics:
        statistics: Statistics = {}
        known = np.isfinite(self.referable)
        if self._has("dr_score"):
            diseased, ranking = _only(known, self["diseased"]), self.ranking("dr_score")
            statistics["dr_score AUROC"] = partial(auroc, diseased, ranking)
            statistics["dr_score accuracy"] = _only(known, (ranking >= 0.5) == diseased)
        for title, column, truth in (
            ("edema_score AUROC", "edema_score", self["edema"]),
            ("other_score AUROC", "other_score", self["serious"]),
            (
                "high_risk_score AUROC, grade 4",
                "high_risk_score",
                _only(known, self["true_grade"] == 4),
            ),
        ):
            if self._has(column):
                statistics[title] = partial(auroc, truth, self.ranking(column))
                statistics[f"{title}, gradable only"] = partial(auroc, truth, self[column])
        if self._has("quality_score"):
            quality = np.where(self.gradable, self["quality_score"], -1)
            statistics["quality_score AUROC"] = partial(auroc, self["good_quality"], quality)
        return statistics

    def _of_lesions(self, classes: Sequence[str]) -> Statistics:
        healthy = (self["true_grade"] == 0) & (self["plainly_graded"] == 1)
        counts = {name: _only(healthy, self[f"{name}_count"]) for name in classes}
        if not counts:
            return {}
        lesions = np.sum(list(counts.values()), axis=0)
        return {
            "median lesions on a healthy eye": partial(percentile, 50, lesions),
            "90th percentile of lesions on a healthy eye": partial(percentile, 90, lesions),
            **{
                f"{name}: mean lesions on a healthy eye": partial(share, count)
                for name, count in counts.items()
            },
        }


def _values(image: LabelledImage, row: Mapping[str, Any]) -> dict[str, float | None]:
    values = {name: value for name, value in row.items() if isinstance(value, int | float)}
    labels = ("diseased", "edema", "serious", "good_quality", "plainly_graded")
    findings = image.findings or frozenset()
    for name in LANDMARKS:
        if (true := getattr(image, name)) and row.get("field"):
            # One that it does not place counts as lying at the photograph's center.
            values[f"{name} found"] = found = row.get(f"{name}_x") is not None
            center = (row["width"] / 2, row["height"] / 2)
            values[f"{name} error"] = math.dist(
                true, (row[f"{name}_x"], row[f"{name}_y"]) if found else center
            )
    return {
        **values,
        **{name: getattr(image, name) for name in labels},
        "true_grade": image.grade,
        "true_referable": image.referable,
        "named": bool(findings & NAMED_IN_REPORTS),
        "drusen": "drusen" in findings,
        "gradable": row["status"] == "ok",
        "not_cleared": row["action"] != "clear",
        "refer": row["action"] == "refer",
        "urgent": row.get("priority") == "urgent",
        "not_fundus": row.get("reason") == Reason.NOT_FUNDUS,
    }


def percentile(level: float, values: Values, weights: Weights) -> float:
    known = np.isfinite(values)
    repeated = values[known].repeat(weights[known].astype(int))
    return float(np.percentile(repeated, level)) if len(repeated) else np.nan


def auroc(truth: Values, scores: Values, weights: Weights) -> float:
    """Like scikit-learn's, which is too slow to call for every resample."""
    known = np.isfinite(truth + scores)
    levels, rank = np.unique(scores[known], return_inverse=True)
    counts = np.zeros((2, len(levels)), np.int64)
    np.add.at(counts, (truth[known].astype(int), rank), weights[known].astype(int))
    return pixels.auroc(counts)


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
