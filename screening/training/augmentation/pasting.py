"""Sets cropped patches into whole retinas, since the lesion network sees nothing else."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from screening.datasets.labels import NORMAL, LabelledImage, Mark
from screening.demo import diseased_retina
from screening.errors import UsageError
from screening.reading.photograph import photograph_from_array
from screening.retina.frame import Frame, frame_retina
from screening.training.examples.subject import PREPROCESSING

GUESSED_SIDE = 64
"""Frame pixels across the median patch, where nothing gives its scale."""
MOST_SIDE = 320
COPIES = 3
"""Each patch is set in this many places, unless that would take too many retinas."""
MOST_RETINAS = 60
FADE = 0.2
"""The share of a patch's side, at each edge, over which it fades into the retina."""


def paste_patches(
    patches: Sequence[LabelledImage], hosts: Sequence[Frame], retina_width: int | None
) -> Iterator[tuple[Frame, list[Mark]]]:
    """Copies of the hosts with patches in them, and a point on each.

    Without hosts, the bundled sample with synthetic lesions stands in.
    """
    if not patches:
        return
    random = np.random.default_rng(0)
    pictures = [patch.patch() for patch in patches]
    across = retina_width or (np.median([host.across for host in hosts]) if hosts else None)
    typical = np.median([max(picture.shape[:2]) for picture in pictures])
    scale = float(PREPROCESSING.size / across if across else GUESSED_SIDE / typical)
    examples = [
        (_resized(picture, scale, patch), patch.patch_class or NORMAL)
        for picture, patch in zip(pictures, patches, strict=True)
    ]
    hosts = hosts or [_sample_frame(seed) for seed in range(4)]
    waiting = [examples[i] for _ in range(COPIES) for i in random.permutation(len(examples))]
    for index in range(len(waiting)):
        if not waiting or (index >= MOST_RETINAS and len(waiting) <= (COPIES - 1) * len(examples)):
            return
        host = hosts[index % len(hosts)]
        frame, free, marks = replace(host, pixels=host.pixels.copy()), host.mask.copy(), []
        # Few to a retina, or they would shift its normalization.
        while waiting and free.sum() > 0.8 * host.mask.sum():
            picture, name = waiting.pop()
            # A piece of another retina goes in too, so that a seam tells nothing.
            other = hosts[int(random.integers(len(hosts)))]
            piece = _room(other.mask, picture, random)
            decoys = [] if piece is None else [(other.pixels[piece], NORMAL)]
            for pixels, kind in ((picture, name), *decoys):
                if (box := _room(free, pixels, random)) is not None:
                    _blend(frame.pixels[box], pixels)
                    free[box] = 0
                    middle = np.array([(side.start + side.stop - 1) / 2 for side in box[::-1]])
                    marks.append(Mark(kind, *frame.geometry.to_photograph(middle)))
        yield frame, marks


def _resized(picture: NDArray[np.uint8], scale: float, patch: LabelledImage) -> NDArray[np.uint8]:
    size = np.maximum(np.round(np.array(picture.shape[1::-1]) * scale), 4).astype(int)
    if size.max() > MOST_SIDE:
        raise UsageError(
            f"The patch {patch.path} would span over {MOST_SIDE / PREPROCESSING.size:.0%} of a "
            "retina. Crop it closer, or give the retina's true width in pixels."
        )
    how = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(picture, tuple(size), interpolation=how), np.uint8)


def _room(
    free: NDArray[np.uint8], picture: NDArray[np.uint8], random: Generator
) -> tuple[slice, slice] | None:
    height, width = picture.shape[:2]
    spare = np.maximum(np.array(free.shape) - (height, width), 1)
    for top, left in random.integers(spare, size=(200, 2)):
        box = slice(top, top + height), slice(left, left + width)
        if free[box].sum() == height * width:
            return box
    return None


def _blend(place: NDArray[np.uint8], picture: NDArray[np.uint8]) -> None:
    """The picture takes on the place's color, and keeps its own contrast."""
    down, across = (np.minimum(np.arange(n), np.arange(n)[::-1]) / n for n in picture.shape[:2])
    cover = np.outer(*(np.minimum(edge / FADE, 1) for edge in (down, across)))[..., None]
    edge = cover[..., 0] < 1
    theirs, ours = np.median(place[edge], axis=0), np.median(picture[edge], axis=0)
    moved = theirs + (picture - ours) * (theirs[:2].sum() + 1) / (ours[:2].sum() + 1)
    place[:] = (cover * moved + (1 - cover) * place).round().clip(0, 255)


def _sample_frame(seed: int) -> Frame:
    frame = frame_retina(photograph_from_array(diseased_retina(seed, 20)), PREPROCESSING)
    assert frame is not None
    return frame
