"""Fits the logistic heads that weigh the lesions against the whole-image network's opinion.

The lesions' evidence is fitted on all graded images, and taken out of fold. That network has seen
all but the validation folds, so only there is their mix calibrated. Small pictures show no
microaneurysms, so they get heads of their own.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from screening.datasets.labels import LabelledImage
from screening.findings.features import EXUDATE, SMALLNESS
from screening.findings.referral import head_logit
from screening.models.settings import Head, HeadName

Truth = Callable[[LabelledImage], bool | None]
Heads = dict[HeadName, Head]

EVIDENCE = ("top_1", "top_3", "top_10", "top_30", "peaks_over_2", "area_over_1")
"""Of each class's map. More features ranked no better on a screening programme's images."""
EVIDENCE_C = 0.01
"""They are much alike, so their weights are held small."""
SPLITS = 5
LEAST_CASES = 5
"""Of each kind, for a head to be fitted, or a camera to count in it."""
HIGH_RISK_PEAK = "high_risk.top_1"


@dataclass(frozen=True)
class HeadExample:
    image: LabelledImage
    features: dict[str, float]
    clearable: bool = True
    """Whether the picture is good enough to clear an eye."""

    @property
    def small(self) -> bool:
        return self.features.get(SMALLNESS, 0) > 0.5


@dataclass(frozen=True)
class Target:
    truth: Truth
    opinions: Mapping[str, float]
    """The network's outputs that bear on it, each with its weight."""
    lesion_shares: tuple[float, float]
    """Of the mix, at full size and for small pictures. They were chosen on the validation folds."""
    prevalence: float
    """In the archive for which the head gives a probability."""


def _graded(truth: Truth) -> Truth:
    return lambda image: truth(image) if image.plainly_graded else None


TARGETS: dict[HeadName, Target] = {
    "retinopathy": Target(
        _graded(lambda i: i.diseased), {"grade_1": 2, "checked_1": 1}, (0.65, 0.4), 0.35
    ),
    "referral": Target(
        _graded(lambda i: i.referable), {"grade_2": 2, "checked_2": 1}, (0.65, 0.4), 0.25
    ),
    "severe": Target(
        _graded(lambda i: (i.grade or 0) >= 3), {"grade_3": 3, "checked_3": 1}, (0.3, 0.3), 0.08
    ),
    # A proliferative eye may have few small lesions, so they get no say.
    "proliferative": Target(_graded(lambda i: i.grade == 4), {HIGH_RISK_PEAK: 1}, (0, 0), 0.04),
    "edema": Target(
        lambda i: i.edema if i.maculopathy is None else i.maculopathy,
        {"edema": 1},
        (0.7, 0.7),
        0.08,
    ),
    "other": Target(lambda i: i.serious, {"other": 1}, (0, 0), 0.05),
}


def fit_heads(
    cases: Sequence[HeadExample], classes: Sequence[str], validation_folds: Sequence[int]
) -> tuple[Heads, list[Heads]]:
    """The heads, and for each split the same heads with evidence that never saw that split.

    `classes` are those whose maps were learned from masks.
    """
    present = cases[0].features
    everywhere = [f"{name}.{key}" for name in classes for key in EVIDENCE]
    at_macula = [name for name in present if name.startswith(EXUDATE) and "_within_" in name]
    fitted: list[Heads] = [{} for _ in range(1 + SPLITS)]
    for name, target in TARGETS.items():
        lesions = [n for n in (at_macula if name == "edema" else everywhere) if n in present]
        known = [case for case in cases if target.truth(case.image) is not None]
        groups = [[case for case in known if case.small == small] for small in (False, True)]
        apart = any(target.lesion_shares) and all(
            _can_fit(g, target, validation_folds) for g in groups
        )
        if not _can_fit(known, target, validation_folds):
            continue
        if name == "other" and "other" not in present:
            continue
        versions = [
            _stack(group, lesions, target, share, validation_folds)
            for group, share in zip(
                groups if apart else [known], target.lesion_shares, strict=False
            )
        ]
        for heads, (head, *small) in zip(fitted, zip(*versions, strict=True), strict=True):
            heads[name] = head.model_copy(update={"when_small": next(iter(small), None)})
    return fitted[0], fitted[1:]


def _can_fit(cases: Sequence[HeadExample], target: Target, folds: Sequence[int]) -> bool:
    kinds = Counter(target.truth(case.image) for case in cases if case.image.fold in folds)
    return min(kinds[True], kinds[False]) >= (1 if target is TARGETS["referral"] else LEAST_CASES)


def _stack(
    cases: Sequence[HeadExample],
    lesions: Sequence[str],
    target: Target,
    share: float,
    folds: Sequence[int],
) -> list[Head]:
    """The head, then one for each split."""
    opinions = {name: w for name, w in target.opinions.items() if name in cases[0].features}
    share = share if opinions else 1.0
    opinions = {name: (1 - share) * w / sum(opinions.values()) for name, w in opinions.items()}

    def mixed(without: int | None) -> Head:
        kept = [case for case in cases if case.image.fold % SPLITS != without]
        own = _scaled(_logistic(kept, lesions if share else [], target.truth, EVIDENCE_C), share, 0)
        return Head(weights=own.weights | opinions, bias=own.bias)

    heads = [mixed(without) for without in (None, *range(SPLITS))]
    logits = [
        HeadExample(
            case.image, {"mix": head_logit(heads[1 + case.image.fold % SPLITS], case.features)}
        )
        for case in cases
        if case.image.fold in folds
    ]
    top = _logistic(logits, ["mix"], target.truth, 10.0)
    prior = float(np.log(target.prevalence / (1 - target.prevalence)))
    return [_scaled(head, top.weights.get("mix", 0), top.bias + prior) for head in heads]


def _scaled(head: Head, slope: float, bias: float) -> Head:
    weights = {name: slope * weight for name, weight in head.weights.items()}
    return Head(weights=weights, bias=slope * head.bias + bias)


def _logistic(cases: Sequence[HeadExample], names: Sequence[str], truth: Truth, c: float) -> Head:
    """For even odds. It is fitted on standardized features, and given for the raw ones."""
    labels = [bool(truth(case.image)) for case in cases]
    if not names or len(set(labels)) < 2:
        return Head(weights={}, bias=0)
    values = np.array([[case.features[name] for name in names] for case in cases])
    mean, spread = values.mean(axis=0), values.std(axis=0) + 1e-6
    fitted = LogisticRegression(C=c, max_iter=1000)
    fitted.fit((values - mean) / spread, labels, _balanced(cases, labels))
    weights = fitted.coef_[0] / spread
    bias = float(fitted.intercept_[0] - weights @ mean)
    return Head(weights=dict(zip(names, weights.tolist(), strict=True)), bias=bias)


def _balanced(cases: Sequence[HeadExample], labels: Sequence[bool]) -> NDArray[np.float64]:
    """Each camera's two kinds weigh alike, so that nothing is gained by telling cameras apart."""
    kinds = [(case.image.camera, label) for case, label in zip(cases, labels, strict=True)]
    counts = Counter(kinds)
    rarer = np.array([min(counts[camera, True], counts[camera, False]) for camera, _ in kinds])
    weights = np.sqrt(rarer + 0.01) / [counts[kind] for kind in kinds]
    return np.asarray(weights / weights.mean())
