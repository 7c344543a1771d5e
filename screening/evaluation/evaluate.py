"""Scores a model on a data set's test images."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from screening.datasets.labels import Dataset
from screening.errors import UsageError
from screening.evaluation.estimate import Estimate, measure_share
from screening.evaluation.examine import Examined, examine
from screening.evaluation.grading_scores import Gradings
from screening.evaluation.lesion_scores import ClassScores, Tally, lesion_figures, tally
from screening.evaluation.patch_scores import patch_figures
from screening.models.model import Model

Track = Callable[[Iterable[Any], int], Iterable[Any]]
"""Wraps a number of results to show progress."""


@dataclass(frozen=True)
class Evaluation:
    masked_images: int = 0
    graded_images: int = 0
    lesions: dict[str, Estimate] = field(default_factory=dict)
    grading: dict[str, Estimate] = field(default_factory=dict)
    graded_patients: int = 0
    patients: dict[str, Estimate] = field(default_factory=dict)
    """The figures of `grading` for each patient."""
    unread: list[str] = field(default_factory=list)
    patch_count: int = 0
    patches: dict[str, Estimate] = field(default_factory=dict)


def evaluate_patches(dataset: Dataset, model: Model) -> Evaluation:
    count, figures = patch_figures(dataset.test, model)
    return Evaluation(patch_count=count, patches=_defined(figures))


def evaluate(
    dataset: Dataset, model: Model, plots: Path | None = None, track: Track = lambda each, _: each
) -> Evaluation:
    classes = [name for name in dataset.classes if model.settings.class_of(name) in model.classes]
    images = [i for i in dataset.test if i.is_graded or (i.masks is not None and classes)]
    if not images:
        raise UsageError(f"{dataset.name} has no grades, and no masks of this model's classes.")

    def keep(examined: Examined) -> tuple[dict[str, Any], dict[str, Tally]]:
        wanted = classes if examined.image.masks is not None else []
        tallies = {name: tally(examined, name, model.settings) for name in wanted}
        return examined.findings.summary, tallies

    results = list(zip(images, track(examine(images, model, keep), len(images)), strict=True))
    masked = [(image, row, tallies) for image, (row, tallies) in results if tallies]
    graded = [(image, row) for image, (row, _) in results if image.is_graded]
    lesions: dict[str, Estimate | None] = {}
    grading: dict[str, Estimate | None] = {}
    by_patient: dict[str, Estimate | None] = {}
    people = len({image.patient for image, _ in graded})
    if masked:
        patients = [image.patient for image, _, _ in masked]
        scores = {name: ClassScores([tallies[name] for *_, tallies in masked]) for name in classes}
        ok = [row["status"] == "ok" for _, row, _ in masked]
        lesions = lesion_figures(scores, patients)
        lesions["share gradable"] = measure_share(np.array(ok, np.float64), patients)
    if graded:
        gradings = Gradings.of([image for image, _ in graded], [row for _, row in graded])
        grading = gradings.figures(model.classes)
        by_patient = (
            gradings.by_patient().figures(model.classes) if people < len(graded) else grading
        )
    if plots is not None:
        from screening.evaluation.plots import draw_lesion_curves, draw_referral_curves

        if masked:
            draw_lesion_curves(scores, len(masked), plots)
        if graded:
            draw_referral_curves(gradings, plots)
    unread = [str(image.path) for image, row in graded if row["status"] == "error"]
    return Evaluation(
        len(masked),
        len(graded),
        _defined(lesions),
        _defined(grading),
        people,
        _defined(by_patient),
        unread,
    )


def _defined(figures: dict[str, Estimate | None]) -> dict[str, Estimate]:
    return {title: figure for title, figure in figures.items() if figure is not None}
