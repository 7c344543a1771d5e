"""Labelled images, whichever layout they came in."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from screening.datasets.other_findings import BORDERLINE, SERIOUS
from screening.errors import UsageError
from screening.reading.formats import open_photograph
from screening.reading.photograph import Photograph
from screening.reasons import Unfit
from screening.retina.frame import Frame, Preprocessing, frame_retina

FOLDS = 10
RIM_SLACK = 3
"""A mark may lie this many times the trimmed rim outside the retina's mask."""
NORMAL = "normal"
"""The class of examples that show no finding."""


@dataclass(frozen=True)
class Mark:
    """One lesion, in pixels of the photograph: its center, and its size if a box was drawn."""

    lesion_class: str
    x: float
    y: float
    width: float = 0.0
    height: float = 0.0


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
    maculopathy: bool | None = None
    """Whether exudates lie within one disc diameter of the fovea."""
    findings: frozenset[str] | None = None
    """What it shows besides retinopathy, by the names in `other_findings`."""
    disc: tuple[float, float] | None = None
    fovea: tuple[float, float] | None = None
    """Their centers, (x, y) in pixels of the photograph."""
    good_quality: bool | None = None
    clarity: float | None = None
    """0 where no vessel can be made out, 1 where the finest can."""
    report_only: bool = False
    """Nothing may learn from it, and no threshold may be picked on it."""
    marks: tuple[Mark, ...] = ()
    """Some of its lesions. Unlike masks, they say nothing of the rest of the retina."""
    patch_class: str | None = None
    """Set if the file is no whole photograph, but a patch cropped around one example."""

    @property
    def classes(self) -> set[str]:
        """Those of which it holds an example."""
        marked = {mark.lesion_class for mark in self.marks}
        return {*(self.masks or {}), *marked, *filter(None, [self.patch_class])}

    @property
    def fold(self) -> int:
        return zlib.crc32(self.patient.encode()) % FOLDS

    @property
    def referable(self) -> bool:
        return (self.grade or 0) >= 2 or bool(self.edema)

    @property
    def diseased(self) -> bool:
        """Whether it shows any retinopathy."""
        return bool(self.grade) or self.referable

    @property
    def serious(self) -> bool | None:
        """Whether it shows something other than retinopathy that must be referred."""
        if self.findings and self.findings & SERIOUS:
            return True
        # Advanced retinopathy brings fibrosis and laser scars, which no label mentions.
        unsure = (
            self.grade is None or self.grade >= 3 or not BORDERLINE.isdisjoint(self.findings or ())
        )
        return None if unsure else False

    @property
    def is_graded(self) -> bool:
        """Whether a person has said what it shows."""
        return self.grade is not None or bool(self.findings)

    @property
    def plainly_graded(self) -> bool:
        """Normal, or with retinopathy of a known grade. Referral is measured on these."""
        return self.grade is not None and (self.grade > 0 or not self.findings)

    def mask(self, lesion_class: str, width: int, height: int) -> NDArray[np.bool_]:
        """The class's (height, width) mask."""
        path = (self.masks or {}).get(lesion_class)
        if path is None:
            return np.zeros((height, width), bool)
        with Image.open(path) as image:
            return np.asarray(image.convert("L")) > 0

    def open(self) -> Photograph:
        try:
            return open_photograph(self.path.read_bytes())
        except OSError as error:
            raise UsageError(f"Cannot read {self.path}: {error.strerror}.") from error
        except Unfit as unfit:
            raise self._unusable(unfit) from unfit

    def frame(self, preprocessing: Preprocessing) -> Frame:
        try:
            frame = frame_retina(self.open(), preprocessing)
        except Unfit as unfit:
            raise self._unusable(unfit) from unfit
        if frame is None:
            raise UsageError(f"{self.path} shows no retina. Remove it from the data set.")
        for mark in self.marks:
            x, y = frame.geometry.to_frame(np.array([mark.x, mark.y])).astype(int)
            reach = RIM_SLACK * preprocessing.rim
            near = (slice(max(at - reach, 0), max(at + reach, 0)) for at in (y, x))
            if not frame.mask[tuple(near)].any():
                raise UsageError(
                    f"The mark at ({mark.x:g}, {mark.y:g}) is off the retina of {self.path}. "
                    "Give x across and y down, in the photograph's own pixels."
                )
        return frame

    def patch(self) -> NDArray[np.uint8]:
        """All of the file's (height, width, 3) RGB pixels."""
        try:
            return self.open().pixels(1.0)
        except Unfit as unfit:
            raise self._unusable(unfit) from unfit

    def frame_mask(self, labels: Iterable[str], frame: Frame) -> NDArray[np.uint8]:
        """The masks of these classes together, in the frame, 0..255."""
        geometry, (height, width) = frame.geometry, frame.mask.shape
        size = geometry.photograph_width, geometry.photograph_height
        masks = [self.mask(label, *size) for label in labels if label in (self.masks or {})]
        if not masks:
            return np.zeros_like(frame.mask)
        levels = reduce(np.logical_or, masks).view(np.uint8) * np.uint8(255)
        return geometry.paint_on_frame(levels, width, height)

    def check(self) -> None:
        """Refuse a mask that is not a picture of the photograph's size, or a mark outside it."""
        if not self.masks and not self.marks:
            return
        photograph = self.open()
        for mark in self.marks:
            if not (-1 < mark.x <= photograph.width and -1 < mark.y <= photograph.height):
                raise UsageError(
                    f"The mark at ({mark.x:g}, {mark.y:g}) is outside {self.path}, which is "
                    f"{photograph.width} x {photograph.height}. Give x and y in its pixels."
                )
        try:
            for path in (self.masks or {}).values():
                with Image.open(path) as mask:
                    if mask.size != (photograph.width, photograph.height):
                        raise UsageError(
                            f"The mask {path} is {mask.width} x {mask.height}, but its photograph "
                            f"is {photograph.width} x {photograph.height}. Save it at that size."
                        )
        except OSError as error:
            raise UsageError(f"Cannot read a mask of {self.path}: {error}") from error

    def _unusable(self, unfit: Unfit) -> UsageError:
        return UsageError(f"Cannot use {self.path}. {unfit.detail}")


@dataclass(frozen=True)
class Dataset:
    name: str
    images: tuple[LabelledImage, ...] = ()
    classes: tuple[str, ...] = ()
    """The classes that its masks, marks or patches cover."""

    @property
    def training(self) -> list[LabelledImage]:
        return [image for image in self.images if not image.report_only]

    @property
    def test(self) -> list[LabelledImage]:
        """The report-only images, or all of them where the layout sets none aside."""
        return [image for image in self.images if image.report_only] or list(self.images)


def evenly_by_camera(images: Sequence[LabelledImage], most: int) -> list[LabelledImage]:
    """Up to `most` of each camera."""
    kept = []
    for camera in sorted({image.camera for image in images}):
        own = [image for image in images if image.camera == camera]
        kept += own[:: -(-len(own) // most)]
    return kept
