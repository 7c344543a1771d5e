import torch

from screening.training.inputs import read_inputs
from screening.training.loop import Checkpoint, fit
from screening.training.methods.build import build_task


def trained(recipe):
    """The recipe's model, by the one loop but without Ray."""
    task = build_task(recipe, read_inputs(recipe), "cpu")
    *_, state = fit(task, recipe.schedule, recipe.seed, torch.device("cpu"), Checkpoint())
    return task.model(state.kept_weights)
