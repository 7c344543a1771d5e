"""What each Ray Train worker runs: build the task, resume, and checkpoint every round."""

import tempfile
from pathlib import Path
from typing import Any

import ray.train
import ray.train.torch
import torch

from screening.errors import UsageError
from screening.inference.process import dedicate_process
from screening.training.loop import Checkpoint, fit
from screening.training.methods.build import build_task

STATE_FILE = "state.pt"
MODEL_FILE = "model.safetensors"


def train_worker(config: dict[str, Any]) -> None:
    try:
        _train(config)
    except UsageError as error:
        # Ray would wrap it in a traceback.
        config["messages"].put(error)
        raise


def _train(config: dict[str, Any]) -> None:
    recipe, say = config["recipe"], config["messages"].put
    rounds = recipe.schedule.rounds
    dedicate_process(config["threads"])
    device = ray.train.torch.get_device()
    leads = ray.train.get_context().get_world_rank() == 0
    state = Checkpoint()
    if checkpoint := ray.train.get_checkpoint():
        with checkpoint.as_directory() as folder:
            state = Checkpoint(**torch.load(Path(folder, STATE_FILE), "cpu", weights_only=True))
        if leads:
            say(f"Resuming after round {len(state.losses)} of {rounds}")
    if len(state.losses) == rounds:
        return
    task = build_task(recipe, config["inputs"], str(device))
    if leads:
        weights = sum(weight.numel() for weight in task.network.parameters())
        say(f"{weights:,} parameters, {task.examples:,} samples in an epoch")
        if task.remark:
            say(task.remark)
    # On a CPU the cores are busy with the network itself.
    loaders = 0 if device.type == "cpu" else config["threads"] - 1
    if loaders:
        dedicate_process(1)  # Or each loader would inherit a thread for every core.
    for reached in fit(task, recipe.schedule, recipe.seed, device, state, loaders):
        done = len(reached.losses)
        with tempfile.TemporaryDirectory() as folder:
            if leads:
                torch.save(vars(reached), Path(folder, STATE_FILE))
            if leads and done == rounds:
                task.model(reached.kept_weights).save(Path(folder, MODEL_FILE))
            saved = ray.train.Checkpoint.from_directory(folder) if leads else None
            ray.train.report({"losses": reached.losses, "validations": reached.validations}, saved)
        if leads:
            measures = reached.validations[-1].items()
            say(
                f"Round {done} of {rounds}, {reached.seconds:,.0f} s: "
                f"loss {reached.losses[-1]:.4f}"
                + "".join(f", validation {name} {value:.4f}" for name, value in measures)
            )
