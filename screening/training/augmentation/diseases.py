"""Draws serious findings on a retina. The data sets hold few or none of several of them.

They need not fool a doctor. They teach that what is large and foreign to a retina is referred.
"""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from screening.training.augmentation.non_retinas import clouds

Plane = NDArray[np.float32]
"""(size, size)."""


@dataclass
class Easel:
    """A square picture that is being drawn on. Points are (x, y)."""

    pixels: NDArray[np.float32]
    """(size, size, 3)."""
    level: float
    """The retina's typical red."""
    disc: NDArray[np.float64]
    fovea: NDArray[np.float64]
    diameter: float
    random: Generator

    def paint(self, cover: Plane, color: tuple[float, ...], shade: Plane | None = None) -> Plane:
        """`color` is in units of `level`, and varies a little."""
        tint = (self.level * np.array(color) * self.random.uniform(0.88, 1.12, 3)).astype("f4")
        paint = tint if shade is None else shade[..., None] * tint
        self.pixels += cover[..., None] * (paint - self.pixels)
        return cover

    def noise(self, blur: float = 0.0) -> Plane:
        plane = clouds(len(self.pixels), self.random)[..., 0]
        return _blurred(plane - plane.mean(), blur) if blur else plane - plane.mean()

    def offsets(self, center: NDArray[np.float64]) -> tuple[Plane, Plane]:
        cells = np.arange(len(self.pixels), dtype=np.float32)
        across, down = np.meshgrid(cells - float(center[0]), cells - float(center[1]))
        return across, down

    def blob(self, center: NDArray[np.float64], radius: float, soft: float, rough: float) -> Plane:
        reach = np.hypot(*self.offsets(center)) / radius + rough * self.noise(1.5)
        return np.asarray(((1 - reach) / soft + 0.5).clip(0, 1), np.float32)

    def warp(self, across: Plane, down: Plane) -> None:
        x, y = self.offsets(np.zeros(2))
        places = (x + across).astype("f4"), (y + down).astype("f4")
        self.pixels[:] = cv2.remap(self.pixels, *places, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)

    def anywhere(self, least: float = 0.0, most: float = 0.38) -> NDArray[np.float64]:
        size, heading = len(self.pixels), self.random.uniform(0, 2 * np.pi)
        return size * (0.5 + self.random.uniform(least, most) * _towards(heading))


def draw_disease(
    picture: NDArray[np.uint8], places: NDArray[np.float64], random: Generator
) -> tuple[NDArray[np.uint8], Plane]:
    """The picture with one finding, and how much each pixel is part of it.

    `places` are the disc's x, y and diameter and the fovea's x and y.
    """
    level = max(float(np.median(picture[::8, ::8].max(axis=2))), 30)
    easel = Easel(picture.astype(np.float32), level, places[:2], places[3:], places[2], random)
    cover = KINDS[random.integers(len(KINDS))](easel)
    # The photograph's own grain and some of its color stay, or flat paint would give it away.
    change = _blurred(easel.pixels - picture, random.uniform(0.5, 1.8)) * random.uniform(0.55, 1)
    return np.asarray((picture + change).clip(0, 255), np.uint8), cover


def _detachment(easel: Easel) -> Plane:
    """A grey, folded billow, on which the vessels wind and the choroid no longer shows."""
    random, size = easel.random, len(easel.pixels)
    radius = size * random.uniform(0.3, 0.6)
    center = easel.anywhere(0.25, 0.5)
    cover = easel.blob(center, radius, random.uniform(0.03, 0.5), random.uniform(0.04, 0.15))
    across, down = easel.offsets(center)
    along = _towards(random.uniform(0, np.pi)).astype("f4")
    phase = (across * along[0] + down * along[1]) / random.uniform(4, 22)
    folds = np.abs(np.sin(phase + random.uniform(1, 4) * easel.noise(3))) - 0.6
    folds *= (easel.noise(4) + 0.7).clip(0, 1.3)
    easel.warp(cover * (7 * easel.noise(2) + 5 * folds), cover * 7 * easel.noise(2))
    green = _blurred(easel.pixels[..., 1], random.uniform(0.5, 2)) + 8
    vessels = (green / _blurred(green, 7)).clip(0.4, 1.03) ** random.uniform(0.8, 2.2)
    shade = vessels * (1 + random.uniform(0.05, 0.35) * folds + 0.1 * easel.noise(6))
    rim = (_blurred(cover, 8) - cover).clip(0)
    easel.pixels *= (1 - random.uniform(0, 1.2) * rim)[..., None]
    grey = np.array([1, random.uniform(0.62, 1), random.uniform(0.35, 0.8)])
    color = tuple(grey * random.uniform(0.55, 1.15))
    easel.paint(cover * random.uniform(0.5, 0.95), color, shade)
    return cover


def _fibrosis(easel: Easel) -> Plane:
    """White sheets and strands that run from the disc or along the arcades."""
    random, plane = easel.random, np.zeros(easel.pixels.shape[:2], np.float32)
    start = easel.disc if random.random() < 0.6 else easel.anywhere()
    for _ in range(random.integers(1, 4)):
        turns = random.uniform(0, 2 * np.pi) + np.cumsum(random.normal(0, 0.3, 12))
        path = start + np.cumsum(_towards(turns).T * random.uniform(7, 22), axis=0)
        width = random.uniform(3, 16)
        for _ in range(random.integers(6, 30)):
            wander = np.cumsum(random.normal(0, width / 3, path.shape), axis=0)
            strand = (path + wander + random.normal(0, width / 2, 2))[random.integers(5) :]
            thickness, opacity = (
                int(random.integers(1, 2 + int(width) // 2)),
                random.uniform(0.4, 1),
            )
            cv2.polylines(plane, [strand.astype(np.int32)], False, opacity, thickness)
    sheet = _blurred(plane, random.uniform(0.7, 2.5)) + 0.7 * _blurred(plane, 7)
    cover = (sheet * (0.85 + 0.25 * easel.noise())).clip(0, 1)
    easel.paint(cover * random.uniform(0.5, 0.95), (1.2, 1.05, random.uniform(0.55, 0.95)))
    return cover


def _pallor(easel: Easel) -> Plane:
    """An artery occlusion whitens the retina or one half of it, and spares the fovea."""
    random = easel.random
    cover = easel.blob(easel.fovea, easel.diameter * random.uniform(1.5, 3), 0.9, 0.1)
    if random.random() < 0.45:
        (across, down), (x, y) = easel.offsets(easel.fovea), easel.disc - easel.fovea
        side = random.choice([-1, 1]) * (across * y - down * x) / max(np.hypot(x, y), 1)
        cover *= (side / random.uniform(4, 20) + 0.6 * easel.noise(2)).clip(0, 1)
    spared = easel.blob(easel.fovea, easel.diameter * random.uniform(0.12, 0.3), 0.8, 0.05)
    green = easel.pixels[..., 1] + 8
    vessels = ((green / _blurred(green, 5) - 0.86) / 0.1).clip(0.15, 1)
    color = (1.15, random.uniform(0.8, 1.05), random.uniform(0.5, 0.8))
    easel.paint(cover * (1 - spared) * vessels * random.uniform(0.35, 0.8), color)
    return cover


def _swollen_disc(easel: Easel) -> Plane:
    """Larger, with a feathery margin that hides the vessels, and no cup."""
    random, radius = easel.random, easel.diameter / 2 * easel.random.uniform(1.15, 1.9)
    across, down = easel.offsets(easel.disc)
    bulge = easel.blob(easel.disc, 1.4 * radius, 1, 0.05)
    wind, swell = random.uniform(1, 5) * bulge, random.uniform(0.1, 0.35) * bulge
    easel.warp(wind * easel.noise() - swell * across, wind * easel.noise() - swell * down)
    angle = np.arctan2(down, across)
    rays = np.interp(angle, np.linspace(-np.pi, np.pi, 160), random.normal(0, 1, 160)).astype("f4")
    reach = np.hypot(across, down) / radius
    cover = ((1 - reach + 0.02 * rays + 0.06 * easel.noise(2)) / 0.45 + 0.5).clip(0, 1)
    green = easel.pixels[..., 1] + 8
    vessels = ((green / _blurred(green, 5) - 0.8) / 0.15).clip(random.uniform(0.2, 0.7), 1)
    own = cv2.mean(easel.pixels, (reach < 0.5).view(np.uint8))[:3]
    color = tuple(np.array(own) / easel.level * [1.05, *(random.uniform(0.8, 1.1),) * 2])
    easel.paint(cover * vessels * random.uniform(0.6, 0.95), color, 1 + 0.03 * rays * reach)
    if random.random() < 0.5:
        flames = (rays + easel.noise(2) - 1.2).clip(0, 1) * (1 - np.abs(reach - 1) / 0.4).clip(0)
        easel.paint(_blurred(flames, 0.8), (0.75, 0.2, 0.12))
    return np.asarray(cover, np.float32)


def _pool_of_blood(easel: Easel) -> Plane:
    random = easel.random
    center = easel.fovea if random.random() < 0.5 else easel.anywhere()
    radius = easel.diameter * random.uniform(0.5, 2)
    cover = easel.blob(center, radius, random.uniform(0.03, 0.2), random.uniform(0.05, 0.3))
    color = np.array([1, random.uniform(0.18, 0.35), 0.15]) * random.uniform(0.4, 0.85)
    return easel.paint(cover * random.uniform(0.75, 1), tuple(color), 1 + 0.08 * easel.noise())


def _scars(easel: Easel) -> Plane:
    """Pale patches with pigment at their edges: one large, or many from a laser."""
    random, plane = easel.random, np.zeros(easel.pixels.shape[:2], np.float32)
    if random.random() < 0.5:
        center = easel.fovea if random.random() < 0.5 else easel.anywhere()
        plane = easel.blob(center, easel.diameter * random.uniform(0.35, 1.3), 0.12, 0.2)
    else:
        size, inner, heading = random.uniform(3, 8), random.uniform(0.28, 0.4), random.normal(0, 9)
        for angle in heading + random.uniform(0, random.uniform(2, 7), random.integers(40, 200)):
            at = len(plane) * (0.5 + random.uniform(inner, 0.55) * _towards(angle))
            cv2.circle(
                plane, at.astype(int).tolist(), round(size * random.uniform(0.7, 1.2)), 1, -1
            )
        plane = (_blurred(plane, 1.5) * (1 + 0.3 * easel.noise())).clip(0, 1)
    easel.paint(plane * random.uniform(0.35, 0.9), (1.2, 0.95, 0.6), 1 + 0.08 * easel.noise())
    speckle = _blurred(random.standard_normal(plane.shape, np.float32), 3) * 7
    pigment = (speckle + random.uniform(-1, 0.4) - plane / 2).clip(0, 1) * _blurred(plane, 4)
    easel.paint((2 * pigment).clip(0, 1) * random.uniform(0.3, 1), (0.25, 0.18, 0.12))
    return plane


def _pigment(easel: Easel) -> Plane:
    """The black spicules of retinitis pigmentosa, around a greyer retina."""
    random, size = easel.random, len(easel.pixels)
    ring = 1 - easel.blob(easel.fovea, size * random.uniform(0.2, 0.38), 0.6, 0.15)
    easel.paint(ring * random.uniform(0.1, 0.45), (0.8, 0.65, 0.45), 1 + 0.15 * easel.noise())
    plane = np.zeros_like(ring)
    for start in random.uniform(0, size, (random.integers(80, 500), 2)):
        spicule = start + np.cumsum(random.normal(0, 3, (4, 2)), axis=0)
        cv2.polylines(plane, [spicule.astype(np.int32)], False, 1, int(random.integers(1, 3)))
    easel.paint(_blurred(plane, 1) * ring * random.uniform(0.5, 0.95), (0.2, 0.15, 0.1))
    return ring


def _macular_lesion(easel: Easel) -> Plane:
    """A hole with its cuff, a blister of fluid, or a yolk."""
    random, draw = easel.random, easel.random.random()
    radius = easel.diameter * (
        random.uniform(0.14, 0.3) if draw < 0.4 else random.uniform(0.4, 1.3)
    )
    inner = easel.blob(easel.fovea, radius, 0.12, 0.04)
    cuff = easel.blob(easel.fovea, radius + 9, 0.4, 0.04)
    if draw < 0.75:
        easel.paint((cuff - inner).clip(0) * random.uniform(0.2, 0.45), (1.05, 0.8, 0.55))
        easel.paint(inner * random.uniform(0.3, 0.7), (0.8, 0.3 if draw < 0.4 else 0.45, 0.18))
    else:
        easel.paint(inner * random.uniform(0.5, 0.9), (1.3, 0.95, 0.35), 1 + 0.1 * easel.noise())
    return cuff


def _mass(easel: Easel) -> Plane:
    """Of any color and grain, for the many diseases that nobody has drawn."""
    random = easel.random
    center = easel.fovea if random.random() < 0.3 else easel.anywhere()
    radius = easel.diameter * random.uniform(0.5, 2.5)
    cover = easel.blob(center, radius, random.uniform(0.03, 0.3), random.uniform(0.1, 0.4))
    easel.warp(*(cover * random.uniform(0, 9) * easel.noise(2) for _ in range(2)))
    color = random.choice([0.35, 0.8, 1.25]) * np.cumprod([1, *random.uniform(0.5, 1, 2)])
    shade = 1 + random.uniform(0.08, 0.3) * easel.noise(random.uniform(0.5, 3))
    return easel.paint(cover * random.uniform(0.55, 0.95), tuple(color), shade)


def _towards(angle: float | NDArray[np.float64]) -> NDArray[np.float64]:
    return np.array([np.cos(angle), np.sin(angle)])


def _blurred(plane: NDArray[np.floating], sigma: float) -> Plane:
    return np.asarray(cv2.GaussianBlur(plane, (0, 0), sigma), np.float32)


KINDS: tuple[Callable[[Easel], Plane], ...] = (
    *(_detachment,) * 3,
    *(_fibrosis, _pallor, _swollen_disc, _scars, _mass) * 2,
    _pool_of_blood,
    _pigment,
    _macular_lesion,
)
