"""Labels images that have no masks with the maps of trained models."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from screening.network.model import Model
from screening.network.prediction import sigmoid
from screening.network.predictor import Predictor
from screening.network.settings import Settings
from screening.retina.frame import Frame


def ensemble(name: str, parts: Sequence[Model], mirrored: bool = False) -> Model:
    """One model that holds the networks of all parts."""
    networks = tuple(
        network.model_copy(update={"mirrored": mirrored})
        for part in parts
        for network in part.settings.networks
    )
    weights = [network for part in parts for network in part.weights()]
    return Model.from_parts(Settings(name=name, networks=networks), weights)


class Teacher:
    def __init__(self, models: Sequence[Model], device: str) -> None:
        model = ensemble("teacher", models)
        self.classes = model.classes
        self._predictor = Predictor(model, device)

    def masks(self, frame: Frame, classes: Sequence[str]) -> list[NDArray[np.uint8]]:
        """A soft mask of the frame, 0..255, for each class."""
        logits = self._predictor.predict([frame])[0].logits
        size = frame.mask.shape[::-1]
        planes = (cv2.resize(logits[self.classes.index(name)], size) for name in classes)
        return [
            (255.5 * sigmoid(np.asarray(plane, np.float32))).astype(np.uint8) for plane in planes
        ]
