"""Picks a decision's thresholds on the validation folds."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from screening.findings.referral import chances
from screening.models.settings import Decision
from screening.training.decision.heads import SPLITS, HeadExample, Heads
from screening.training.recipe import DecisionRecipe

RANGE = (1e-3, 0.5)
"""No threshold may pass over what is more likely than not."""


def pick_thresholds(
    cases: Sequence[HeadExample], by_split: Sequence[Heads], recipe: DecisionRecipe
) -> dict[str, float]:
    """As `Decision` names them. `cases` are those of the validation folds."""
    decisions = [Decision(heads=heads, threshold=0.5) for heads in by_split]
    found = [chances(decisions[case.image.fold % SPLITS], case.features) for case in cases]
    referral = np.array([max(each["referral"], each.get("edema", 0)) for each in found])
    severe, other = (
        np.array([each.get(name, 0) for each in found]) for name in ("severe", "other")
    )
    grade = np.array(
        [c.image.grade if c.image.plainly_graded else np.nan for c in cases], np.float64
    )
    sick = np.array([case.image.referable for case in cases])
    cameras = np.array([case.image.camera for case in cases])

    other_threshold = (
        _within_range(np.quantile(other[grade == 0], 1 - recipe.other_share))
        if other.any()
        else 0.5
    )
    # What is not cleared anyway counts against the specificity too.
    lost = (other >= other_threshold) | ~np.array([case.clearable for case in cases])
    well, ranking = np.isfinite(grade) & ~sick, np.where(lost, 1, referral)

    def reaching(specificity: float, among: NDArray[np.bool_]) -> float:
        """The lowest threshold that gives each camera that specificity."""
        each = (ranking[among & (cameras == camera)] for camera in set(cameras[among]))
        return float(max(np.quantile(scores, specificity) for scores in each))

    lowest = reaching(recipe.specificity, well)
    highest = np.quantile(ranking[sick], 1 - recipe.sensitivity)
    threshold = _within_range(max(lowest, (lowest + highest) / 2))
    routine = np.quantile(severe[grade <= 1], 1 - recipe.urgent_share)
    small, margin = well & np.array([case.small for case in cases]), 0.0
    if recipe.small_specificity and small.any() and by_split[0]["referral"].when_small:
        margin = logit(threshold) - logit(_within_range(reaching(recipe.small_specificity, small)))
    return {
        "threshold": threshold,
        "other_threshold": other_threshold,
        "urgent_threshold": _within_range(routine) if "severe" in by_split[0] else 0.5,
        "small_margin": max(float(margin), 0),
    }


def _within_range(threshold: float) -> float:
    return float(np.clip(threshold, *RANGE))
