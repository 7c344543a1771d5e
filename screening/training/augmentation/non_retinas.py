"""Draws pictures that are not retinas, for the classifier to tell retinas from."""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from screening.reading.samples import Pixels


def draw_non_retina(size: int, random: Generator) -> Pixels:
    """A (size, size, 3) picture in mostly warm colors, since cold ones are refused without help."""
    picture = np.full((size, size, 3), _color(random), np.uint8)
    kinds = (_blank, _blank, _clutter, _clutter, _tangle, _tangle, _fur, _outer_eye, _layers)
    kinds[random.integers(len(kinds))](picture, random)
    texture, shading, noise = random.uniform(-0.4, 1, 3).clip(0)
    offsets = np.linspace(-1, 1, size, dtype=np.float32) ** 2
    vignette = (offsets[:, None] + offsets)[..., None]
    textured = picture * np.exp(0.3 * texture * clouds(size, random) - 0.6 * shading * vignette)
    textured += 6 * noise * random.standard_normal((size, size, random.choice([1, 3])), np.float32)
    blurred = cv2.GaussianBlur(textured.astype(np.float32), (0, 0), random.uniform(0.3, 1.5))
    return np.asarray(blurred.clip(0, 255), np.uint8)


def _color(random: Generator) -> list[float]:
    tint = np.sort(random.uniform(0.1, 1, 3))[::-1] if random.random() < 0.8 else random.random(3)
    return list((tint / tint.max() * random.uniform(20, 255)).tolist())


def clouds(size: int, random: Generator) -> NDArray[np.float32]:
    """Noise at every scale, as in most natural textures."""
    total = np.zeros((2, 2), np.float32)
    roughness = random.uniform(0.4, 0.95)
    for octave in range(8):
        side = (min(size, 4 * 2**octave),) * 2
        total = np.asarray(cv2.resize(total, side, interpolation=cv2.INTER_CUBIC), np.float32)
        total += roughness**octave * random.standard_normal(side, np.float32)
    return np.asarray(cv2.resize(total / total.std(), (size, size)), np.float32)[..., None]


def _blank(picture: Pixels, random: Generator) -> None:
    """At most a few spots, such as a child would draw for the optic disc and lesions."""
    for x, y in random.integers(len(picture), size=(random.integers(4), 2)).tolist():
        cv2.circle(picture, (x, y), int(random.integers(2, 45)), _color(random), -1)


def _clutter(picture: Pixels, random: Generator) -> None:
    """Shapes of every size that hide each other, as things in everyday pictures do."""
    for _ in range(int(10 ** random.uniform(0.8, 2.8))):
        x, y = random.integers(len(picture), size=2).tolist()
        width, height = (1 + 3 / random.uniform(0.015, 1) * random.uniform(0.3, 1.5, 2)).astype(int)
        color, kind = _color(random), random.random()
        if kind < 0.6:
            angle = random.uniform(0, 180)
            cv2.ellipse(
                picture, (x, y), (width, height), angle, 0, 360, color, random.choice([-1, -1, 3])
            )
        elif kind < 0.9:
            cv2.rectangle(picture, (x, y), (x + width, y + height), color, -1)
        else:
            text = "".join(map(chr, random.integers(48, 123, 20)))
            cv2.putText(picture, text, (x - 100, y), cv2.FONT_HERSHEY_SIMPLEX, 0.6, color)


def _tangle(picture: Pixels, random: Generator) -> None:
    """Clutter that is bent and shaded, for the curved edges of faces, cloth and tissue."""
    size = len(picture)
    _clutter(picture, random)
    grid = np.dstack(np.meshgrid(*[np.arange(size, dtype=np.float32)] * 2))
    bend = cv2.GaussianBlur(
        np.dstack([clouds(size, random), clouds(size, random)]), (0, 0), random.uniform(1, 6)
    )
    places = (grid + random.uniform(5, 40) * bend).astype(np.float32)
    bent = cv2.remap(picture, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    contrast = random.uniform(0.3, 1)
    picture[:] = contrast * bent + (1 - contrast) * picture[0, 0]


def _layers(picture: Pixels, random: Generator) -> None:
    """Wavy bands of speckle, as in an OCT scan."""
    size = len(picture)
    wave = random.uniform(0, 30) * np.cos(np.arange(size) / random.uniform(30, 200))
    depth = np.arange(size)[:, None] - wave
    bands = random.uniform((0.3 * size, 2), (0.7 * size, 20), (6, 2))
    echo = sum(np.exp(-(((depth - center) / width) ** 2).clip(max=30)) for center, width in bands)
    speckle = random.gamma(4, 0.03 + 0.15 * np.asarray(echo))
    picture[:] = (picture * speckle[..., None]).clip(0, 255)


def _fur(picture: Pixels, random: Generator) -> None:
    """Strokes that are as thin as vessels, but do not branch from one place."""
    _clutter(picture, random)
    picture[:] = cv2.blur(picture, (int(random.integers(1, 40)),) * 2)
    heading, length = random.uniform(0, 2 * np.pi), random.uniform(8, 60)
    for start in random.integers(len(picture), size=(int(10 ** random.uniform(2, 3.3)), 2)):
        angle = heading + random.normal(0, 0.4) + start[0] / 200
        end = start + length * np.array([np.cos(angle), np.sin(angle)])
        color = picture[start[1], start[0]] * random.uniform(0.5, 1.5)
        cv2.line(picture, start.tolist(), end.astype(int).tolist(), color.tolist(), 1, cv2.LINE_AA)


def _outer_eye(picture: Pixels, random: Generator) -> None:
    """What a fundus camera sees from too far away: lids, lashes, iris and pupil."""
    size = len(picture)
    x, y = (size * random.uniform(0.4, 0.6, 2)).astype(int).tolist()
    iris = int(size * random.uniform(0.12, 0.35))
    lids = (int(2.2 * iris), int(iris * random.uniform(0.8, 1.2)))
    white = (random.uniform(150, 255) * np.array([1, 0.87, 0.8])).tolist()
    cv2.ellipse(picture, (x, y), lids, 0, 0, 360, white, -1)
    cv2.circle(picture, (x, y), iris, [0.6 * level for level in _color(random)], -1)
    pupil = _color(random) if random.random() < 0.5 else [8.0] * 3
    cv2.circle(picture, (x, y), int(iris * random.uniform(0.25, 0.7)), pupil, -1)
    cv2.circle(picture, (x + iris // 5, y - iris // 6), iris // 12, [255.0] * 3, -1)
    for angle in random.uniform(0, 2 * np.pi, 70):
        root = np.array([np.cos(angle), np.sin(angle)]) * lids
        ends = np.array([root, root * random.uniform(1.1, 1.4) + random.normal(0, 6, 2)])
        lash = (ends + np.array([x, y])).astype(np.int32)
        cv2.polylines(picture, [lash], False, [20.0, 12.0, 8.0], 2, cv2.LINE_AA)
