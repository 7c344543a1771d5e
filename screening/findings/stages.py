"""The steps before and after the network. They need neither PyTorch nor Ray."""

import hashlib
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from screening.columns import lesion_schema
from screening.errors import ScreeningError
from screening.findings.anatomy import Anatomy, find_anatomy
from screening.findings.components import Components, checked_logits, find_components
from screening.findings.features import EXUDATE, image_features
from screening.findings.findings import Findings, blank_row, unread_row
from screening.findings.gradability import ungradable_reason
from screening.findings.lesions import in_frame, lesion_table
from screening.findings.referral import decide, weighed_features
from screening.models.model import Model
from screening.models.prediction import MAP_STRIDE, Prediction, sigmoid
from screening.reading.formats import open_photograph
from screening.reading.photograph import Photograph
from screening.reasons import Reason, Unfit
from screening.retina.exposure import Exposure, measure_exposure
from screening.retina.frame import Frame, frame_retina

EVIDENT = 0.9
"""A score from which disease may be what hides the landmarks."""
SURE_LANDMARK = 0.8
"""A picture that cannot be judged is still given a field, if its landmark is this plain."""


@dataclass(frozen=True)
class Prepared:
    """An image that is ready for the network, or the reason why it never will be."""

    facts: dict[str, Any]
    """The columns that are known without judging it."""
    frame: Frame | None = None
    exposure: Exposure | None = None
    reason: Reason | None = None
    detail: str | None = None


Room = Callable[[bytes, Photograph], AbstractContextManager[None]]
"""Held while a file's pixels are decoded."""


def prepare(data: bytes | Photograph, model: Model, room: Room | None = None) -> Prepared:
    """Decode a file's bytes and frame the retina. Bad bytes give a reason, never an exception."""
    facts: dict[str, Any] = {}
    try:
        if isinstance(data, Photograph):
            photograph = data
        else:
            facts.update(file_size=len(data), sha256=hashlib.sha256(data).hexdigest())
            photograph = open_photograph(data)
        facts.update(photograph.columns)
        if photograph.out_of_scope:
            raise Unfit(photograph.out_of_scope)
        with room(data, photograph) if room and isinstance(data, bytes) else nullcontext():
            frame = frame_retina(photograph, model.settings.preprocessing)
        if frame is None or (exposure := measure_exposure(frame)) is None:
            raise Unfit(Reason.NOT_FUNDUS)
        return Prepared(facts, frame, exposure)
    except Unfit as unfit:
        return Prepared(facts, reason=unfit.reason, detail=unfit.detail)


def describe(prepared: Prepared, prediction: Prediction | None, model: Model) -> Findings:
    """The image's row and its lesions. `prediction` is None when `prepared` has no frame."""
    if prepared.reason is not None:
        return _unjudged(model, prepared.reason, prepared.detail, prepared.facts)
    frame, settings, classes = prepared.frame, model.settings, model.classes
    assert frame is not None and prepared.exposure is not None and prediction is not None
    if not np.isfinite([*prediction.logits.max(axis=(1, 2)), *prediction.outputs.values()]).all():
        raise ScreeningError(f"The model {model.label} gives values that are not numbers.")
    anatomy = find_anatomy(prediction.landmarks)
    components, row = _find_lesions(prediction, frame, model)
    row |= prepared.facts | {"status": "ok", "action": "unjudged"}
    for output, column in (("retinopathy", "dr_score"), ("quality", "quality_score")):
        if output in prediction.outputs:
            row[column] = float(sigmoid(prediction.outputs[output]))
    if (decision := settings.decision) is not None:
        features = image_features(prediction, classes, frame, anatomy)
        judgement = decide(decision, features, _has_exudates_at_macula(components, anatomy))
        row = asdict(judgement) | row | {"action": judgement.action, "dr_score": judgement.dr_score}
        row |= {"features": {name: features[name] for name in weighed_features(decision)}}
        row |= {"grading": model.grading}

    field = anatomy.field if anatomy.looked_for else None
    refer = row["action"] != "clear"
    evident = max(row.get("referral_score") or 0, row.get("other_score") or 0) >= EVIDENT
    if reason := ungradable_reason(prepared.exposure, prediction.outputs, anatomy, refer, evident):
        sure = field in ("disc", "macula") and anatomy.sureness[field == "macula"] >= SURE_LANDMARK
        return _unjudged(model, reason, None, prepared.facts | {"field": field if sure else None})
    height, width = frame.mask.shape
    placed = {key: getattr(frame.geometry, key) for key in ("left", "top", "step_x", "step_y")}
    row |= anatomy.columns(frame.geometry)
    row |= {"field": field, "geometry": placed | {"width": width, "height": height}}
    geometry = frame.geometry.coarser(MAP_STRIDE)
    lesions = lesion_table(components, geometry, anatomy, settings)
    logits = dict(zip(classes, prediction.logits, strict=True))
    return Findings(blank_row(model) | row, lesions, geometry, logits, components)


def _unjudged(model: Model, reason: Reason, detail: str | None, facts: dict[str, Any]) -> Findings:
    return Findings(
        unread_row(model, reason, detail) | facts, lesion_schema(model.classes).empty_table()
    )


def _find_lesions(
    prediction: Prediction, frame: Frame, model: Model
) -> tuple[dict[str, Components], dict[str, Any]]:
    """Each class's lesions, and its columns."""
    logits, doubts = prediction.logits, prediction.doubts_of(model.classes)
    retina_cells = np.count_nonzero(frame.mask[::MAP_STRIDE, ::MAP_STRIDE])
    components, row = {}, {}
    for index, name in enumerate(model.classes):
        rule = model.settings.rule(name)
        components[name] = found = find_components(logits, index, rule.least_peak, doubts=doubts)
        highest = checked_logits(logits, doubts, logits[index].argmax()[None])[index, 0]
        row[f"{name}_score"] = float(rule.score(found.peaks[:, index].max(initial=highest)))
        row[f"{name}_count"] = len(found.ids)
        row[f"{name}_area"] = float(found.cells.sum() / retina_cells)
    return components, row


def _has_exudates_at_macula(components: dict[str, Components], anatomy: Anatomy) -> bool:
    if EXUDATE not in components:
        return False
    return bool((anatomy.fovea_distances(in_frame(components[EXUDATE])) <= 1).any())
