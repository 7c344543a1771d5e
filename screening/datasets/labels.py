"""Labelled images, whichever layout they came in."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from screening.errors import UsageError
from screening.reading.formats import open_photograph
from screening.reasons import Unfit

FOLDS = 10


@dataclass(frozen=True)
class LabelledImage:
    """A photograph with what is known about it. None means that nobody said."""

    path: Path
    patient: str
    """Images that share this stay on one side of every split."""
    camera: str
    """Its data set's name."""
    masks: Mapping[str, Path] | None = None
    """By class. A class of the data set with no mask here is absent from the image."""
    grade: int | None = None
    edema: bool | None = None
    good_quality: bool | None = None
    clarity: float | None = None
    """0 where no vessel can be made out, 1 where the finest can."""
    report_only: bool = False
    """Nothing may learn from it, and no threshold may be picked on it."""

    @property
    def fold(self) -> int:
        return zlib.crc32(self.patient.encode()) % FOLDS

    @property
    def referable(self) -> bool:
        return (self.grade or 0) >= 2 or bool(self.edema)

    def mask(self, lesion_class: str, width: int, height: int) -> NDArray[np.bool_]:
        """The class's (height, width) mask."""
        path = (self.masks or {}).get(lesion_class)
        if path is None:
            return np.zeros((height, width), bool)
        with Image.open(path) as image:
            return np.asarray(image.convert("L")) > 0

    def check_masks(self) -> None:
        """Refuse a mask that is not a picture of the photograph's size."""
        if not self.masks:
            return
        try:
            photograph = open_photograph(self.path.read_bytes())
            for path in self.masks.values():
                with Image.open(path) as mask:
                    if mask.size != (photograph.width, photograph.height):
                        raise UsageError(
                            f"The mask {path} is {mask.width} x {mask.height}, but its photograph "
                            f"is {photograph.width} x {photograph.height}. Save it at that size."
                        )
        except (OSError, Unfit) as error:
            raise UsageError(f"Cannot read {self.path} and its masks: {error}") from error


@dataclass(frozen=True)
class Dataset:
    name: str
    images: tuple[LabelledImage, ...] = ()
    classes: tuple[str, ...] = ()
    """The classes that its masks cover."""

    @property
    def training(self) -> list[LabelledImage]:
        return [image for image in self.images if not image.report_only]

    @property
    def test(self) -> list[LabelledImage]:
        """The report-only images, or all of them where the layout sets none aside."""
        return [image for image in self.images if image.report_only] or list(self.images)
