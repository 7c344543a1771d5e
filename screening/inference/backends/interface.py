"""What every back end takes and gives. None of it needs PyTorch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import cv2
import numpy as np
from numpy.typing import NDArray

from screening.models.prediction import MAP_STRIDE, NO_LESION, Prediction
from screening.retina.frame import interior_of


class Picture(NamedTuple):
    """The part of a frame that the networks see."""

    pixels: NDArray[np.uint8]
    """(height, width, 3) RGB."""
    mask_bits: NDArray[np.uint8]
    """(height, width / 8): the mask, packed by `numpy.packbits`."""

    def planes(self) -> tuple[NDArray[np.uint8], NDArray[np.uint8], NDArray[np.bool_]]:
        """The pixels, the mask, and its interior on a map."""
        mask = np.unpackbits(self.mask_bits, axis=1)
        return np.require(self.pixels, requirements=("C", "W")), mask, interior_of(mask, MAP_STRIDE)


class ClassMap(NamedTuple):
    """One class's logits over the frame, as finely as its network gives them."""

    height: int
    width: int
    logits: NDArray[np.floating]
    """Flat."""
    cells: NDArray[np.int32] | None = None
    """The flat index of each, if only those that matter are given."""


@dataclass(frozen=True)
class Response:
    """A `Prediction` in the small form that travels between devices and nodes."""

    maps: Sequence[ClassMap]
    outputs: Mapping[str, float]
    landmarks: NDArray[np.floating] | None
    doubts: Mapping[str, NDArray[np.floating]]

    def expand(self, mask: NDArray[np.uint8]) -> Prediction:
        around = ~interior_of(mask, MAP_STRIDE)
        logits = np.empty((len(self.maps), *around.shape), np.float32)
        for plane, (height, width, values, cells) in zip(logits, self.maps, strict=True):
            if cells is not None:
                plane.fill(NO_LESION)
                plane.ravel()[cells] = values
            elif (height, width) == plane.shape:
                plane.ravel()[:] = values
            else:
                cv2.resize(values.reshape(height, width).astype(np.float32), plane.T.shape, plane)
                np.putmask(plane, around, NO_LESION)
        return Prediction(
            logits,
            self.outputs,
            None if self.landmarks is None else self.landmarks.astype(np.float32),
            {name: plane.astype(np.float32) for name, plane in self.doubts.items()},
        )


class Backend(Protocol):
    device: str
    precision: str

    def run(self, pictures: Sequence[Picture]) -> list[Response]:
        """No response depends on the other pictures. Several threads may call this at once."""
