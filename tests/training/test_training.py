import subprocess
import sys
from copy import deepcopy
from pathlib import Path

import torch

from screening import screen_image
from screening.datasets.layouts import read_dataset
from screening.evaluation.evaluate import evaluate
from screening.models.model import load_model
from screening.training.inputs import read_inputs
from screening.training.loop import Checkpoint, fit
from screening.training.methods.build import build_task
from screening.training.recipe import read_recipe

JOB = Path(__file__).parents[2] / "train/train_model.py"


def test_a_resumed_training_ends_like_an_unbroken_one(recipe):
    recipe = read_recipe(recipe, ["schedule.steps_per_round=3", "schedule.rounds=2"])

    def states(start):
        task = build_task(recipe, read_inputs(recipe), "cpu")
        return [deepcopy(s) for s in fit(task, recipe.schedule, 0, torch.device("cpu"), start)]

    first, unbroken = states(Checkpoint())
    assert not torch.equal(first.weights["classify.weight"], unbroken.weights["classify.weight"])
    (resumed,) = states(first)
    torch.testing.assert_close(resumed.weights, unbroken.weights)


def test_the_job_trains_a_model_that_finds_its_class(recipe):
    def train():
        command = [sys.executable, JOB, recipe, "--cpus", "1"]
        done = subprocess.run(command, cwd=recipe.parent, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert "Round 3 of 3" in train()
    model = load_model(recipe.parent / "models/spots.safetensors")
    assert (recipe.parent / "models/spots.curves.png").exists()
    figures = evaluate(read_dataset(recipe.parent / "data"), model).lesions
    assert figures["mean pixel average precision"].value > 0.7
    assert figures["spot: strict F1 of the lesions table"].value > 0.7
    row = screen_image(recipe.parent / "data/images/a.jpg", model).summary
    assert row["spot_count"] >= 20
    assert (row["action"], row["referable"]) == ("unjudged", None)

    again = train()
    assert "Resuming after round 3" in again and "Round" not in again
    assert load_model(recipe.parent / "models/spots.safetensors").label == model.label
