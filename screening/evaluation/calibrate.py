"""Sets a model's referral threshold from a site's own graded sample."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import beta, binom

from screening.datasets.labels import Dataset
from screening.errors import UsageError
from screening.evaluation.estimate import Estimate, measure_share
from screening.evaluation.evaluate import Track
from screening.evaluation.examine import examine
from screening.evaluation.grading_scores import Gradings
from screening.models.model import Model

HIGHEST_THRESHOLD = 0.5
"""No sample can justify clearing an eye that is more likely referable than not."""
LEAST_OTHERS = 10
"""Images that are not referable. With fewer, the threshold's cost cannot be told."""


@dataclass(frozen=True)
class Calibration:
    model: Model
    threshold: float
    patients: int
    """Those with a referable image that could be judged."""
    missed: int
    least_sensitivity: float
    """What the sample vouches for, at the confidence that was asked for."""
    specificity: Estimate
    """Over the images that could be judged."""


def calibrate(
    dataset: Dataset,
    model: Model,
    sensitivity: float,
    confidence: float = 0.95,
    track: Track = lambda each, _: each,
) -> Calibration:
    """The highest threshold whose sensitivity is at least the wanted one, with that confidence."""
    decision = model.settings.decision
    if decision is None:
        raise UsageError(f"The model {model.name} makes no referral decision to calibrate.")
    for name, value in (("sensitivity", sensitivity), ("confidence", confidence)):
        if not 0.5 <= value < 1:
            raise UsageError(
                f"The {name} must be from 0.5 to under 1, such as 0.95; not {value:g}."
            )
    images = [image for image in dataset.training if image.plainly_graded]
    _check_size(len({i.patient for i in images if i.referable}), sensitivity, confidence, "")

    rows = track(examine(images, model, lambda examined: examined.findings.summary), len(images))
    gradings = Gradings.of(images, list(rows))
    scores = gradings["referral_score"]
    # A patient's images are not independent, so each counts once, by their lowest score.
    lowest: dict[str, float] = {}
    for image, score in zip(images, scores, strict=True):
        if image.referable and np.isfinite(score):
            lowest[image.patient] = min(score, lowest.get(image.patient, 1.0))
    _check_size(len(lowest), sensitivity, confidence, " that could be judged")
    others = gradings.gradable & (gradings.referable == 0)
    if others.sum() < LEAST_OTHERS:
        raise UsageError(
            f"The sample is too small: {others.sum()} images that are not referable could be "
            f"judged, and it takes {LEAST_OTHERS} to tell what a threshold costs."
        )

    threshold = safe_threshold(list(lowest.values()), sensitivity, confidence)
    missed = sum(score < threshold for score in lowest.values())
    unusual = gradings["other_score"] >= decision.other_threshold
    cleared = np.where(others, (scores < threshold) & ~unusual, np.nan)
    specificity = measure_share(cleared, [i.patient for i in images])
    assert specificity is not None
    note = f"{sensitivity:.1%} sensitivity, {confidence:.0%} confidence, {len(lowest)} patients"
    calibrated = model.replace(
        name=f"{model.name.removesuffix('-calibrated')}-calibrated",
        decision=decision.model_copy(update={"threshold": threshold}),
        notes={**model.settings.notes, "calibration": note},
    )
    least = float(beta.ppf(1 - confidence, len(lowest) - missed, missed + 1))
    return Calibration(calibrated, threshold, len(lowest), int(missed), least, specificity)


def safe_threshold(scores: Sequence[float], sensitivity: float, confidence: float) -> float:
    """From referable patients' scores: allow as many misses as a worse sensitivity would exceed."""
    chances = binom.cdf(np.arange(len(scores)), len(scores), 1 - sensitivity)
    allowed = int(np.count_nonzero(chances <= 1 - confidence)) - 1
    return float(min(sorted(scores)[max(allowed, 0)], HIGHEST_THRESHOLD))


def _check_size(patients: int, sensitivity: float, confidence: float, which: str) -> None:
    needed = math.ceil(math.log(1 - confidence) / math.log(sensitivity))
    if patients < needed:
        raise UsageError(
            f"The sample is too small: it has {patients} patients with a referable image{which}, "
            f"and it takes {needed} to be {confidence:.0%} sure of a sensitivity of "
            f"{sensitivity:.1%}. Grade more images."
        )
