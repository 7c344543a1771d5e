"""What each Ray Train worker runs: build the task, resume, and checkpoint every round."""

import tempfile
from pathlib import Path
from typing import Any

import ray.train
import ray.train.torch
import torch

from screening.errors import UsageError
from screening.findings.screener import dedicate_process
from screening.training.grader_task import GraderTask
from screening.training.inputs import Inputs
from screening.training.lesion_task import LesionTask
from screening.training.loop import State, Task, fit
from screening.training.recipe import GraderRecipe, LesionRecipe
from screening.training.teacher import Teacher

STATE_FILE = "state.pt"
MODEL_FILE = "model.safetensors"


def train_worker(config: dict[str, Any]) -> None:
    recipe, say = config["recipe"], config["messages"].put
    dedicate_process(config["threads"])
    device = ray.train.torch.get_device()
    leads = ray.train.get_context().get_world_rank() == 0
    state = State()
    if checkpoint := ray.train.get_checkpoint():
        with checkpoint.as_directory() as folder:
            state = State(**torch.load(Path(folder, STATE_FILE), "cpu", weights_only=True))
        if leads:
            say(f"Resuming after round {len(state.losses)} of {recipe.schedule.rounds}")
    if len(state.losses) == recipe.schedule.rounds:
        return
    try:
        task = build_task(recipe, config["inputs"], str(device))
    except UsageError as error:
        say(error)
        raise
    for reached in fit(task, recipe.schedule, recipe.seed, device, state):
        curves = {"losses": reached.losses, "validations": reached.validations}
        with tempfile.TemporaryDirectory() as folder:
            if leads:
                torch.save(vars(reached), Path(folder, STATE_FILE))
                task.model(reached.kept_weights).save(Path(folder, MODEL_FILE))
            saved = ray.train.Checkpoint.from_directory(folder) if leads else None
            ray.train.report({**curves, "measure": task.measure}, saved)
        if leads:
            say(
                f"Round {len(reached.losses)} of {recipe.schedule.rounds}: "
                f"loss {reached.losses[-1]:.4f}, {task.measure} {reached.validations[-1]:.4f}"
            )


def build_task(recipe: LesionRecipe | GraderRecipe, inputs: Inputs, device: str) -> Task:
    start = inputs.models[recipe.start] if recipe.start else None
    torch.manual_seed(recipe.seed)
    if isinstance(recipe, LesionRecipe):
        return LesionTask(recipe, inputs.images, start)
    teacher = Teacher(inputs.models[recipe.teacher], device) if recipe.teacher else None
    return GraderTask(recipe, inputs.images, teacher, start)
