"""A made-up finding, a pale blue spot, taught from each kind of example."""

import cv2
import numpy as np
import pytest

from screening import UsageError, screen_image
from screening.models.model import Model, load_model
from screening.models.settings import ModelSettings
from screening.training.examples.marks import outline
from screening.training.inputs import read_inputs
from screening.training.recipe import check_recipe
from tests.archives import rows_of, screening
from tests.pictures import diseased, encode
from tests.training.in_process import trained

RADIUS = 11
QUICK = "schedule={rounds=2, steps_per_round=30, batch=4}"


def spotted(seed):
    pixels, random = diseased(seed, 20).copy(), np.random.default_rng(seed)
    grid = np.array([(x, y) for x in (500, 750, 1000) for y in (400, 700, 1000)])
    places = grid + random.integers(-60, 60, grid.shape)
    for x, y in places.tolist():
        cv2.circle(pixels, (x, y), RADIUS, (150, 150, 170), -1)
    return cv2.GaussianBlur(pixels, (0, 0), 1), places


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    """Two photographs. As people do, it marks only some of their spots."""
    folder = tmp_path_factory.mktemp("examples")
    (folder / "patches/blue spot").mkdir(parents=True)
    points, boxes = ["path,class,x,y"], ["path,class,x_min,y_min,x_max,y_max"]
    for seed in (1, 2):
        pixels, places = spotted(seed)
        (folder / f"{seed}.jpg").write_bytes(encode(pixels))
        for x, y in places[:6]:
            points.append(f"{seed}.jpg,Blue spot,{x + 2},{y - 1}")
            boxes.append(f"{seed},Blue spot,{x - RADIUS},{y - RADIUS},{x + RADIUS},{y + RADIUS}")
            patch = encode(pixels[y - 40 : y + 40, x - 40 : x + 40], ".png")
            (folder / f"patches/blue spot/{seed}_{x}{y}.png").write_bytes(patch)
    (folder / "points.csv").write_text("\n".join(points))
    (folder / "boxes.csv").write_text("\n".join(boxes))
    return folder


def recipe(data, *changes):
    keys = {"name": "taught", "method": "teach", "data": [data]}
    return check_recipe(keys, [QUICK, *changes], "The test")


def assert_taught(model, start):
    pixels, places = spotted(3)
    before, after = screen_image(pixels, start), screen_image(pixels, model)
    rows = [row for row in after.lesions.to_pylist() if row["lesion_class"] == "blue_spot"]
    distances = np.linalg.norm([(row["x"], row["y"]) for row in rows] - places[:, None], axis=2)
    assert (distances.min(axis=1) < RADIUS).all() and len(rows) <= len(places) + 3
    return before, after


def test_one_command_teaches_from_points_and_the_job_reports_the_class(examples, tmp_path):
    output = tmp_path / "my model.safetensors"
    # The lesion network alone takes half as long to round.
    default, start = load_model(), tmp_path / "start.safetensors"
    own = {"networks": default.settings.networks[:1], "ranges": default.settings.ranges[:1]}
    Model.from_parts(ModelSettings(name="start", **own), default.weights()[:1]).save(start)
    options = ("--model", start, "--output", output, "--set", QUICK, "--cpus", 1)
    done = screening("teach", examples / "points.csv", *options)
    assert done.returncode == 0, done.stderr
    assert load_model(output).classes == (*load_model(start).classes, "blue_spot")
    assert load_model(output).graph()
    before, after = assert_taught(output, default)
    assert all((after.logits[n] == before.logits[n]).all() for n in load_model(start).classes)
    assert screening("run", examples / "1.jpg", tmp_path / "out", "--model", output).returncode == 0
    (row,) = rows_of(tmp_path / "out").values()
    assert row["blue_spot_count"] >= 9, "the unmarked spots too"


@pytest.mark.parametrize("data", ["boxes.csv", "patches"])
def test_it_learns_from_boxes_and_from_patches_and_changes_nothing_else(examples, data):
    in_floats = load_model().replace(ranges=())
    before, after = assert_taught(trained(recipe(examples / data, "retina_width=1400")), in_floats)
    old = {key: value for key, value in before.summary.items() if key != "model"}
    assert {key: after.summary[key] for key in old} == old
    assert all((after.logits[name] == logits).all() for name, logits in before.logits.items())


@pytest.mark.parametrize(
    ("label", "changes", "message"),
    [
        ("hemorrhage", [], "no new class"),
        ("dr", [], "dr_score"),
        ("scar", ['start="paper"'], "no lesion network"),
        ("scar", ['classes=["nevus"]'], "'nevus'. They have: scar"),
    ],
)
def test_what_cannot_be_taught_is_refused(examples, tmp_path, label, changes, message):
    (tmp_path / "marks.csv").write_text(f"path,class,x,y\n{examples}/1.jpg,{label},500,500\n")
    with pytest.raises(UsageError, match=message):
        read_inputs(recipe(tmp_path / "marks.csv", *changes))


@pytest.mark.parametrize("contrast", [-4.0, 3.0])
def test_a_point_grows_to_its_lesions_edge(contrast):
    lesion = cv2.ellipse(np.zeros((80, 80), np.uint8), ((44, 38), (30, 16), 20), 1, -1) > 0
    noise = np.random.default_rng(0).normal(0, 0.5, (80, 80, 3))
    found = outline((noise + contrast * lesion[..., None]).astype(np.float32), 40, 40)
    assert (found & lesion).sum() / (found | lesion).sum() > 0.85
