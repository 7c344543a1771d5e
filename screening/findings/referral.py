"""Scores, grade and referral from an image's features. They never contradict each other."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from screening.findings.features import SMALLNESS
from screening.models.prediction import sigmoid
from screening.models.settings import Decision, Head

LIKELY = 0.5


@dataclass(frozen=True)
class Judgement:
    """The decision's columns."""

    action: Literal["refer", "clear"]
    dr_score: float
    referral_score: float
    edema_score: float | None
    other_score: float | None
    referable: bool
    grade: int
    priority: Literal["urgent", "routine"] | None
    referral_reason: Literal["retinopathy", "maculopathy", "other_finding"] | None


def head_logit(head: Head, features: Mapping[str, float]) -> float:
    logit = head.bias + sum(weight * features[name] for name, weight in head.weights.items())
    if head.when_small is None:
        return logit
    return logit + features[SMALLNESS] * (head_logit(head.when_small, features) - logit)


def chances(decision: Decision, features: Mapping[str, float]) -> dict[str, float]:
    """By head. Each grade implies those below it, so it is at most as likely as they are."""
    found: dict[str, float] = {
        name: float(sigmoid(head_logit(head, features))) for name, head in decision.heads.items()
    }
    least = 0.0
    for name in ("proliferative", "severe", "referral", "retinopathy"):
        found[name] = least = max(found.get(name, 0.0), least)
    return found


def referral_score(
    decision: Decision, features: Mapping[str, float], chance: Mapping[str, float]
) -> float:
    """From the `chances`."""
    score = max(chance["referral"], chance.get("edema", 0))
    if decision.small_margin:
        odds = np.exp(decision.small_margin * features[SMALLNESS])
        score = float(score * odds / (1 - score + score * odds))
    return score


def decide(
    decision: Decision, features: Mapping[str, float], exudates_at_macula: bool = False
) -> Judgement:
    chance = chances(decision, features)
    edema, other = chance.get("edema"), chance.get("other")
    referral = referral_score(decision, features, chance)
    grade = sum(
        chance[name] >= LIKELY for name in ("retinopathy", "referral", "severe", "proliferative")
    )

    referable = _reaches(referral, decision.threshold)
    unusual = other is not None and _reaches(other, decision.other_threshold)
    urgent = _reaches(chance["severe"], decision.urgent_threshold)
    refer = referable or unusual
    reason: Literal["retinopathy", "maculopathy", "other_finding"] = "retinopathy"
    if unusual and (not referable or (other or 0) > max(referral, LIKELY)):
        reason = "other_finding"
    elif exudates_at_macula and grade < 3 and (edema or 0) >= decision.threshold:
        reason = "maculopathy"
    return Judgement(
        action="refer" if refer else "clear",
        dr_score=max(chance["retinopathy"], referral),
        referral_score=referral,
        edema_score=edema,
        other_score=other,
        referable=referable,
        grade=grade,
        priority=("urgent" if urgent else "routine") if refer else None,
        referral_reason=reason if refer else None,
    )


def weighed_features(decision: Decision) -> list[str]:
    """All that it takes to decide again."""
    heads = [each for head in decision.heads.values() for each in (head, head.when_small) if each]
    names = {name for head in heads for name in head.weights}
    return sorted(names | {SMALLNESS} if len(heads) > len(decision.heads) else names)


def _reaches(score: float, threshold: float) -> bool:
    """Compared as the table stores the score, so that a query on it gives the same answer."""
    return bool(np.float32(score) >= np.float32(threshold))
