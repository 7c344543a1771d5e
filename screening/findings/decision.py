"""Scores, grade and referral from an image's features. They never contradict each other."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from screening.network.prediction import sigmoid
from screening.network.settings import Decision, Head


@dataclass(frozen=True)
class Judgement:
    """The decision's columns."""

    dr_score: float
    referral_score: float
    edema_score: float | None
    referable: bool
    grade: int


def head_logit(head: Head, features: Mapping[str, float]) -> float:
    return head.bias + sum(weight * features[name] for name, weight in head.weights.items())


def decide(decision: Decision, features: Mapping[str, float]) -> Judgement:
    odds = {name: float(sigmoid(head_logit(h, features))) for name, h in decision.heads.items()}
    # Each condition implies those after it, so it is at most as likely as they are.
    proliferative = odds.get("proliferative", 0.0)
    severe = max(odds.get("severe", 0.0), proliferative)
    referral = max(odds["referral"], odds.get("edema", 0.0), severe)
    retinopathy = max(odds.get("retinopathy", 0.0), referral)

    # Compared as the table stores the score, so that a query on it gives the same answer.
    referable = bool(np.float32(referral) >= np.float32(decision.threshold))
    if not referable:
        grade = int(retinopathy >= 0.5)
    elif proliferative >= 0.5:
        grade = 4
    else:
        grade = 3 if severe >= 0.5 else 2
    return Judgement(retinopathy, referral, odds.get("edema"), referable, grade)
