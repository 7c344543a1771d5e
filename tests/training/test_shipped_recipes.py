"""The recipes of the shipped model, cut down to a few steps on synthetic retinas."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

from screening import screen_image
from screening.datasets.labels import LabelledImage
from screening.models.model import Model, load_model
from screening.models.settings import ModelSettings
from screening.training.decision.fit import fit_decision
from screening.training.inputs import Inputs
from screening.training.loop import Checkpoint, fit
from screening.training.methods import classifier
from screening.training.methods.build import build_task
from screening.training.recipe import read_recipe
from tests.findings.test_anatomy import DISC, FOVEA
from tests.pictures import diseased, encode, healthy

RECIPES = Path(__file__).parents[2] / "train/recipes"
SIDE = 800


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """Graded images with landmarks, and the default model's networks by their recipes' names."""
    folder, images = tmp_path_factory.mktemp("graded"), []
    landmarks = [tuple(np.multiply(at, SIDE / 1411).tolist()) for at in (DISC, FOVEA)]
    for number, fold in enumerate([0, 0, 0, 0, 1, 1, 2, 2]):
        pixels = diseased(number, 60) if number % 2 else healthy()
        (path := folder / f"{number}.jpg").write_bytes(
            encode(cv2.resize(pixels, (SIDE + number, SIDE)))
        )
        image = LabelledImage(
            path, "", "camera", grade=2 * (number % 2), disc=landmarks[0], fovea=landmarks[1]
        )
        patients = (replace(image, patient=f"{number}-{n}") for n in range(999))
        images.append(next(each for each in patients if each.fold == fold))
    default = load_model()
    tuned, grader, anatomy = (
        Model.from_parts(ModelSettings(name="part", networks=(network,)), [weights])
        for network, weights in zip(default.settings.networks, default.weights(), strict=True)
    )
    parts = {"tuned": tuned, "grader": grader, "first-grader": grader, "anatomy": anatomy}
    return Inputs(tuple(images), {f"models/{name}.safetensors": m for name, m in parts.items()})


def trained(name, inputs, schedule, tmp_path):
    recipe = read_recipe(RECIPES / f"{name}.toml", [f"schedule={schedule}", f'cache="{tmp_path}"'])
    task = build_task(recipe, inputs, "cpu")
    *_, state = fit(task, recipe.schedule, recipe.seed, torch.device("cpu"), Checkpoint())
    return task.model(state.kept_weights), state


@pytest.fixture
def one_batch(monkeypatch):
    """The same one at every step, so that a few steps show whether it learns."""
    make_batch = classifier.ClassifierTask.batch
    batch = cache(lambda task: make_batch(task, np.arange(2), np.random.default_rng(0)))
    monkeypatch.setattr(classifier.ClassifierTask, "batch", lambda task, *_: batch(task))


def test_the_whole_image_network_follows_its_labels(inputs, tmp_path, one_batch):
    """It starts out right about these images, and is told the opposite."""
    swapped = tuple(replace(image, grade=2 - image.grade) for image in inputs.images)
    schedule = '{rounds=2, steps_per_round=2, batch=2, learning_rate=1e-3, keep="last"}'
    model, state = trained("grader", replace(inputs, images=swapped), schedule, tmp_path)
    assert state.losses[-1] < 0.7 * state.losses[0]
    assert model.settings.networks == inputs.models["models/grader.safetensors"].settings.networks


def test_a_student_with_another_encoder_learns_a_batch_from_its_teachers(
    inputs, tmp_path, monkeypatch, one_batch
):
    monkeypatch.setattr(classifier, "load_pretrained", lambda *_: None)  # It would download.
    teachers = dict.fromkeys(
        ("models/teacher-1.safetensors", "models/teacher-2.safetensors"),
        inputs.models["models/grader.safetensors"],
    )
    taught = replace(inputs, models=inputs.models | teachers)
    schedule = '{rounds=2, steps_per_round=3, batch=2, learning_rate=1e-3, keep="last"}'
    model, state = trained("student-1", taught, schedule, tmp_path)
    assert state.losses[-1] < 0.9 * state.losses[0]
    assert model.settings.networks[0].options == {"encoder": "efficientnet_lite0"}


def test_the_anatomy_network_learns(inputs, tmp_path):
    schedule = "{rounds=2, steps_per_round=50, batch=4, learning_rate=3e-3}"
    _, state = trained("anatomy", inputs, schedule, tmp_path)
    assert state.losses[-1] < 0.9 * state.losses[0]


def test_a_fitted_decision_refers_disease_and_clears_health(inputs):
    threads = torch.get_num_threads()
    model = fit_decision(
        read_recipe(RECIPES / "default.toml", ["int8=false"]), inputs, lambda _: None
    )
    torch.set_num_threads(threads)
    actions = [screen_image(pixels, model).summary["action"] for pixels in (healthy(), diseased(9))]
    assert actions == ["clear", "refer"]
