"""Marks lesions and landmarks on images that have only a grade, with trained networks."""

from functools import reduce

import numpy as np
from numpy.typing import NDArray

from screening.findings.anatomy import Anatomy, find_anatomy
from screening.inference.parity import best_backend
from screening.inference.pipeline import Pipeline
from screening.models.model import Model
from screening.models.prediction import MAP_STRIDE
from screening.retina.frame import Frame

TEACHER_STRIDE = 8
"""Frame pixels to one cell of its maps."""


class Teacher:
    def __init__(self, model: Model, device: str) -> None:
        self.label = model.label
        networks = [each for each in model.settings.networks if each.architecture == "lesions"]
        self.classes = tuple(dict.fromkeys(name for each in networks for name in each.classes))
        self._indices = [model.classes.index(name) for name in self.classes]
        self._pipeline = Pipeline(model, None if device == "cpu" else best_backend(model))

    def look(self, frame: Frame) -> tuple[NDArray[np.float16], NDArray[np.float64]]:
        """The highest logit in each cell, (height, width, class), and the landmarks.

        Those are the disc's x, y and diameter and the fovea's x and y, or not a number.
        """
        found, side = self._pipeline.look(frame), TEACHER_STRIDE // MAP_STRIDE
        logits = found.logits[self._indices]
        rows = reduce(np.maximum, (logits[:, at::side] for at in range(side)))
        highest = reduce(np.maximum, (rows[..., at::side] for at in range(side)))
        places = places_of(find_anatomy(found.landmarks))
        return np.moveaxis(highest, 0, -1).astype(np.float16, order="C"), places


def places_of(anatomy: Anatomy) -> NDArray[np.float64]:
    disc = [np.nan] * 3 if anatomy.disc is None else [*anatomy.disc, anatomy.disc_diameter]
    return np.array([*disc, *([np.nan] * 2 if anatomy.fovea is None else anatomy.fovea)])
