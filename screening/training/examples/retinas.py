"""Whole retinas at half a frame's size, kept on a disk so that they need not fit in memory."""

import hashlib
import random
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
import torch
from numpy.typing import NDArray

from screening.datasets.labels import LabelledImage
from screening.errors import make_folder
from screening.models.classifier import REDUCTION
from screening.retina.frame import Frame
from screening.training.examples.legible import read_legible
from screening.training.examples.lesions import DISC
from screening.training.examples.subject import PREPROCESSING
from screening.training.examples.teacher import Teacher

QUALITY = 97
"""Of the JPEG in which the pixels are kept. It moves a level by less than a camera's noise does."""


@dataclass(frozen=True)
class Retina:
    """Lengths are in its own pixels. What is unknown is not a number."""

    pixels: NDArray[np.uint8]
    """(height, width, 3) RGB."""
    mask: NDArray[np.uint8]
    lesions: NDArray[np.float16]
    """(height, width, class): the teacher's logits, by `Teacher.look`."""
    disc: NDArray[np.float64]
    """x, y and diameter."""
    fovea: NDArray[np.float64]


class Retinas:
    def __init__(
        self, images: Sequence[LabelledImage], cache: Path | None, teacher: Teacher | None = None
    ) -> None:
        """Without a `cache`, the files last as long as this does."""
        self._teacher = teacher
        self._scratch = None if cache else tempfile.TemporaryDirectory(prefix="screening-")
        self._folder = Path(self._scratch.name) if self._scratch else Path(cache or "")
        make_folder(self._folder)
        # Workers that share a cache each take their own order, and so share the work.
        shuffled = random.Random().sample(images, len(images))
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            legible, self.remark = read_legible(shuffled, self._store, pool.map)
        self._files = {image.path: file for image, file in legible}
        self.images = [image for image in images if image.path in self._files]

    def read(self, image: LabelledImage) -> Retina:
        with np.load(self._files[image.path]) as stored:
            pixels = simplejpeg.decode_jpeg(stored["pixels"])
            mask = np.unpackbits(stored["mask"]).reshape(pixels.shape[:2])
            return Retina(pixels, mask, stored["lesions"], stored["disc"], stored["fovea"])

    def _store(self, image: LabelledImage) -> Path:
        found = image.path.stat()
        teacher = self._teacher and self._teacher.label
        key = (image.path, found.st_size, found.st_mtime_ns, image.disc, image.fovea, teacher)
        file = self._folder / f"{hashlib.sha256(repr(key).encode()).hexdigest()}.npz"
        if file.exists():
            return file
        frame = image.frame(PREPROCESSING)
        mask = frame.mask[::REDUCTION, ::REDUCTION]
        pixels = cv2.resize(frame.pixels, mask.shape[::-1], interpolation=cv2.INTER_AREA)
        lesions, places = np.zeros((1, 1, 0), np.float16), _marked_places(image, frame)
        if self._teacher is not None:
            lesions, places = self._teacher.look(frame)
        with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as partial:
            np.savez(
                partial,
                pixels=np.frombuffer(simplejpeg.encode_jpeg(pixels, QUALITY), np.uint8),
                mask=np.packbits(mask),
                lesions=lesions,
                disc=(places[:3] - [0.5, 0.5, 0]) / REDUCTION,
                fovea=(places[3:] - 0.5) / REDUCTION,
            )
        Path(partial.name).replace(file)
        return file


def _marked_places(image: LabelledImage, frame: Frame) -> NDArray[np.float64]:
    """The disc's x, y and diameter and the fovea's x and y in the frame, by the image's labels."""
    unknown = (np.nan, np.nan)
    disc, fovea = frame.geometry.to_frame(np.array([image.disc or unknown, image.fovea or unknown]))
    rows, columns = np.nonzero(image.frame_mask([DISC], frame) > 127)
    if len(rows):
        return np.array([columns.mean(), rows.mean(), 2 * np.sqrt(len(rows) / np.pi), *fovea])
    return np.array([*disc, np.nan, *fovea])
