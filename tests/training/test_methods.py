"""Each method on a few made-up examples, through the one loop, without Ray."""

from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

from screening import UsageError, query_results, screen_archive, screen_image, write_report
from screening.datasets.layouts import read_dataset
from screening.evaluation.evaluate import evaluate, evaluate_patches
from screening.models.papers.whole_image import WholeImageNetwork
from screening.training.inputs import read_inputs
from screening.training.loop import best_round
from screening.training.optimizers import learning_rate
from screening.training.ray_train import Placement
from screening.training.recipe import read_recipe
from screening.training.train import train
from tests.pictures import diseased, encode, healthy
from tests.training.in_process import trained

RECIPES = Path(__file__).parents[2] / "train/recipes"


def test_the_papers_recipe_holds_the_published_settings():
    recipe = read_recipe(RECIPES / "paper.toml")
    assert (recipe.workers, recipe.gpu, recipe.schedule.rounds) == (2, True, 600)
    rates = [learning_rate(recipe.schedule, rounds) for rounds in (0.5, 1.5, 100.5)]
    assert rates == pytest.approx([0.001, 0.00099, 0.001 * 0.99**100])


@pytest.mark.parametrize(
    ("name", "values", "best"),
    [("loss", [3, 1, 2], 1), ("area", [1, 3, np.nan], 1), ("area", [np.nan, np.nan], 1)],
)
def test_the_best_round_is_kept(name, values, best):
    assert best_round([{name: value, "other": -value} for value in values]) == best


def test_a_classifier_learns_from_a_folder_of_patches(tmp_path):
    random = np.random.default_rng(0)
    for name in ("normal", "spot"):
        (tmp_path / name).mkdir()
        for number in range(16):
            patch = random.normal((170, 90, 40), 2, (50 + number, 60, 3)).astype(np.uint8)
            if name == "spot":
                cv2.circle(patch, (30, 28), 14, (230, 200, 60), -1)
            (tmp_path / name / f"{number}.png").write_bytes(encode(patch, ".png"))
    changes = [f'data=["{tmp_path}"]', 'classes=["spot"]', 'backbone="resnet18"']
    changes += ['schedule={rounds=5, batch=8, optimizer="adamw", keep="last"}']
    (recipe := tmp_path / "recipe.txt").write_text('name="a"\nmethod="patches"\n')
    model = trained(read_recipe(recipe, [*changes, "validation_folds=[1, 2, 3]"]))
    result = evaluate_patches(read_dataset(tmp_path), model)
    assert result.patch_count == 32
    assert result.patches["patch AUROC, mean of the classes"].value > 0.95


@pytest.fixture(scope="module")
def kaggle(tmp_path_factory):
    """A folder as Kaggle ships it, and the changes that point a recipe at it."""
    folder, rows = tmp_path_factory.mktemp("kaggle"), ["image,level"]
    (folder / "train").mkdir()
    for patient in range(10):
        for eye, pixels in (("left", healthy()), ("right", diseased(patient % 2, 110))):
            small = cv2.resize(pixels, (500 + patient,) * 2, interpolation=cv2.INTER_AREA)
            (folder / f"train/{patient}_{eye}.jpeg").write_bytes(encode(small))
            rows.append(f"{patient}_{eye},{3 * (eye == 'right')}")
    (folder / "train/99_left.jpeg").write_bytes(encode(np.zeros((500, 500, 3), np.uint8)))
    (folder / "trainLabels.csv").write_text("\n".join([*rows, "99_left,1"]))
    fold = read_dataset(folder).images[0].fold
    return folder, [f'data=["{folder}/trainLabels.csv"]', f"validation_folds=[{fold}]"]


def test_a_baseline_runs_through_the_job_and_fills_dr_score(kaggle, tmp_path):
    folder, changes = kaggle
    recipe = read_recipe(RECIPES / "xgboost-exudates.toml", changes)
    model = train(recipe, tmp_path / "trees.safetensors", Placement(str(tmp_path)), print)
    assert evaluate(read_dataset(folder), model).grading["dr_score accuracy"].value == 1

    screen_archive(folder / "train", tmp_path / "out", model=tmp_path / "trees.safetensors")
    sql = "SELECT DISTINCT contains(path, 'right') = (dr_score > 0.5) AS right, action, referable"
    found = query_results(tmp_path / "out", f"{sql} FROM images WHERE status = 'ok'").to_pylist()
    assert found == [{"right": True, "action": "unjudged", "referable": None}]
    write_report(tmp_path / "out")
    assert (tmp_path / "out/report/index.html").exists()


@pytest.mark.parametrize("kind", ["red_lesions", "microaneurysms", "vessels"])
def test_each_kind_of_feature_sees_synthetic_lesions(kind):
    from screening.models.papers.classical_features import classical_features

    pictures = (cv2.resize(p, (512, 512)) / np.float32(255) for p in (healthy(), diseased(1, 110)))
    without, with_lesions = (classical_features(picture, kind) for picture in pictures)
    assert with_lesions[0] > without[0] > 0
    assert np.isfinite(classical_features(np.zeros((512, 512, 3), np.float32), kind)).all()


def test_the_whole_image_network_has_the_papers_layers():
    with torch.device("meta"):
        layers = WholeImageNetwork().layers
    widths = [len(layer.weight) for layer in layers if hasattr(layer, "weight")]
    assert widths == [32, 32, 64, 64, 128, 128, 256, 256, 4096, 1024, 2]


def test_the_whole_image_network_trains_and_screens(kaggle):
    changes = [*kaggle[1], "schedule={rounds=1, steps_per_round=1, batch=2}"]
    model = trained(read_recipe(RECIPES / "whole-image.toml", changes))
    rows = [screen_image(pixels, model).summary for pixels in (healthy(), diseased())]
    assert 0 < rows[0]["dr_score"] != rows[1]["dr_score"] < 1
    assert (rows[0]["action"], rows[0]["referral_score"]) == ("unjudged", None)


def test_grades_of_one_kind_are_refused(kaggle, tmp_path):
    (tmp_path / "grades.csv").write_text("image,level\n0_left,0\n1_left,0\n")
    changes = [f'data=["{tmp_path}/grades.csv"]', f'photographs="{kaggle[0]}"']
    with pytest.raises(UsageError, match="need both diseased and other"):
        read_inputs(read_recipe(RECIPES / "whole-image.toml", changes))
