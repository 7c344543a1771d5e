"""Reads and checks a recipe's inputs, before any time is spent on them."""

from collections.abc import Sequence
from dataclasses import dataclass

from screening.columns import check_class_names
from screening.datasets.labels import LabelledImage
from screening.datasets.layouts import read_dataset
from screening.errors import UsageError
from screening.network.architectures import build_network
from screening.network.model import Model, load_model
from screening.network.settings import NetworkSettings
from screening.training.recipe import GraderRecipe, LesionRecipe, Recipe


@dataclass(frozen=True)
class Inputs:
    """Everything that a recipe learns from. Report-only images never get in."""

    images: tuple[LabelledImage, ...]
    models: dict[str, Model]


def read_inputs(recipe: Recipe) -> Inputs:
    """Stops, naming the cause, on whatever would spoil the training later."""
    datasets = [read_dataset(folder.resolve()) for folder in recipe.data]
    images = tuple(image for dataset in datasets for image in dataset.training)
    models = {name: load_model(name) for name in recipe.models}
    held_out = [image for image in images if image.fold in recipe.validation_folds]
    kept = [image for image in images if image.fold not in recipe.validation_folds]
    if isinstance(recipe, LesionRecipe):
        _check_masks(recipe, kept, held_out)
        build_network(
            NetworkSettings(
                architecture="lesions", classes=tuple(recipe.classes), options=recipe.options
            )
        )
        if (
            recipe.start
            and list(models[recipe.start].settings.networks[0].classes) != recipe.classes
        ):
            raise UsageError(
                f"The recipe must have the classes of {recipe.start} to start from it."
            )
    else:
        for part, name in ((kept, "training"), (held_out, "validation")):
            if len({image.referable for image in part if image.grade is not None}) < 2:
                raise UsageError(
                    f"The {name} folds need both referable and other graded images. "
                    "Add images, or change validation_folds."
                )
    start = recipe.start if isinstance(recipe, GraderRecipe) else None
    if start and not any(key.startswith("convnext.") for key in models[start].weights()[0]):
        raise UsageError(f"The first network of {start} has no ConvNeXt to start from.")
    return Inputs(images, models)


def _check_masks(
    recipe: LesionRecipe, kept: Sequence[LabelledImage], held_out: Sequence[LabelledImage]
) -> None:
    check_class_names(recipe.classes)
    for name in recipe.classes:
        if not any(name in (image.masks or {}) for image in kept):
            raise UsageError(f"No training image has a mask of the class {name!r}.")
    if not any(image.masks for image in held_out):
        raise UsageError("The validation folds hold no image with masks. Change validation_folds.")
    for image in (*kept, *held_out):
        image.check_masks()
