"""The task of each method that trains a network."""

import torch

from screening.findings.screener import Screener
from screening.network.ensemble import ensemble
from screening.training.anatomy_task import AnatomyTask
from screening.training.classifier_task import ClassifierTask
from screening.training.inputs import Inputs, new_classes
from screening.training.lesion_task import LesionTask
from screening.training.loop import Task
from screening.training.patch_task import PatchTask
from screening.training.recipe import (
    AnatomyRecipe,
    GraderRecipe,
    LesionRecipe,
    NetworkRecipe,
    PatchRecipe,
    TeachRecipe,
    WholeImageRecipe,
)
from screening.training.teach_task import TeachTask
from screening.training.teacher import Teacher
from screening.training.whole_image_task import WholeImageTask


def build_task(recipe: NetworkRecipe, inputs: Inputs, device: str) -> Task:
    images, models = inputs.images, inputs.models
    start = models.get(getattr(recipe, "start", None) or "")
    weights = start.weights()[0] if start else None
    torch.manual_seed(recipe.seed)
    match recipe:
        case LesionRecipe():
            return LesionTask(recipe, images, weights)
        case TeachRecipe():
            taught = recipe.model_copy(update={"classes": new_classes(recipe, inputs)})
            return TeachTask(taught, images, models[recipe.start], device)
        case GraderRecipe():
            parts = [models[name] for name in (recipe.teacher, recipe.anatomy) if name]
            teacher = Teacher(ensemble("teacher", parts), device) if recipe.teacher else None
            return ClassifierTask(recipe, images, teacher, start)
        case AnatomyRecipe():
            return AnatomyTask(recipe, images)
        case PatchRecipe():
            labeller = Screener(models[recipe.labeller], device) if recipe.labeller else None
            return PatchTask(recipe, images, labeller, weights)
        case _:
            assert isinstance(recipe, WholeImageRecipe)
            return WholeImageTask(recipe, images)
