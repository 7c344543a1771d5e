"""Marks lesions on images that have only a grade, with a trained model's maps."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from screening.network.model import Model
from screening.network.prediction import MAP_STRIDE
from screening.network.predictor import Predictor
from screening.retina.frame import Frame


class Teacher:
    def __init__(self, model: Model, device: str) -> None:
        self.classes = model.classes
        self._predictor = Predictor(model, device)

    def hints(self, frame: Frame, stride: int) -> NDArray[np.uint8]:
        """(height, width, class): the highest probability, 0..255, in each square of `stride`."""
        logits = torch.tensor(self._predictor.predict([frame])[0].logits)
        highest = functional.max_pool2d(logits, stride // MAP_STRIDE).sigmoid()
        return (255.5 * highest).permute(1, 2, 0).numpy().astype(np.uint8)
