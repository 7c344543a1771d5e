import re
from pathlib import Path

import pytest

from screening import query_results
from tests.query.made_up import JUNE, MAY, image, store_run

LEFT, RIGHT = ("clear", "left"), ("clear", "right")
VISITS = {
    "both eyes": ([LEFT, RIGHT], "clear", None),
    "one referred": ([LEFT, RIGHT, ("refer", "left")], "refer", None),
    "referred, eye unknown": ([("refer", None), ("unjudged", "left")], "refer", None),
    "retaken": ([LEFT, RIGHT, ("recapture", "left")], "clear", None),
    "one eye twice": ([LEFT, LEFT], "incomplete", "right_eye_not_cleared"),
    "not retaken": ([("recapture", "left"), RIGHT], "incomplete", "left_eye_not_cleared"),
    "eyes unknown": ([("clear", None)] * 2, "incomplete", "neither_eye_cleared"),
    "one unread": ([LEFT, RIGHT, ("unjudged", None)], "incomplete", "unjudged_image"),
}


def patients(output, columns):
    table = query_results(output, f"SELECT {columns} FROM patients ORDER BY ALL")
    return [tuple(row.values()) for row in table.to_pylist()]


@pytest.mark.parametrize("day", [MAY, None])
def test_a_visit_is_clear_only_when_both_eyes_are(tmp_path, day):
    rows = [
        image(action, patient, eye, day)
        for patient, (images, _, _) in VISITS.items()
        for action, eye in images
    ]
    assert patients(store_run(tmp_path, rows), "patient_id, action, reason") == sorted(
        (patient, action, reason) for patient, (_, action, reason) in VISITS.items()
    )


def test_no_other_days_image_clears_a_visit(tmp_path):
    days = [("left", MAY), ("right", JUNE), ("right", None), ("left", None)]
    store_run(tmp_path, [image("clear", "1", eye, day) for eye, day in days])
    assert patients(tmp_path, "taken_on, action") == [
        (MAY, "incomplete"),
        (JUNE, "incomplete"),
        (None, "clear"),
    ]


def test_images_of_no_known_patient_stay_apart_and_visible(tmp_path):
    rows = [image(action, None, eye, MAY) for action, eye in (LEFT, RIGHT, ("refer", None))]
    assert patients(store_run(tmp_path, rows), "path, action, reason") == [
        ("/gone/1-0.jpg", "incomplete", "no_patient_id"),
        ("/gone/1-1.jpg", "incomplete", "no_patient_id"),
        ("/gone/1-2.jpg", "refer", None),
    ]


def test_a_visit_has_its_worse_eyes_grade(tmp_path):
    rows = [image("clear", "1", "left", grade=1), image("refer", "1", "right", grade=4)]
    assert patients(store_run(tmp_path, rows), "grade, left_grade, right_grade") == [(4, 1, 4)]


def test_the_docs_describe_every_column(tmp_path):
    page = (Path(__file__).parents[2] / "docs/queries.md").read_text()
    section = page.partition("### `patients`")[2].partition("\n## ")[0]
    cells = " ".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE))
    columns = query_results(store_run(tmp_path, []), "FROM patients").column_names
    assert re.findall(r"\w+", cells) == columns


FIELDS = {
    "one field each": ("Lm Rm", "clear"),
    "two fields each": ("Lm Ld Rm Rd", "clear"),
    "a field retaken": ("Lm Ld! Ld Rm Rd", "clear"),
    "unknown field retaken": ("Lm L?! Rm", "clear"),
    "a programme's own names": ("L1 L2 R1 R2! R2", "clear"),
    "no anatomy": ("L? L?! R? R?", "clear"),
    "the disc failed": ("Lm Ld! Rm", "field_not_retaken"),
    "fewer than its fellow": ("Lm L?! Rm Rd", "field_not_retaken"),
    "of neither eye": ("Lm ??! Rm Rd", "field_not_retaken"),
    "own name not retaken": ("L1 L2 R1 R2!", "field_not_retaken"),
    "the macula failed": ("Lm! Ld Rm Rd", "macula_not_cleared"),
    "never photographed": ("Ld Rm", "macula_not_cleared"),
}
"""Each picture is its eye and field, with a mark if it is ungradable."""


def test_an_eye_is_cleared_on_its_macula_and_a_retake_is_of_the_same_field(tmp_path):
    words = {"L": "left", "R": "right", "m": "macula", "d": "disc", "?": None}
    rows = [
        image(
            "recapture" if failed else "clear", patient, words[eye], field=words.get(field, field)
        )
        for patient, (pictures, _) in FIELDS.items()
        for eye, field, *failed in pictures.split()
    ]
    found = patients(store_run(tmp_path, rows), "patient_id, coalesce(reason, action)")
    assert dict(found) == {patient: outcome for patient, (_, outcome) in FIELDS.items()}
