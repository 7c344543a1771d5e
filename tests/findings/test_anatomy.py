import numpy as np
import pytest

from screening import screen_image
from screening.findings.anatomy import Anatomy
from screening.findings.referral import decide
from screening.models.model import load_model
from tests.pictures import diseased, healthy

DISC, FOVEA = (235, 640), (710, 700)
"""Of scikit-image's retina, to within a quarter of the disc's width."""
SLACK = 50


@pytest.mark.parametrize("mirrored", [False, True])
def test_the_disc_and_the_fovea_are_found(mirrored):
    row = screen_image(healthy()[:, ::-1] if mirrored else healthy()).summary
    for name, (x, y) in (("disc", DISC), ("fovea", FOVEA)):
        found = row[f"{name}_x"], row[f"{name}_y"]
        assert found == pytest.approx((1410 - x if mirrored else x, y), abs=SLACK)
    assert (row["field"], row["action"]) == ("macula", "clear")


def test_a_row_holds_all_that_later_commands_need():
    findings = screen_image(diseased())
    row = findings.summary
    again = decide(load_model().settings.decision, row["features"])
    assert (again.referral_score, again.grade) == (row["referral_score"], row["grade"])
    assert row["geometry"]["width"] * row["geometry"]["step_x"] == pytest.approx(1411, rel=0.05)
    for lesion in findings.lesions.to_pylist():
        apart = np.hypot(lesion["x"] - row["fovea_x"], lesion["y"] - row["fovea_y"])
        assert lesion["fovea_distance"] == pytest.approx(apart / row["disc_diameter"], abs=0.02)
        low, high = np.min(lesion["outline"], axis=0), np.max(lesion["outline"], axis=0)
        box = [lesion[key] for key in ("x_min", "y_min", "x_max", "y_max")]
        assert [*low, *high] == pytest.approx(box, abs=3)


@pytest.mark.parametrize("side", [-1, 1])
def test_nasal_is_toward_the_disc(side):
    anatomy = Anatomy(np.array([250.0 * side, 0]), 100, np.zeros(2))
    points = np.array([[20, 0], [60 * side, 10], [-150 * side, 0], [10, -90], [0, 150], [0, 210]])
    assert anatomy.sectors(points) == [
        *("central", "inner_nasal", "outer_temporal"),
        *("inner_superior", "outer_inferior", "outside"),
    ]
