from pathlib import Path

import pytest

from screening.datasets.labels import LabelledImage
from screening.evaluation.grading_scores import Gradings


def test_an_ungradable_image_counts_as_referred_at_the_top():
    cases = [(0, 0.1, 0), (0, 0.6, 2), (0, None, None), (2, 0.2, 0), (3, 0.9, 3), (4, None, None)]
    images = [LabelledImage(Path(), str(n), "", grade=case[0]) for n, case in enumerate(cases)]
    rows = [
        {"status": "ungradable", "action": "recapture"}
        if score is None
        else {
            "status": "ok",
            "action": "refer" if grade else "clear",
            "referral_score": score,
            "grade": grade,
        }
        for _, score, grade in cases
    ]
    figures = {name: f.value for name, f in Gradings(images, rows).figures([]).items() if f}
    expected = {
        "share gradable": 4 / 6,
        "sensitivity": 2 / 3,
        "specificity": 1 / 3,
        "referral ROC area": (1 + 2 + 2.5) / 9,
        "sensitivity, gradable only": 1 / 2,
        "specificity, gradable only": 1 / 2,
        "referral ROC area, gradable only": 3 / 4,
        "grades 3 and 4 not cleared": 1,
    }
    assert {name: figures[name] for name in expected} == pytest.approx(expected)
