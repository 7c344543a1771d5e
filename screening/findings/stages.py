"""The steps before and after the network. They need neither PyTorch nor Ray."""

import hashlib
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from screening.columns import lesion_schema
from screening.errors import ScreeningError
from screening.findings.components import Components, find_components
from screening.findings.decision import decide
from screening.findings.features import image_features
from screening.findings.findings import Findings, blank_row, unread_row
from screening.findings.fitness import unfit_reason
from screening.network.model import Model
from screening.network.prediction import MAP_STRIDE, Prediction, sigmoid
from screening.network.settings import Settings
from screening.reading.formats import open_photograph
from screening.reading.photograph import Photograph
from screening.reasons import Reason, Unfit
from screening.retina.exposure import Exposure, measure_exposure
from screening.retina.frame import Frame, frame_retina
from screening.retina.geometry import Geometry


@dataclass(frozen=True)
class Prepared:
    """An image that is ready for the network, or the reason why it never will be."""

    facts: dict[str, Any]
    """The columns that are known without judging it."""
    frame: Frame | None = None
    exposure: Exposure | None = None
    reason: Reason | None = None
    detail: str | None = None


def prepare(data: bytes | Photograph, model: Model, opened: Photograph | None = None) -> Prepared:
    """Decode a file's bytes and frame the retina. Bad bytes give a reason, never an exception.

    `opened` is the file's photograph, if another decoder has already read it.
    """
    facts: dict[str, Any] = {}
    try:
        if isinstance(data, Photograph):
            photograph = data
        else:
            facts.update(file_size=len(data), sha256=hashlib.sha256(data).hexdigest())
            photograph = opened or open_photograph(data)
        for column in ("width", "height", "patient_id", "eye", "taken_on"):
            facts[column] = getattr(photograph, column)
        frame = frame_retina(photograph, model.settings.preprocessing)
        if frame is None or (exposure := measure_exposure(frame)) is None:
            raise Unfit(Reason.NOT_FUNDUS)
        return Prepared(facts, frame, exposure)
    except Unfit as unfit:
        return Prepared(facts, reason=unfit.reason, detail=unfit.detail)


def describe(prepared: Prepared, prediction: Prediction | None, model: Model) -> Findings:
    """The image's row and its lesions. `prediction` is None when `prepared` has no frame."""
    reason, detail = prepared.reason, prepared.detail
    if reason is None:
        assert prediction is not None
        try:
            return _judge(prepared, prediction, model)
        except Unfit as unfit:
            reason, detail = unfit.reason, unfit.detail
    row = unread_row(model, reason, detail) | prepared.facts
    return Findings(row, lesion_schema(model.classes).empty_table())


def _judge(prepared: Prepared, prediction: Prediction, model: Model) -> Findings:
    frame, settings, classes = prepared.frame, model.settings, model.classes
    assert frame is not None and prepared.exposure is not None
    highest = prediction.logits.max(axis=(1, 2))
    if not np.isfinite([*highest, *prediction.outputs.values()]).all():
        raise ScreeningError(f"The model {model.label} gives values that are not numbers.")
    row = blank_row(model) | prepared.facts | {"status": "ok", "action": "unjudged"}
    if "retinopathy" in prediction.outputs:
        row["dr_score"] = float(sigmoid(prediction.outputs["retinopathy"]))
    if settings.decision is not None:
        judgement = decide(settings.decision, image_features(prediction, classes))
        row |= asdict(judgement) | {"action": "refer" if judgement.referable else "clear"}
    if reason := unfit_reason(prepared.exposure, prediction.outputs, row["action"] != "clear"):
        raise Unfit(reason)
    if "quality" in prediction.outputs:
        row["quality_score"] = float(sigmoid(prediction.outputs["quality"]))

    retina_cells = np.count_nonzero(frame.mask[::MAP_STRIDE, ::MAP_STRIDE])
    components = {}
    for index, name in enumerate(classes):
        rule = settings.rule(name)
        components[name] = found = find_components(prediction.logits, index, rule.least_peak)
        row[f"{name}_score"] = float(rule.score(highest[index]))
        row[f"{name}_count"] = len(found.ids)
        row[f"{name}_area"] = float(found.cells.sum() / retina_cells)
    geometry = frame.geometry.coarser(MAP_STRIDE)
    lesions = _lesion_table(components, geometry, settings)
    logits = dict(zip(classes, prediction.logits, strict=True))
    return Findings(row, lesions, geometry, logits, components)


def _lesion_table(
    components: dict[str, Components], geometry: Geometry, settings: Settings
) -> pa.Table:
    classes, found = tuple(components), components.values()
    if not classes:
        return lesion_schema(classes).empty_table()
    places = [each.columns(geometry) for each in found]
    columns = {key: np.concatenate([place[key] for place in places]) for key in places[0]}
    peaks = np.concatenate([each.peaks for each in found])
    scores = np.stack([settings.rule(name).score(peaks[:, i]) for i, name in enumerate(classes)], 1)
    own = np.repeat(np.arange(len(classes)), [len(each.ids) for each in found])
    return pa.table(
        {
            "path": pa.nulls(len(own)),
            "run_id": pa.nulls(len(own)),
            "lesion_class": [classes[index] for index in own],
            "score": scores[np.arange(len(own)), own],
            **columns,
            **{f"{name}_score": scores[:, index] for index, name in enumerate(classes)},
        },
        lesion_schema(classes),
    )
