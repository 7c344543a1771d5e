import subprocess
import sys
from contextlib import suppress
from copy import deepcopy
from pathlib import Path

import psutil
import pytest
import torch

from screening import UsageError, screen_image
from screening.datasets.layouts import read_dataset
from screening.evaluation.evaluate import evaluate
from screening.models.model import load_model
from screening.training.inputs import read_inputs
from screening.training.loop import Checkpoint, fit
from screening.training.methods.build import build_task
from screening.training.ray_train import Placement
from screening.training.recipe import read_recipe
from screening.training.train import train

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


def test_a_killed_job_resumes_from_s3_and_its_model_finds_its_class(recipe, s3, bucket):
    output = recipe.parent / "models/spots.safetensors"
    with pytest.raises(UsageError, match="no bucket"):
        train(read_recipe(recipe), output, Placement("s3://no-such/place"), print)

    command = [sys.executable, JOB, recipe, "--cpus", "1", "--set", "schedule.rounds=5"]
    command += ["--checkpoints", f"{bucket}/checkpoints"]
    with psutil.Popen(command, cwd=recipe.parent, stdout=subprocess.PIPE, text=True) as first:
        # Ray records a checkpoint a moment after the round.
        assert any(line.startswith("Round 3") for line in first.stdout)
        for process in (first, *first.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                process.kill()
    assert not output.exists()
    again = subprocess.run(command, cwd=recipe.parent, capture_output=True, text=True)
    assert again.returncode == 0, again.stderr
    assert "Resuming after round" in again.stdout and "Round 1 " not in again.stdout
    assert "Round 5 of 5" in again.stdout and output.with_suffix(".curves.png").exists()
    assert [name for name in s3.find(bucket) if name.endswith("state.pt")]

    model = load_model(output)
    assert model.graph()
    figures = evaluate(read_dataset(recipe.parent / "data"), model).lesions
    assert figures["mean pixel average precision"].value > 0.7
    assert figures["spot: strict F1 of the lesions table"].value > 0.7
    row = screen_image(recipe.parent / "data/images/a.jpg", model).summary
    assert row["spot_count"] >= 20
    assert (row["action"], row["referable"]) == ("unjudged", None)
