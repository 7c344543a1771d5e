import hashlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from screening import screen_image
from screening.columns import image_schema, lesion_schema
from screening.demo import paint_lesion
from screening.errors import UsageError
from screening.inference.pipeline import Pipeline
from screening.models.model import load_model
from tests.pictures import diseased, encode, healthy, placed

SPOTS = {
    "hemorrhage": ([(1095, 590), (480, 890), (725, 960)], 10),
    "hard_exudate": ([(880, 600), (620, 620), (900, 790)], 6),
}


@pytest.fixture(scope="module")
def pipeline():
    return Pipeline(load_model())


@pytest.mark.parametrize(
    "placing",
    [
        {"scale": 0.7, "left": 611, "bottom": 37},
        {"scale": 1.0, "top": 903, "right": 15},
        {"scale": 2.3, "left": 1001, "top": 3, "right": 40},
    ],
)
def test_painted_spots_are_found_at_their_places(placing, tmp_path):
    pixels = healthy().copy()
    for kind, (points, radius) in SPOTS.items():
        for x, y in points:
            paint_lesion(pixels, kind, x, y, radius)
    pixels, moved = placed(pixels, **placing)
    (tmp_path / "eye.jpg").write_bytes(encode(pixels))
    findings = screen_image(tmp_path / "eye.jpg")

    assert (findings.summary["height"], findings.summary["width"]) == pixels.shape[:2]
    for kind, (points, radius) in SPOTS.items():
        rows = [row for row in findings.lesions.to_pylist() if row["lesion_class"] == kind]
        probabilities = findings.probability_map(kind)
        assert (probabilities.shape, probabilities.dtype) == (pixels.shape[:2], np.float32)
        for x, y in moved(points):
            row = min(rows, key=lambda row: np.hypot(row["x"] - x, row["y"] - y))
            assert (row["x"], row["y"]) == pytest.approx((x, y), abs=2 * placing["scale"])
            assert row["x_min"] < x < row["x_max"] and row["y_min"] < y < row["y_max"]
            assert 0.5 < row["area"] / (np.pi * (radius * placing["scale"]) ** 2) < 2.5
            assert probabilities[round(y), round(x)] > 0.5


def test_the_row_agrees_with_its_lesions(tmp_path):
    data = encode(diseased())
    (tmp_path / "eye.jpg").write_bytes(data)
    findings, classes = screen_image(tmp_path / "eye.jpg"), load_model().classes
    row, lesions = findings.summary, findings.lesions.to_pylist()
    assert list(row) == image_schema(classes).names
    assert findings.lesions.schema == lesion_schema(classes)
    assert (row["action"], row["sha256"]) == ("refer", hashlib.sha256(data).hexdigest())
    assert {lesion["path"] for lesion in lesions} == {row["path"]} == {str(tmp_path / "eye.jpg")}
    for name in classes:
        own = [lesion for lesion in lesions if lesion["lesion_class"] == name]
        assert row[f"{name}_count"] == len(own) == len(findings.outlines(name))
        share = sum(lesion["area"] for lesion in own) / (np.pi * 690**2)
        assert row[f"{name}_area"] == pytest.approx(share, rel=0.05)
        if own:
            assert row[f"{name}_score"] == pytest.approx(max(lesion["score"] for lesion in own))


def test_the_healthy_retina_is_cleared():
    row = screen_image(healthy()).summary
    assert (row["action"], row["referable"]) == ("clear", False)


def test_mistakes_name_their_fix(tmp_path):
    with pytest.raises(UsageError, match="No such file"):
        screen_image(tmp_path / "gone.jpg")
    with pytest.raises(UsageError, match="It has: microaneurysm"):
        screen_image(healthy()).probability_map("drusen")
    with pytest.raises(UsageError, match="not judged"):
        screen_image(healthy() * 0).probability_map("hemorrhage")


def test_a_result_does_not_depend_on_what_was_screened_before(pipeline):
    first, _, again = (pipeline.screen(encode(p)) for p in (diseased(), healthy(), diseased()))
    assert (first.summary, first.lesions) == (again.summary, again.lesions)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.binary()
    | st.builds(
        lambda tiles, rows, columns: encode(tiles.repeat(rows, 0).repeat(columns, 1), ".png"),
        arrays(np.uint8, st.tuples(st.integers(1, 6), st.integers(1, 6), st.just(3))),
        *[st.sampled_from([1, 2, 9, 130, 400])] * 2,
    )
)
def test_any_bytes_give_a_row_that_judges_nothing(pipeline, data):
    findings = pipeline.screen(data)
    row = findings.summary
    assert (row["status"], row["action"]) in {("error", "unjudged"), ("ungradable", "recapture")}
    assert row["reason"] and row["detail"] and len(findings.lesions) == 0
    assert row["referable"] is row["grade"] is row["hemorrhage_count"] is row["dr_score"] is None
