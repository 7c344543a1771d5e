"""A training image held in memory as the network sees it, with its labels in the same frame."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from screening.retina.frame import Frame, Preprocessing
from screening.retina.normalize import normalize

PREPROCESSING = Preprocessing()

ZERO = 2**15
UNIT = 256
"""Normalized pixels are kept as `ZERO + UNIT * value`, in half of float32's memory."""


@dataclass
class Subject:
    pixels: NDArray[np.uint16]
    """(height, width, 3)."""
    retina: NDArray[np.uint8]
    """(height, width): 1 on the retina."""
    targets: NDArray[np.uint8] | None
    """(height, width, class): 255 where a pixel is all lesion. None for a healthy eye."""
    unsure: NDArray[np.uint8] | None = None
    """(height, width): 255 where nobody knows the target. None if every lesion is labelled."""

    def tensor(self, device: torch.device) -> torch.Tensor:
        """(1, 3, height, width) normalized pixels."""
        return torch.from_numpy(unpack(self.pixels))[None].permute(0, 3, 1, 2).to(device)


def unpack(pixels: NDArray[np.uint16]) -> NDArray[np.float32]:
    return np.asarray((pixels.astype(np.float32) - ZERO) / UNIT, np.float32)


def make_subject(frame: Frame, masks: Sequence[NDArray[np.uint8]] = ()) -> Subject:
    pixels, retina = torch.from_numpy(frame.pixels), torch.from_numpy(frame.mask)
    values = normalize(pixels[None], retina[None], PREPROCESSING)[0].permute(1, 2, 0).numpy()
    packed = (values * UNIT + (ZERO + 0.5)).clip(0, 2 * ZERO - 1).astype(np.uint16)
    return Subject(packed, frame.mask, np.dstack(masks) if masks else None)


def centroids(mask: NDArray[np.bool_]) -> NDArray[np.float64]:
    """The (n, 2) centers of a mask's connected components."""
    return np.asarray(cv2.connectedComponentsWithStats(mask.view(np.uint8))[3][1:], np.float64)
