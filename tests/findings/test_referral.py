import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from screening.findings.referral import decide
from screening.models.settings import Decision, Head

NAMES = ("retinopathy", "referral", "severe", "proliferative", "edema", "other")


def judged(threshold=0.2, exudates=False, **logits):
    heads = {name: Head(weights={name: 1}, bias=0) for name in NAMES}
    return decide(
        Decision(heads=heads, threshold=threshold), dict.fromkeys(NAMES, -9) | logits, exudates
    )


@settings(derandomize=True)
@given(st.fixed_dictionaries({name: st.floats(-99, 99) for name in NAMES}), st.floats(0.01, 0.5))
def test_scores_grade_and_decision_never_contradict(logits, threshold):
    result = judged(threshold, **logits)
    assert 0 <= result.edema_score <= result.referral_score <= result.dr_score <= 1
    assert result.referable or result.grade < 2
    assert result.grade == judged(0.3, **logits).grade
    assert (result.action == "refer") == bool(result.priority) == bool(result.referral_reason)
    if abs(result.referral_score - threshold) > 1e-6:
        assert result.referable == (result.referral_score > threshold)


def test_each_grade_comes_from_its_head():
    assert judged().grade == 0
    assert [judged(**{name: 2}).grade for name in NAMES[:4]] == [1, 2, 3, 4]


def test_edema_alone_refers():
    assert judged(edema=2).referable


def test_a_referral_says_why_and_how_soon():
    def outcome(**options):
        result = judged(**options)
        return result.referral_reason, result.priority, result.referable

    assert outcome(other=2) == ("other_finding", "routine", False)
    assert outcome(edema=2, exudates=True) == ("maculopathy", "routine", True)
    assert outcome(edema=2) == ("retinopathy", "routine", True)
    assert outcome(severe=2, edema=2, exudates=True) == ("retinopathy", "urgent", True)


def test_a_small_picture_is_referred_sooner_and_keeps_its_grade():
    head = Head(weights={}, bias=-1.6)
    decision = Decision(heads={"referral": head}, threshold=0.2, small_margin=0.5)
    large, small = (decide(decision, {"smallness": each}) for each in (0, 1))
    assert (large.action, small.action) == ("clear", "refer")
    assert small.referral_score == pytest.approx(1 / (1 + math.exp(1.1)))
    assert small.grade == large.grade == 0
