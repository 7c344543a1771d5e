"""Teaches a model a new finding. A copy of its lesion network learns it, so the rest is kept."""

from collections import Counter
from collections.abc import Sequence

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from screening.datasets.labels import LabelledImage
from screening.evaluation.pixels import best_cut
from screening.models.architectures import build_network
from screening.models.model import Model
from screening.models.precision import low_precision
from screening.models.prediction import MAP_STRIDE
from screening.models.unet import LESION_PRIOR_LOGIT
from screening.training.examples.lesions import DISC
from screening.training.examples.subject import Subject, centroids
from screening.training.methods.lesions import LesionTask
from screening.training.recipe import LesionRecipe, TeachRecipe

FIT = "F1 on the examples' own pixels"
PATCH = 192
OLD_SHARE = 0.22
"""Of the patches, those centered on a lesion of an old class."""
KNOWN_LOGIT = 2.0
"""Where an old class is this sure, the place is taken to show that and not the new finding."""
DISC_SIDE = 61
"""The optic disc is the brightest square of about this many frame pixels."""


class TeachTask(LesionTask):
    look_alike_share = 0.08

    def __init__(
        self, recipe: TeachRecipe, images: Sequence[LabelledImage], start: Model, device: str
    ) -> None:
        self.start = start
        known, weights = start.settings.networks[0], start.weights()[0]
        count, width = len(recipe.classes), weights["classify.weight"].shape[1]
        blank = {
            "classify.weight": np.zeros((count, width, 1, 1), np.float32),
            "classify.bias": np.full(count, LESION_PRIOR_LOGIT, np.float32),
        }
        shared = recipe.model_dump(exclude={"method"})
        lesions = LesionRecipe.model_construct(
            **shared, method="lesions", options=known.options, patch=PATCH, mined_share=OLD_SHARE
        )
        super().__init__(lesions, images, {**weights, **blank})
        marks = [mark.lesion_class for image in images for mark in image.marks]
        given = Counter([*marks, *(n for i in images if not i.marks for n in i.classes)])
        self.remark = "Given: " + ", ".join(f"{n} {name}" for name, n in sorted(given.items()))
        self._cuts = torch.zeros(count)
        self._mine_look_alikes(build_network(known, weights).eval(), torch.device(device))

    def _mine_look_alikes(self, old: nn.Module, device: torch.device) -> None:
        """Plain retina is everywhere. The old classes' lesions and the disc must be sought out."""
        old.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        for subject in self.training.labelled:
            with torch.no_grad(), low_precision(device):
                found = (old(subject.tensor(device))[0] > KNOWN_LOGIT).cpu().numpy()
            lesions = (centroids(each) * MAP_STRIDE for each in found)
            self.mistakes += [(subject, points) for points in lesions if len(points)]
            if DISC not in self.recipe.classes:
                self.training.look_alikes.append((subject, _disc(subject)))

    def validate(self, device: torch.device) -> dict[str, float]:
        """Also finds where each map is best cut. After a short training that is not at 0."""
        counts = self._count_pixels(self.training.labelled, device)
        fits, cuts = zip(*map(best_cut, counts), strict=True)
        self._cuts = torch.tensor(cuts)
        return super().validate(device) | {FIT: float(min(fits))}

    def model(self, weights: dict[str, Tensor]) -> Model:
        shifted = weights | {"classify.bias": weights["classify.bias"] - self._cuts}
        taught, old = super().model(shifted), self.start.settings
        settings = old.model_copy(
            update={
                "name": taught.name,
                "networks": (*old.networks, *taught.settings.networks),
                "notes": old.notes | {"taught_from": self.start.label} | taught.settings.notes,
            }
        )
        return Model.from_parts(settings, [*self.start.weights(), *taught.weights()])


def _disc(subject: Subject) -> NDArray[np.float64]:
    brightness = cv2.blur(subject.pixels[..., 1], (DISC_SIDE, DISC_SIDE))
    return np.array([cv2.minMaxLoc(brightness)[3]], np.float64)
