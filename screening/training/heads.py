"""Fits the logistic heads that weigh the lesions against the grader's opinion.

The lesions' evidence is fitted on all graded images, and taken out of fold. The grader has seen
all but the validation folds, so only there is their mix calibrated and the threshold picked.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from screening.datasets.labels import LabelledImage
from screening.findings.decision import decide, head_logit
from screening.network.settings import Decision, Head, HeadName
from screening.training.recipe import DecisionRecipe

EVIDENCE_C = 0.1
"""The lesion features are many and alike, so their weights are held small."""
LESION_SHARE = 0.4
"""Of the mix with the grader. A fit gives lesions less, but on a third camera they rank better."""
SPLITS = 5
HIGH_RISK_PEAK = "high_risk.top_1"

TARGETS: dict[HeadName, tuple[str, Callable[[LabelledImage], bool | None]]] = {
    "retinopathy": ("grade_1", lambda image: image.diseased),
    "referral": ("grade_2", lambda image: image.referable),
    "severe": ("grade_3", lambda image: (image.grade or 0) >= 3),
    "proliferative": (HIGH_RISK_PEAK, lambda image: image.grade == 4),
    "edema": ("edema", lambda image: image.edema),
}
"""For each head: the grader's opinion of it, and the truth."""


@dataclass(frozen=True)
class Case:
    image: LabelledImage
    features: dict[str, float]


def fit_heads(
    cases: Sequence[Case], classes: Sequence[str], recipe: DecisionRecipe
) -> tuple[Decision, list[tuple[Case, float]]]:
    """The decision, and the validation cases with their `referral_score`s.

    `classes` are those whose maps were learned from masks.
    """
    names = [name for name in cases[0].features if name.partition(".")[0] in classes]
    held_out = [case for case in cases if case.image.fold in recipe.validation_folds]
    heads: dict[HeadName, Head] = {}
    unbiased: list[dict[HeadName, Head]] = [{} for _ in range(SPLITS)]
    for name, (opinion, truth) in TARGETS.items():
        known = [case for case in cases if truth(case.image) is not None]
        weighed = [case for case in held_out if truth(case.image) is not None]
        if len({truth(case.image) for case in weighed}) < 2:
            continue
        opinions = [opinion] if opinion in cases[0].features else []
        # A proliferative eye may have few small lesions, so they get no say in that head.
        lesions = [] if name == "proliferative" and opinions else names
        heads[name], by_split = _stack(known, weighed, lesions, opinions, truth)
        for split, head in zip(unbiased, by_split, strict=True):
            split[name] = head

    decisions = [Decision(heads=split, threshold=0.5) for split in unbiased]
    scored = [
        (case, decide(decisions[case.image.fold % SPLITS], case.features).referral_score)
        for case in held_out
    ]
    return Decision(heads=heads, threshold=_threshold(scored, recipe)), scored


def _threshold(scored: Sequence[tuple[Case, float]], recipe: DecisionRecipe) -> float:
    """Midway between the two that just meet each target. If they conflict, sensitivity wins."""

    def quantile(referable: bool, share: float) -> float:
        cases, scores = zip(*(x for x in scored if x[0].image.referable == referable), strict=True)
        weights = _camera_weights(cases)
        return float(np.quantile(scores, share, weights=weights, method="inverted_cdf"))

    highest, lowest = quantile(True, 1 - recipe.sensitivity), quantile(False, recipe.specificity)
    return float(np.clip(min(highest, (highest + lowest) / 2), 1e-3, 0.5))


def _stack(
    cases: Sequence[Case],
    weighed: Sequence[Case],
    lesions: Sequence[str],
    opinions: Sequence[str],
    truth: Callable[[LabelledImage], bool | None],
) -> tuple[Head, list[Head]]:
    """The head, and for each split the same head with evidence that never saw that split."""

    def evidence(without: int | None) -> Head:
        kept = [case for case in cases if case.image.fold % SPLITS != without]
        return _logistic(kept, lesions, truth, EVIDENCE_C)

    def mixed(lesion_head: Head) -> Head:
        share = LESION_SHARE if opinions else 1.0
        own = _scaled(lesion_head, share, 0)
        return Head(weights=own.weights | dict.fromkeys(opinions, 1 - share), bias=own.bias)

    by_split = [mixed(evidence(split)) for split in range(SPLITS)]
    logits = [
        Case(case.image, {"mix": head_logit(by_split[case.image.fold % SPLITS], case.features)})
        for case in weighed
    ]
    top = _logistic(logits, ["mix"], truth, 1.0)
    whole, *by_split = (
        _scaled(head, top.weights["mix"], top.bias) for head in (mixed(evidence(None)), *by_split)
    )
    return whole, by_split


def _scaled(head: Head, slope: float, bias: float) -> Head:
    weights = {name: slope * weight for name, weight in head.weights.items()}
    return Head(weights=weights, bias=slope * head.bias + bias)


def _logistic(
    cases: Sequence[Case],
    names: Sequence[str],
    truth: Callable[[LabelledImage], bool | None],
    c: float,
) -> Head:
    """Fitted on standardized features, and given for the raw ones."""
    labels = [truth(case.image) for case in cases]
    if not names or len(set(labels)) < 2:
        return Head(weights={}, bias=0)
    values = np.array([[case.features[name] for name in names] for case in cases])
    mean, spread = values.mean(axis=0), values.std(axis=0) + 1e-6
    fitted = LogisticRegression(C=c, max_iter=1000)
    fitted.fit((values - mean) / spread, labels, _camera_weights(cases))
    weights = fitted.coef_[0] / spread
    bias = float(fitted.intercept_[0] - weights @ mean)
    return Head(weights=dict(zip(names, weights.tolist(), strict=True)), bias=bias)


def _camera_weights(cases: Sequence[Case]) -> NDArray[np.float64]:
    """Each camera counts alike, however many images it has."""
    counts = Counter(case.image.camera for case in cases)
    return np.array([len(cases) / len(counts) / counts[case.image.camera] for case in cases])
