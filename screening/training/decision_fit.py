"""Joins trained networks in one model, and fits what turns their output into a decision."""

from collections.abc import Callable
from dataclasses import dataclass

from screening.datasets.labels import LabelledImage
from screening.evaluation.examine import Examined, examine
from screening.findings.features import image_features
from screening.findings.screener import dedicate_process
from screening.network.model import Model
from screening.training.heads import Case, fit_heads
from screening.training.inputs import Inputs
from screening.training.lesion_rules import Candidates, find_candidates, fit_rule
from screening.training.recipe import DecisionRecipe
from screening.training.teacher import ensemble


@dataclass(frozen=True)
class Observation:
    case: Case | None
    candidates: dict[str, Candidates]


def fit_decision(recipe: DecisionRecipe, inputs: Inputs, say: Callable[[str], None]) -> Model:
    dedicate_process(threads=1)
    model = ensemble(recipe.name, [inputs.models[name] for name in recipe.parts], recipe.mirrored)
    masked = [image for image in inputs.images if image.masks is not None]
    classes = [name for name in model.classes if any(name in (i.masks or {}) for i in masked)]
    cameras = {image.camera for image in masked}

    def is_healthy_example(image: LabelledImage) -> bool:
        return image.grade == 0 and image.camera in cameras

    def observe(examined: Examined) -> Observation:
        image, prediction, exposure = (
            examined.image,
            examined.prediction,
            examined.prepared.exposure,
        )
        if prediction is None or exposure is None:
            return Observation(None, {})
        wanted = classes if image.masks is not None or is_healthy_example(image) else []
        candidates = {c: find_candidates(examined, c, model.classes.index(c)) for c in wanted}
        case = Case(image, image_features(prediction, model.classes), exposure)
        return Observation(None if image.grade is None else case, candidates)

    images = [image for image in masked if image.fold in recipe.lesion_folds] + [
        image
        for image in inputs.images
        if image.grade is not None
        and not (is_healthy_example(image) and image.fold in recipe.healthy_folds)
    ]
    say(f"Screening {len(images):,} images that the heads will learn from")
    seen = list(examine(images, model, observe))
    rules = {
        name: fit_rule(
            [each.candidates[name] for each in seen if each.candidates and not each.case],
            [each.candidates[name] for each in seen if each.candidates and each.case],
        )
        for name in classes
    }
    decision = fit_heads([each.case for each in seen if each.case], recipe, say)
    return model.replace(lesion_rules=rules, decision=decision, notes=recipe.notes)
