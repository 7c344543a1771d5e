"""Reads and checks a recipe's inputs, before any time is spent on them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from screening.columns import check_class_names
from screening.datasets.label_sheet import pictures_in
from screening.datasets.labels import NORMAL, LabelledImage
from screening.datasets.layouts import read_dataset
from screening.errors import UsageError
from screening.models.architectures import build_network
from screening.models.model import Model, load_model
from screening.models.settings import NetworkSettings
from screening.training.examples.lesions import DISC
from screening.training.methods.papers.patches import HIGH_RISK
from screening.training.recipe import (
    AnatomyRecipe,
    ClassifierRecipe,
    LesionRecipe,
    PatchRecipe,
    Recipe,
    TeachRecipe,
    TreesRecipe,
    WholeImageRecipe,
)


@dataclass(frozen=True)
class Inputs:
    """Everything that a recipe learns from. Report-only images never get in."""

    images: tuple[LabelledImage, ...]
    models: dict[str, Model]


def read_inputs(recipe: Recipe) -> Inputs:
    """Stops, naming the cause, on whatever would spoil the training later."""
    if NORMAL in getattr(recipe, "classes", ()):
        raise UsageError(f"Leave {NORMAL!r} out of classes. It is what none of them is.")
    _check_names(getattr(recipe, "classes", ()))
    models = {name: load_model(name) for name in recipe.models}
    inputs = Inputs(tuple(_read_images(recipe)), models)
    match recipe:
        case LesionRecipe():
            _check_lesions(recipe, inputs)
        case TeachRecipe():
            _check_teaching(recipe, inputs)
        case PatchRecipe():
            _check_patches(recipe, inputs)
        case AnatomyRecipe():
            _check_landmarks(recipe, inputs)
        case WholeImageRecipe() | TreesRecipe():
            _check_grades(recipe, inputs, "diseased")
        case _:
            _check_grades(recipe, inputs, "referable")
    if isinstance(recipe, ClassifierRecipe) and recipe.start:
        _check_encoder(recipe, models[recipe.start])
    return inputs


def new_classes(recipe: TeachRecipe, inputs: Inputs) -> list[str]:
    found = {name for image in inputs.images for name in image.classes}
    new = found - {NORMAL, *inputs.models[recipe.start].classes}
    # Beside other findings, discs are marked only to tell them apart.
    return recipe.classes or sorted(new - {DISC} or new)


def _check_names(classes: Sequence[str]) -> None:
    if "other" in classes:
        raise UsageError("A class would make a second column 'other_score'. Rename that class.")
    check_class_names(classes)


def _read_images(recipe: Recipe) -> Iterator[LabelledImage]:
    folder = recipe.photographs and recipe.photographs.resolve()
    if folder and not (folder.is_dir() and any(folder.iterdir())):
        raise UsageError(f"The folder of photographs {folder} does not exist, or is empty.")
    for each in map(Path.resolve, recipe.data):
        dataset = read_dataset(folder, each) if folder and each.is_file() else read_dataset(each)
        empty = set(dataset.classes).difference(*(image.classes for image in dataset.images))
        if empty and isinstance(recipe, TeachRecipe) and not recipe.classes:
            raise UsageError(f"The class {min(empty)!r} of {each} is empty. Fill it, or remove it.")
        yield from dataset.training
        if folder and dataset.images[0].patch_class:
            yield from (LabelledImage(p, p.stem, folder.name) for p in pictures_in(folder))


def _check_lesions(recipe: LesionRecipe, inputs: Inputs) -> None:
    classes, options = tuple(recipe.classes), recipe.options
    _check_examples(recipe, inputs, {name: (name,) for name in classes})
    build_network(NetworkSettings(architecture="lesions", classes=classes, options=options))
    _check_start(recipe, inputs, "lesions")


def _check_start(recipe: LesionRecipe | PatchRecipe, inputs: Inputs, architecture: str) -> None:
    network = inputs.models[recipe.start].settings.networks[0] if recipe.start else None
    if network and (network.architecture, list(network.classes)) != (architecture, recipe.classes):
        raise UsageError(
            f"The recipe must have the classes of {recipe.start}, and its method, to start from it."
        )


def _check_encoder(recipe: ClassifierRecipe, start: Model) -> None:
    has_convnext = any(key.startswith("convnext.") for key in start.weights()[0])
    encoder = "convnext_atto" if has_convnext else start.settings.networks[0].options.get("encoder")
    if encoder != recipe.encoder:
        fix = f"Set encoder to {encoder!r}." if encoder else "Leave out start."
        raise UsageError(f"The first network of {recipe.start} has no {recipe.encoder}. {fix}")


def _check_teaching(recipe: TeachRecipe, inputs: Inputs) -> None:
    start, classes = inputs.models[recipe.start], new_classes(recipe, inputs)
    if start.settings.networks[0].architecture != "lesions":
        raise UsageError(f"{start.name} has no lesion network to teach. The default model has.")
    if not classes or set(classes) & set(start.classes):
        raise UsageError(
            f"There is no new class to teach. {start.name} already has {', '.join(start.classes)}."
        )
    _check_names(classes)
    check_class_names([*start.classes, *classes])
    _check_examples(recipe, inputs, {name: (name,) for name in classes})


def _check_patches(recipe: PatchRecipe, inputs: Inputs) -> None:
    labels = {name: (name, *recipe.merged.get(name, ())) for name in recipe.classes}
    if recipe.labeller and HIGH_RISK not in inputs.models[recipe.labeller].classes:
        raise UsageError(f"The labeller {recipe.labeller} has no class {HIGH_RISK}.")
    if recipe.labeller and any(image.grade == 4 for image in inputs.images):
        labels.pop(HIGH_RISK, None)
    if all(image.patch_class for image in inputs.images):
        labels[NORMAL] = (NORMAL,)
    _check_start(recipe, inputs, "window")
    _check_examples(recipe, inputs, labels)


def _check_examples(recipe: Recipe, inputs: Inputs, labels: Mapping[str, Sequence[str]]) -> None:
    """`labels` are the names in the data for each class."""
    held_out = [image for image in inputs.images if image.fold in recipe.validation_folds]
    kept = [image for image in inputs.images if image.fold not in recipe.validation_folds]
    present = {name for image in kept for name in image.classes}
    for name, names in labels.items():
        if present.isdisjoint(names):
            raise UsageError(
                f"No training image has a mask, mark or patch of the class {name!r}. "
                f"They have: {', '.join(sorted(present)) or 'none'}. Change the recipe's classes."
            )
    if recipe.validation_folds and not any(image.classes for image in held_out):
        folds = sorted({image.fold for image in kept if image.classes})
        raise UsageError(
            f"The validation folds hold no lesion. Set validation_folds to some of {folds}."
        )
    for image in inputs.images:
        image.check()


def _check_landmarks(recipe: Recipe, inputs: Inputs) -> None:
    marked = [image for image in inputs.images if image.disc and image.fovea]
    if len({image.fold in recipe.validation_folds for image in marked}) < 2:
        raise UsageError(
            "The training and the validation folds both need images whose disc and fovea are "
            "marked. Add IDRiD with its folder C. Localization, or change validation_folds."
        )


def _check_grades(recipe: Recipe, inputs: Inputs, word: str) -> None:
    graded = [image for image in inputs.images if image.grade is not None]
    for held_out, name in ((False, "training"), (True, "validation")):
        part = [image for image in graded if (image.fold in recipe.validation_folds) == held_out]
        if len({getattr(image, word) for image in part}) < 2:
            raise UsageError(
                f"The {name} folds need both {word} and other graded images. "
                "Add images, or change validation_folds."
            )
