"""Joins trained networks in one model, and fits what turns their output into a decision."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

import numpy as np

from screening.datasets.labels import LabelledImage
from screening.evaluation.examine import Examined, examine
from screening.evaluation.figure import share
from screening.evaluation.grading_scores import roc_area
from screening.findings.features import image_features
from screening.findings.screener import dedicate_process
from screening.network.ensemble import ensemble
from screening.network.model import Model
from screening.network.settings import LesionRule
from screening.training.heads import HIGH_RISK_PEAK, Case, fit_heads
from screening.training.inputs import Inputs
from screening.training.lesion_rules import Candidates, find_candidates, fit_rule
from screening.training.recipe import DecisionRecipe


@dataclass(frozen=True)
class Observation:
    case: Case | None
    candidates: dict[str, Candidates]


def fit_decision(recipe: DecisionRecipe, inputs: Inputs, say: Callable[[str], None]) -> Model:
    dedicate_process(threads=1)
    model = ensemble(recipe.name, [inputs.models[name] for name in recipe.parts], recipe.views)
    masked = [image for image in inputs.images if image.masks is not None]
    classes = [name for name in model.classes if any(name in (i.masks or {}) for i in masked)]
    cameras = {image.camera for image in masked}

    def is_healthy_example(image: LabelledImage) -> bool:
        return image.grade == 0 and image.camera in cameras

    def observe(examined: Examined) -> Observation:
        image, prediction = examined.image, examined.prediction
        if prediction is None:
            return Observation(None, {})
        wanted = classes if image.masks is not None or is_healthy_example(image) else []
        candidates = {c: find_candidates(examined, c, model.classes.index(c)) for c in wanted}
        case = Case(image, image_features(prediction, model.classes))
        return Observation(None if image.grade is None else case, candidates)

    images = [image for image in masked if image.fold in recipe.lesion_folds]
    images += _graded(recipe, inputs.images)
    say(f"Screening {len(images):,} images that the heads will learn from")
    seen = list(examine(images, model, observe))
    rules = {
        name: fit_rule(
            [each.candidates[name] for each in seen if each.candidates and not each.case],
            [each.candidates[name] for each in seen if each.candidates and each.case],
        )
        for name in classes
    }
    decision, scored = fit_heads([each.case for each in seen if each.case], classes, recipe)
    head = decision.heads.get("proliferative")
    if head is not None and head.weights.get(HIGH_RISK_PEAK, 0) > 0:
        # So `high_risk_score` is that head's probability, and its rows go with grade 4.
        slope = head.weights[HIGH_RISK_PEAK]
        rules["high_risk"] = LesionRule(least_peak=-head.bias / slope, slope=slope, bias=head.bias)
    say(f"Threshold {decision.threshold:.3f}. On the validation folds:")
    for camera in sorted({case.image.camera for case, _ in scored}):
        own = [(c.image.referable, score) for c, score in scored if c.image.camera == camera]
        sick, scores = np.array(own).T
        referred, once = 1.0 * (scores >= decision.threshold), np.ones(len(own))
        say(
            f"  {camera}: {len(own)} images, ROC area {roc_area(sick, scores, once):.3f}, "
            f"sensitivity {share(referred, sick):.3f}, "
            f"specificity {share(1 - referred, 1 - sick):.3f}"
        )
    return model.replace(lesion_rules=rules, decision=decision, notes=recipe.notes)


def _graded(recipe: DecisionRecipe, images: Sequence[LabelledImage]) -> list[LabelledImage]:
    usable = [
        image
        for image in images
        if image.grade is not None and not (image.grade == 0 and image.fold in recipe.healthy_folds)
    ]
    kept = [image for image in usable if image.fold in recipe.validation_folds]
    for camera in sorted({image.camera for image in usable}):
        rest = [i for i in usable if i.camera == camera and i.fold not in recipe.validation_folds]
        kept += Random(0).sample(rest, min(len(rest), recipe.most_per_camera or len(rest)))
    return kept
