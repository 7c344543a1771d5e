"""Makes the model that a recipe describes."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from screening.cores import usable_cores
from screening.errors import ScreeningError
from screening.models.model import Model, check_model_target
from screening.training.inputs import read_inputs
from screening.training.methods.teach import FIT
from screening.training.quantization.quantize import with_int8
from screening.training.ray_train import Placement, train_network
from screening.training.recipe import DecisionRecipe, Recipe, TeachRecipe, TreesRecipe

LEAST_FIT = 0.2
"""Cotton wool spots reach about 0.8."""


def train(recipe: Recipe, output: Path, placement: Placement, say: Callable[[str], None]) -> Model:
    """Write the model to `output`, and a network's training curves beside it."""
    if cache := getattr(recipe, "cache", None):  # A worker has another working directory.
        recipe = recipe.model_copy(update={"cache": cache.resolve()})
    inputs = read_inputs(recipe)
    check_model_target(output)
    if isinstance(recipe, DecisionRecipe):
        from screening.training.decision.fit import fit_decision

        model = fit_decision(recipe, inputs, say)
    elif isinstance(recipe, TreesRecipe):
        from screening.training.methods.papers.trees import fit_trees

        model = fit_trees(recipe, inputs.images, placement.cpus or usable_cores(), say)
    else:
        model, curves = train_network(recipe, inputs, placement, say)
        if curves["validations"][-1].get(FIT, 1) < LEAST_FIT:
            raise ScreeningError(
                "It has not learned to find even its own examples, so no model was written. Check "
                "the marks, give boxes in place of points, or --set schedule.steps_per_round=200."
            )
        _draw_curves(curves, output.with_suffix(".curves.png"))
    if _wants_int8(recipe, model):
        model = with_int8(model, inputs.images, say)
    model.save(output)
    return model


def _wants_int8(recipe: Recipe, model: Model) -> bool:
    if isinstance(recipe, TeachRecipe):
        # A few taught photographs would give ranges that cut off what the old networks find.
        return recipe.int8 and len(model.settings.ranges) == len(model.settings.networks) - 1
    return recipe.int8 and not isinstance(recipe, DecisionRecipe)  # That has its own already.


def _draw_curves(curves: dict[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure

    lines = {"Training loss": curves["losses"]} | {
        f"Validation {name}": [each[name] for each in curves["validations"]]
        for name in curves["validations"][0]
    }
    figure = Figure((4.5 * len(lines), 3.5), layout="constrained")
    for place, (title, values) in enumerate(lines.items(), start=1):
        axes = figure.add_subplot(1, len(lines), place)
        axes.plot(range(1, len(values) + 1), values, marker=".")
        axes.set(title=title, xlabel="round")
        axes.locator_params("x", integer=True)
    figure.savefig(path)
