"""The task of each method that trains a network."""

import torch

from screening.inference.parity import best_backend
from screening.inference.pipeline import Pipeline
from screening.models.ensemble import ensemble
from screening.training.examples.teacher import Teacher
from screening.training.inputs import Inputs, new_classes
from screening.training.loop import TrainingTask
from screening.training.methods.anatomy import AnatomyTask
from screening.training.methods.classifier import ClassifierTask
from screening.training.methods.lesions import LesionTask
from screening.training.methods.papers.patches import PatchTask
from screening.training.methods.papers.whole_image import WholeImageTask
from screening.training.methods.teach import TeachTask
from screening.training.recipe import (
    AnatomyRecipe,
    ClassifierRecipe,
    LesionRecipe,
    NetworkRecipe,
    PatchRecipe,
    TeachRecipe,
    WholeImageRecipe,
)


def build_task(recipe: NetworkRecipe, inputs: Inputs, device: str) -> TrainingTask:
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
        case ClassifierRecipe():
            parts = [models[name] for name in (recipe.teacher, recipe.anatomy) if name]
            teacher = Teacher(ensemble("teacher", parts), device) if recipe.teacher else None
            return ClassifierTask(recipe, images, teacher, models, device)
        case AnatomyRecipe():
            return AnatomyTask(recipe, images)
        case PatchRecipe():
            labeller = None
            if model := models.get(recipe.labeller or ""):
                labeller = Pipeline(model, None if device == "cpu" else best_backend(model))
            return PatchTask(recipe, images, labeller, weights)
        case _:
            assert isinstance(recipe, WholeImageRecipe)
            return WholeImageTask(recipe, images)
