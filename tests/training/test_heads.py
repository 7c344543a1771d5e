from pathlib import Path

import numpy as np

from screening.datasets.labels import LabelledImage
from screening.findings.referral import decide
from screening.models.settings import Decision
from screening.training.decision.heads import HeadExample, fit_heads
from screening.training.decision.lesion_rules import Candidates, fit_rule
from screening.training.decision.thresholds import pick_thresholds
from screening.training.recipe import DecisionRecipe


def cases(count, seed):
    random = np.random.default_rng(seed)
    for number in range(count):
        grade = int(random.choice(5, p=[0.65, 0.1, 0.17, 0.04, 0.04]))
        lesions, opinion = random.normal(3 * (grade >= 2), 1.5, 2)
        opinions = ("grade_1", "grade_2", "grade_3", "high_risk.top_1")
        noisy = {"spot.top_1": lesions} | dict.fromkeys(opinions, opinion)
        yield HeadExample(LabelledImage(Path(), str(number), "camera", grade=grade), noisy)


def test_the_heads_are_calibrated_and_reach_their_sensitivity_on_new_cases():
    recipe = DecisionRecipe(
        name="a", method="decision", data=["a"], parts=["a"], validation_folds=[0, 1, 2, 3, 4]
    )
    seen = list(cases(2000, 0))
    heads, by_split = fit_heads(seen, ["spot"], recipe.validation_folds)
    held_out = [case for case in seen if case.image.fold in recipe.validation_folds]
    decision = Decision(heads=heads, **pick_thresholds(held_out, by_split, recipe))
    assert "edema" not in decision.heads
    fresh = [(c.image.referable, decide(decision, c.features)) for c in cases(3000, 1)]
    assert np.mean([result.referable for sick, result in fresh if sick]) > 0.93
    assert np.mean([not result.referable for sick, result in fresh if not sick]) > 0.8
    doubtful = np.array([(s, r.referral_score) for s, r in fresh if 0.2 < r.referral_score < 0.8])
    # It is the highest of several heads, so it may err a little high, and never far low.
    assert -0.03 < doubtful[:, 1].mean() - doubtful[:, 0].mean() < 0.1


def test_the_cut_leaves_half_of_the_healthy_eyes_without_lesions():
    masked = [Candidates(np.float32([0.5] * 6 + [9] * 60), np.arange(66) >= 6)]
    healthy = [Candidates(np.float32([peak]), np.array([False])) for peak in (5, 6, 7)]
    rule = fit_rule(masked, healthy)
    assert rule.least_peak == 6
    assert rule.score(0.5) < 0.1 and rule.score(9) > 0.9
