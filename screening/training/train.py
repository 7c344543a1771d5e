"""Makes the model that a recipe describes."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from screening.network.model import Model, check_model_target
from screening.training.inputs import read_inputs
from screening.training.ray_train import Placement, train_network
from screening.training.recipe import DecisionRecipe, Recipe


def train(recipe: Recipe, output: Path, placement: Placement, say: Callable[[str], None]) -> Model:
    """Write the model to `output`, and a network's training curves beside it."""
    inputs = read_inputs(recipe)
    check_model_target(output)
    if isinstance(recipe, DecisionRecipe):
        from screening.training.decision_fit import fit_decision

        model = fit_decision(recipe, inputs, say)
    else:
        model, curves = train_network(recipe, inputs, placement, say)
        _draw_curves(curves, output.with_suffix(".png"))
    model.save(output)
    return model


def _draw_curves(curves: dict[str, Any], path: Path) -> None:
    figure = Figure((9, 3.5), layout="constrained")
    titles = {"losses": "Training loss", "validations": f"Validation {curves['measure']}"}
    for axes, (key, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        axes.plot(range(1, len(curves[key]) + 1), curves[key], marker="o")
        axes.set(title=title, xlabel="round")
    figure.savefig(path)
