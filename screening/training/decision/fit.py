"""Joins trained networks in one model, and fits what turns their output into a decision."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from random import Random

import numpy as np

from screening.datasets.labels import LabelledImage
from screening.evaluation.estimate import share
from screening.evaluation.examine import Examined, examine
from screening.evaluation.grading_scores import auroc
from screening.findings.anatomy import find_anatomy
from screening.findings.features import image_features
from screening.findings.gradability import ungradable_reason
from screening.findings.referral import decide
from screening.inference.process import dedicate_process
from screening.models.ensemble import ensemble
from screening.models.model import Model
from screening.models.settings import Decision, LesionRule
from screening.training.decision.heads import HIGH_RISK_PEAK, SPLITS, HeadExample, fit_heads
from screening.training.decision.lesion_rules import Candidates, find_candidates, fit_rule
from screening.training.decision.thresholds import pick_thresholds
from screening.training.inputs import Inputs
from screening.training.quantization.quantize import with_int8
from screening.training.recipe import DecisionRecipe


@dataclass(frozen=True)
class Observation:
    case: HeadExample | None
    candidates: dict[str, Candidates]


def fit_decision(recipe: DecisionRecipe, inputs: Inputs, say: Callable[[str], None]) -> Model:
    dedicate_process(threads=1)
    model = ensemble(recipe.name, [inputs.models[name] for name in recipe.parts], recipe.views)
    if recipe.int8:  # The heads learn from what they will be given.
        model = with_int8(model, inputs.images, say)
    masked = [image for image in inputs.images if image.masks is not None]
    classes = [name for name in model.classes if any(name in (i.masks or {}) for i in masked)]

    def observe(examined: Examined) -> Observation:
        image, prepared, prediction = examined.image, examined.prepared, examined.prediction
        if prediction is None or prepared.frame is None or prepared.exposure is None:
            return Observation(None, {})
        anatomy = find_anatomy(prediction.landmarks)
        case = HeadExample(
            image,
            image_features(prediction, model.classes, prepared.frame, anatomy),
            ungradable_reason(prepared.exposure, prediction.outputs, anatomy, refer=False) is None,
        )
        # The second look has seen all but the validation folds.
        unseen = image.fold in recipe.validation_folds
        healthy = image.grade == 0 and image.plainly_graded and unseen and not case.small
        wanted = classes if image.masks is not None or healthy else []
        candidates = {name: find_candidates(examined, name, model.classes) for name in wanted}
        return Observation(case if image.is_graded else None, candidates)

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
    cases = [each.case for each in seen if each.case]
    heads, by_split = fit_heads(cases, classes, recipe.validation_folds)
    held_out = [case for case in cases if case.image.fold in recipe.validation_folds]
    thresholds = pick_thresholds(held_out, by_split, recipe)
    decision = Decision(heads=heads, **thresholds)
    head = decision.heads.get("proliferative")
    if head is not None and head.weights.get(HIGH_RISK_PEAK, 0) > 0:
        # So `high_risk_score` is that head's probability, and its rows go with grade 4.
        slope = head.weights[HIGH_RISK_PEAK]
        rules["high_risk"] = LesionRule(least_peak=-head.bias / slope, slope=slope, bias=head.bias)
    say(f"Threshold {decision.threshold:.3f}. On the validation folds:")
    for line in _validation(held_out, [Decision(heads=each, **thresholds) for each in by_split]):
        say(line)
    return model.replace(lesion_rules=rules, decision=decision, notes=recipe.notes)


def _validation(cases: Sequence[HeadExample], by_split: Sequence[Decision]) -> Iterator[str]:
    graded = [case for case in cases if case.image.plainly_graded]
    for camera in sorted({case.image.camera for case in graded}):
        own = [
            (
                case.image.referable,
                judged.referral_score,
                judged.action == "clear" and case.clearable,
            )
            for case in graded
            if case.image.camera == camera
            for judged in [decide(by_split[case.image.fold % SPLITS], case.features)]
        ]
        sick, scores, cleared = np.array(own).T
        with np.errstate(invalid="ignore"):
            area = auroc(sick, scores, np.ones(len(own)))
            sensitivity, specificity = share(1 - cleared, sick), share(cleared, 1 - sick)
        yield (
            f"  {camera}: {len(own)} images, AUROC {area:.3f}, "
            f"sensitivity {sensitivity:.3f}, specificity {specificity:.3f}"
        )


def _graded(recipe: DecisionRecipe, images: Sequence[LabelledImage]) -> list[LabelledImage]:
    kept = [image for image in images if image.is_graded and image.fold in recipe.validation_folds]
    for camera in sorted({image.camera for image in images}):
        too_clean = recipe.healthy_folds if camera in (recipe.healthy_data or [camera]) else []
        rest = [
            image
            for image in images
            if image.camera == camera
            and image.plainly_graded
            and image.fold not in recipe.validation_folds
            and not (image.grade == 0 and image.fold in too_clean)
        ]
        kept += Random(0).sample(rest, min(len(rest), recipe.most_per_camera or len(rest)))
    return kept
