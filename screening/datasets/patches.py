"""Cuts labelled images into patches, in the manner of Lam et al. (2018)."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest

import cv2
import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray

from screening.datasets.labels import NORMAL, LabelledImage
from screening.models.papers.sliding_window import PATCH
from screening.models.settings import ModelSettings
from screening.retina.frame import Frame
from screening.retina.normalize import normalize

PUBLISHED_COUNTS = {
    NORMAL: 715,
    "microaneurysm": 260,
    "hemorrhage": 128,
    "exudate": 106,
    "high_risk": 115,
}
HEALTHY_SHARE = 139 / 715
"""Of the paper's normal patches, those from healthy eyes."""
SIDES = (25, 1050)
"""The smallest and the largest patch, in frame pixels."""
COVER = (0.05, 0.5)
"""The share of a patch that its lesion covers."""
NORMAL_SIDES = (25, 256)
"""As for most lesions, so that the scale of a patch does not give its class away."""
WIDE_SIDES = (64, 160)
"""About a window's side. A microaneurysm covers under 1% of that."""
POINT_SIDES = (96, 320)
"""For a lesion whose size nobody gave."""
MARK_RADIUS = 24
"""How far a normal patch keeps from a marked point."""
BRIGHT_SHARE = 0.15
"""Of the normal patches, those on the brightest places: the optic disc, and reflections."""
SPARE = 3
"""Some images lack a class, so each offers this many times its equal share."""
TRIES = 20

Box = tuple[slice, slice]


@dataclass(frozen=True)
class Patch:
    pixels: NDArray[np.uint8]
    """(PATCH, PATCH, 3) RGB."""
    lesion_class: str
    image: LabelledImage
    contrast: float = np.nan
    """How far its masked lesion's green is from the rest of the patch's, as a share of that."""


def published_counts(classes: Sequence[str], share: float = 1.0) -> dict[str, int]:
    """A class that the paper lacks gets as many as its commonest finding."""
    usual = PUBLISHED_COUNTS["microaneurysm"]
    return {name: round(share * PUBLISHED_COUNTS.get(name, usual)) for name in (NORMAL, *classes)}


def cut_patches(
    images: Sequence[LabelledImage],
    counts: Mapping[str, int],
    settings: ModelSettings,
    wide_share: float = 0.0,
) -> list[Patch]:
    """Up to `counts` of each class, spread evenly over the images, and all ready-made patches.

    `wide_share` of the small lesions are shown as a window sees them, and not as the paper cuts.
    """
    patches = [
        Patch(_resize(image.patch()), name, image)
        for image in images
        if (name := settings.class_of(image.patch_class or "")) in (NORMAL, *settings.classes)
    ]
    labelled = [image for image in images if image.masks is not None or image.marks]
    healthy = [image for image in images if image.grade == 0 and image not in labelled]
    normal = counts.get(NORMAL, 0)
    of_healthy = round(normal * (HEALTHY_SHARE if labelled else 1)) if healthy else 0
    for group, wanted in (
        (labelled, {**counts, NORMAL: normal - of_healthy}),
        (healthy[: of_healthy // 4 + 1], {NORMAL: of_healthy}),
    ):
        sources = {
            name: [image for image in group if _offers(image, name, settings)] for name in wanted
        }
        offered: dict[str, list[list[Patch]]] = {name: [] for name in wanted}
        for image in group:
            if names := [name for name in wanted if image in sources[name]]:
                cutter = _Cutter(image, settings)
                for name in names:
                    most = -(-SPARE * wanted[name] // len(sources[name]))
                    offered[name].append(list(islice(cutter.patches(name, wide_share), most)))
        for name, count in wanted.items():
            patches += islice(filter(None, chain(*zip_longest(*offered[name]))), count)
    return patches


def _offers(image: LabelledImage, name: str, settings: ModelSettings) -> bool:
    # Beside a few marks, a graded eye has many lesions that nobody marked.
    if name == NORMAL:
        return image.masks is not None or not image.grade
    return name in map(settings.class_of, image.classes)


class _Cutter:
    """One image in the model's frame. The same file always gives the same patches."""

    def __init__(self, image: LabelledImage, settings: ModelSettings) -> None:
        self._image, self._settings = image, settings
        self._frame = frame = image.frame(settings.preprocessing)
        self._random = np.random.default_rng(zlib.crc32(image.path.name.encode()))
        planes = torch.from_numpy(frame.pixels)[None], torch.from_numpy(frame.mask)[None]
        levels = normalize(*planes, settings.preprocessing)[0].permute(1, 2, 0)
        self._pixels = levels.mul_(255).round_().to(torch.uint8).numpy()
        self._masks = {
            name: image.frame_mask([name, *settings.merged.get(name, ())], frame) > 127
            for name in settings.classes
        }
        self._taken = np.logical_or.reduce(list(self._masks.values())).view(np.uint8)
        for _, center, area in (mark for mark in self._marks() if mark[0] != NORMAL):
            cv2.circle(
                self._taken, center.astype(int).tolist(), max(int(area**0.5), MARK_RADIUS), 1, -1
            )

    def patches(self, name: str, wide_share: float) -> Iterator[Patch]:
        for box in self._normal_boxes() if name == NORMAL else self._lesion_boxes(name, wide_share):
            pixels, contrast = self._pixels[box], np.nan
            if name != NORMAL and 0 < (lesion := self._masks[name][box]).mean() < 1:
                inside, around = pixels[lesion, 1].mean(), np.median(pixels[~lesion, 1])
                contrast = abs(inside - around) / max(around, 1)
            yield Patch(_resize(pixels), name, self._image, contrast)

    def _lesion_boxes(self, name: str, wide_share: float) -> Iterator[Box]:
        mask = self._masks[name]
        _, _, stats, centers = cv2.connectedComponentsWithStats(mask.view(np.uint8))
        lesions = list(zip(centers[1:], np.asarray(stats)[1:, cv2.CC_STAT_AREA], strict=True))
        lesions += [(center, area) for kind, center, area in self._marks() if kind == name]
        for index in self._random.permutation(len(lesions)):
            center, area = lesions[index]
            sides = ((area / COVER[1]) ** 0.5, (area / COVER[0]) ** 0.5) if area else POINT_SIDES
            if sides[1] < SIDES[0]:
                continue
            if sides[0] < WIDE_SIDES[0] and self._random.random() < wide_share:
                sides = WIDE_SIDES
            box = _box(center, sides, self._frame, self._random)
            # Nobody would offer a patch as an example of one class if it showed more of another.
            others = (self._masks[other][box].sum() for other in self._masks if other != name)
            if sum(others) <= mask[box].sum() / 4:
                yield box

    def _normal_boxes(self) -> Iterator[Box]:
        for kind, marked, _ in self._marks():
            if kind == NORMAL:
                yield _box(marked, WIDE_SIDES, self._frame, self._random)
        anywhere = np.argwhere(self._frame.mask[::8, ::8])
        if not len(anywhere):
            return
        brightness = self._pixels[::8, ::8, 1][tuple(anywhere.T)]
        bright = anywhere[brightness >= np.percentile(brightness, 99)]
        failures = 0
        while failures < TRIES:
            places = bright if self._random.random() < BRIGHT_SHARE else anywhere
            center = places[self._random.integers(len(places)), ::-1] * 8.0
            box = _box(center, NORMAL_SIDES, self._frame, self._random)
            failures = failures + 1 if self._taken[box].any() else 0
            if not failures:
                yield box

    def _marks(self) -> Iterator[tuple[str, NDArray[np.float64], float]]:
        """Each mark's class, center and area, in the frame."""
        geometry = self._frame.geometry
        for mark in self._image.marks:
            area = np.pi / 4 * mark.width / geometry.step_x * mark.height / geometry.step_y
            center = geometry.to_frame(np.array([mark.x, mark.y]))
            yield self._settings.class_of(mark.lesion_class), center, area


def _box(
    center: NDArray[np.floating], sides: tuple[float, float], frame: Frame, random: Generator
) -> Box:
    """A box of a random size and shape around `center`, cut off at the frame's edge."""
    side = np.exp(random.uniform(*np.log(np.clip(sides, *SIDES))))
    half = side / 2 * (4 / 3) ** (random.uniform(-0.5, 0.5) * np.array([1, -1]))
    size = np.array(frame.mask.shape[::-1])
    left, top = np.clip(center - half, 0, size - 1).round().astype(int)
    right, bottom = np.clip(center + half + 1, 1, size).round().astype(int)
    return slice(top, bottom), slice(left, right)


def _resize(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    how = cv2.INTER_AREA if min(pixels.shape[:2]) > PATCH else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(pixels, (PATCH, PATCH), interpolation=how), np.uint8)
