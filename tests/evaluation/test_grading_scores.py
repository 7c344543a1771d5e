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
    figures = {name: f.value for name, f in Gradings.of(images, rows).figures([]).items() if f}
    expected = {
        "share gradable": 4 / 6,
        "sensitivity": 2 / 3,
        "specificity": 1 / 3,
        "referral AUROC": (1 + 2 + 2.5) / 9,
        "sensitivity, gradable only": 1 / 2,
        "specificity, gradable only": 1 / 2,
        "referral AUROC, gradable only": 3 / 4,
        "grades 3 and 4 not cleared": 1,
    }
    assert {name: figures[name] for name in expected} == pytest.approx(expected)


def test_a_patient_is_as_their_worse_eye_and_other_diseases_are_counted_apart():
    eyes = [
        ("1", 2, set(), "clear"),
        ("1", 0, set(), "refer"),
        ("2", 0, set(), "clear"),
        ("2", 0, set(), "clear"),
        ("3", None, {"detachment"}, "refer"),
        ("4", 0, {"drusen"}, "refer"),
    ]
    images = [LabelledImage(Path(), p, "", grade=g, findings=frozenset(f)) for p, g, f, _ in eyes]
    rows = [
        {"status": "ok", "action": action, "referral_score": 0.5, "referable": action == "refer"}
        for *_, action in eyes
    ]
    gradings = Gradings.of(images, rows)
    for each, expected in ((gradings, [0, 2 / 3, 1, 1]), (gradings.by_patient(), [1, 1, 1, 1])):
        figures = each.figures([])
        names = ["sensitivity", "specificity", "other serious disease not cleared"]
        names += ["drusen without retinopathy called referable"]
        assert [figures[name].value for name in names] == pytest.approx(expected)
