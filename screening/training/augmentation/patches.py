"""Cuts randomly turned patches from a subject, and gives them the flaws of other cameras.

Intensities are in normalized units.
"""

from functools import cache

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from screening.training.examples.subject import ZERO, Subject, unpack

Normalized = NDArray[np.float32]


def log_uniform(random: Generator, most: float) -> float:
    """A factor between 1 / most and most."""
    return float(most ** random.uniform(-1, 1))


def random_view(
    center: NDArray[np.floating], size: int, zoom: float, random: Generator
) -> NDArray[np.float64]:
    """The affine map to a patch around `center`, at any angle and perhaps mirrored."""
    linear = cv2.getRotationMatrix2D((0, 0), random.uniform(0, 360), zoom)[:, :2]
    linear = linear * np.array([random.choice([-1, 1]), 1])
    return np.column_stack([linear, (size - 1) / 2 - linear @ center])


def cut_patch(
    subject: Subject, center: NDArray[np.floating], size: int, classes: int, random: Generator
) -> tuple[Normalized, NDArray[np.uint8], NDArray[np.uint8]]:
    """An augmented (size, size, 3) patch near `center`, its targets, and where those are unsure."""
    center = center + random.uniform(-size / 3, size / 3, 2)
    view = random_view(center, size, log_uniform(random, 1.35), random)
    shape = (size, size)
    warped = cv2.warpAffine(subject.pixels, view, shape, borderValue=(ZERO,) * 3)
    retina = np.asarray(cv2.warpAffine(subject.retina, view, shape), np.uint8)
    targets = np.zeros((*shape, classes), np.uint8)
    if subject.targets is not None:
        targets[:] = cv2.warpAffine(subject.targets, view, shape).reshape(targets.shape)
    unsure = np.zeros((*shape, 1), np.uint8)
    if subject.unsure is not None:
        unsure[..., 0] = cv2.warpAffine(subject.unsure, view, shape)

    pixels = vary_camera(unpack(np.asarray(warped, np.uint16)), random)
    if random.random() < 0.3:
        add_dust(pixels, random)
    if random.random() < 0.4 and not retina.all():
        add_rim_flare(pixels, retina, random)
    pixels[retina == 0] = 0
    return pixels, targets, unsure


def vary_camera(pixels: Normalized, random: Generator, blur: bool = True) -> Normalized:
    """Other colors, contrast, sharpness and noise."""
    gain = log_uniform(random, 1.5) * (random.uniform(1, 2) if random.random() < 0.15 else 1)
    varied = cv2.transform(pixels, gain * (np.eye(3) + random.uniform(-0.2, 0.2, (3, 3))))
    if (choice := random.uniform(0 if blur else 0.3, 1)) < 0.5:
        blurred = cv2.GaussianBlur(varied, (7, 7), random.uniform(0.4, 1.3))
        sharpen = -1 if choice < 0.3 else random.uniform(0.3, 1.2)
        varied = cv2.addWeighted(varied, 1 + sharpen, blurred, -sharpen, 0)
    if random.random() < 0.5:
        noise = noise_like(np.asarray(varied), random)
        varied = cv2.scaleAdd(noise, random.uniform(0, 0.25), varied)
    return np.asarray(varied, np.float32)


def add_dust(pixels: Normalized, random: Generator, scale: float = 1.0) -> None:
    """Dust on the sensor is as small and dark as a microaneurysm, but has no color."""
    reach = 12
    offsets = (np.arange(-reach, reach) / scale) ** 2
    for y, x in random.integers(reach, len(pixels) - reach, (2, 2)):
        speck = np.exp(-(offsets[:, None] + offsets) / (2 * random.uniform(1.2, 3.7) ** 2))
        depth = random.uniform(1.6, 6.7)
        pixels[y - reach : y + reach, x - reach : x + reach] -= depth * speck[..., None]


def add_rim_flare(pixels: Normalized, retina: NDArray[np.uint8], random: Generator) -> None:
    """A camera that is off axis lights up the rim, which is no exudate."""
    distance = cv2.distanceTransform(retina, cv2.DIST_L2, 3)
    glow = np.exp(-np.minimum(distance / random.uniform(4, 30), 20))
    color = random.uniform(2, 10) * random.uniform(0.6, 1, 3)
    pixels += cv2.merge([glow * float(level) for level in color])


def noise_like(pixels: Normalized, random: Generator) -> Normalized:
    start = random.integers(len(_noise()) - pixels.size)
    return _noise()[start : start + pixels.size].reshape(pixels.shape)


@cache
def _noise() -> Normalized:
    """Drawing fresh noise for each patch would cost more than the rest of its augmentation."""
    return np.random.default_rng(0).standard_normal(2**22, np.float32)
