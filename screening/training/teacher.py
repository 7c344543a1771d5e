"""Marks lesions and landmarks on images that have only a grade, with trained networks."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from screening.findings.anatomy import Anatomy, find_anatomy
from screening.network.model import Model
from screening.network.prediction import MAP_STRIDE
from screening.network.predictor import Predictor
from screening.retina.frame import Frame

TEACHER_STRIDE = 8
"""Frame pixels to one cell of its maps."""


class Teacher:
    def __init__(self, model: Model, device: str) -> None:
        self.label = model.label
        networks = [each for each in model.settings.networks if each.architecture == "lesions"]
        self.classes = tuple(dict.fromkeys(name for each in networks for name in each.classes))
        self._indices = [model.classes.index(name) for name in self.classes]
        self._predictor = Predictor(model, device)

    def look(self, frame: Frame) -> tuple[NDArray[np.float16], NDArray[np.float64]]:
        """The highest logit in each cell, (height, width, class), and the landmarks.

        Those are the disc's x, y and diameter and the fovea's x and y, or not a number.
        """
        (found,) = self._predictor.predict([frame])
        logits = torch.tensor(found.logits[self._indices])
        highest = functional.max_pool2d(logits, TEACHER_STRIDE // MAP_STRIDE)
        anatomy = find_anatomy(found.landmarks)
        return highest.permute(1, 2, 0).half().numpy(), places_of(anatomy)


def places_of(anatomy: Anatomy) -> NDArray[np.float64]:
    disc = [np.nan] * 3 if anatomy.disc is None else [*anatomy.disc, anatomy.disc_diameter]
    return np.array([*disc, *([np.nan] * 2 if anatomy.fovea is None else anatomy.fovea)])
