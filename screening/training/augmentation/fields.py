"""Makes other fields of view from a retina: off center, peripheral, very wide and very close."""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from screening.training.augmentation.non_retinas import clouds
from screening.training.augmentation.patches import log_uniform
from screening.training.examples.retinas import Retina

SIDE = 256
"""Of the pictures that it makes. A `Retina` is twice that."""


def any_field(retina: Retina, random: Generator) -> Retina:
    """The retina as another camera, aimed elsewhere, might show it."""
    center, zoom = _aim(retina, random)
    angle = random.uniform(0, 360) if random.random() < 0.2 else random.uniform(-20, 20)
    linear = cv2.getRotationMatrix2D((0, 0), angle, zoom / 2)[:, :2]
    linear = linear * random.choice([-1, 1], 2) * [log_uniform(random, 1.1), 1]
    view = np.column_stack([linear, (SIDE - 1) / 2 - linear @ center])
    source = cv2.blur(retina.pixels, (3, 3)) if zoom < 1.3 else retina.pixels
    pixels = cv2.warpAffine(source, view, (SIDE, SIDE)).astype(np.float32)
    mask = np.asarray(cv2.warpAffine(retina.mask, view, (SIDE, SIDE)), np.uint8)
    if zoom < 0.6 or random.random() < 0.3:
        _extend(pixels, mask, random)
    if random.random() < (0.5 if zoom > 2 else 0.9):
        field = np.zeros_like(mask)
        cv2.circle(field, (SIDE // 2, SIDE // 2), SIDE // 2, 1, -1)
        mask &= field
    if random.random() < 0.3:
        cut = random.integers(1, SIDE // 7)
        mask[:cut] = mask[-cut:] = 0
    disc, fovea = (view @ np.array([*at[:2], 1]) for at in (retina.disc, retina.fovea))
    diameter = retina.disc[2] * np.sqrt(abs(np.linalg.det(linear)))
    lit = _light_badly(pixels, fovea, diameter, random)
    return Retina(lit, mask, retina.lesions, np.array([*disc, diameter]), fovea)


def _aim(retina: Retina, random: Generator) -> tuple[NDArray[np.float64], float]:
    """The center of the new field, and how much it is enlarged."""
    middle, draw = np.array(retina.mask.shape[::-1]) / 2, random.random()
    if draw < 0.56:
        return middle + random.normal(0, 12, 2), 1.05 * log_uniform(random, 1.25)
    if draw < 0.7:
        return retina.disc[:2] + random.normal(0, 35, 2), random.uniform(1, 1.7)
    if draw < 0.78:
        return retina.disc[:2] + random.normal(0, 12, 2), random.uniform(2, 6)
    if draw < 0.86:
        return middle + random.normal(0, 60, 2), random.uniform(0.18, 0.6)
    heading = random.uniform(0, 2 * np.pi)
    offset = random.uniform(120, 260) * np.array([np.cos(heading), np.sin(heading)])
    return middle + offset, random.uniform(1.1, 2.4)


def _extend(pixels: NDArray[np.float32], mask: NDArray[np.uint8], random: Generator) -> None:
    """Continue the retina beyond its edge, with a periphery that is only color and texture."""
    inside = cv2.erode(mask, np.ones((5, 5), np.uint8)).astype(np.float32)
    small = cv2.resize(
        np.dstack([pixels * inside[..., None], inside]), (32, 32), interpolation=cv2.INTER_AREA
    )
    smooth = cv2.GaussianBlur(small, (0, 0), 1.5) + 0.01 * small.mean(axis=(0, 1))
    around = cv2.resize(smooth[..., :3] / np.maximum(smooth[..., 3:], 1e-9), (SIDE, SIDE))
    around = around * np.exp(random.uniform(0.02, 0.15) * clouds(SIDE, random))
    weight = (2 * cv2.blur(inside, (13, 13)) - 1).clip(0)[..., None]
    pixels[:] = weight * pixels + (1 - weight) * around
    mask[:] = 1


def _light_badly(
    pixels: NDArray[np.float32], fovea: NDArray[np.float64], diameter: float, random: Generator
) -> NDArray[np.uint8]:
    """Shadows, flares and patches that hide a landmark or look like one; then haze and blur."""
    cells = np.arange(SIDE // 4, dtype=np.float32) * 4
    shade = np.zeros((SIDE // 4, SIDE // 4, 3), np.float32)
    for _ in range(random.integers(4)):
        on_fovea = random.random() < 0.25 and np.isfinite(fovea).all()
        x, y = fovea + random.normal(0, diameter / 2, 2) if on_fovea else random.uniform(0, SIDE, 2)
        reach = np.hypot(cells - x, cells[:, None] - y) / (40 * log_uniform(random, 3.5))
        spot = np.exp(-np.minimum(reach ** random.choice([2, 6]), 30))[..., None]
        shade += spot * random.uniform(-1, 0.7) * random.uniform(0.6, 1.2, 3)
    lit = pixels * cv2.resize(np.exp(shade), (SIDE, SIDE))
    if random.random() < 0.4:
        lit = np.asarray(cv2.GaussianBlur(lit, (0, 0), random.uniform(0.4, 2)), np.float32)
    mixing = log_uniform(random, 1.7) * (np.eye(3) + random.uniform(-0.15, 0.15, (3, 3)))
    veil = random.uniform(0, 0.75) * (random.random() < 0.5)
    matrix = np.column_stack([(1 - veil) * mixing, veil * random.uniform(40, 170, 3)])
    lit = cv2.transform(lit, matrix) + random.uniform(0, 2) * random.standard_normal(
        (SIDE, SIDE, 1), np.float32
    )
    return np.asarray(lit.clip(0, 255), np.uint8)
