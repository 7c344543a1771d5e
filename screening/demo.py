"""A small archive made from scikit-image's photograph of a healthy retina (CC0)."""

from pathlib import Path

import numpy as np
import simplejpeg
from numpy.typing import NDArray

COLORS = {
    "microaneurysm": (0.96, 0.65, 0.75),
    "hemorrhage": (0.94, 0.62, 0.7),
    "hard_exudate": (1.14, 1.95, 1.25),
}
"""What each synthetic lesion multiplies the retina's red, green and blue by."""


def healthy_retina() -> NDArray[np.uint8]:
    """(1411, 1411, 3) RGB."""
    from skimage.data import retina

    return np.array(retina(), np.uint8)


def paint_lesion(pixels: NDArray[np.uint8], kind: str, x: float, y: float, radius: float) -> None:
    """Paint a round synthetic lesion in place."""
    reach = int(2 * radius) + 1
    window = np.s_[int(y) - reach : int(y) + reach + 1, int(x) - reach : int(x) + reach + 1]
    rows, columns = np.ogrid[window]
    cover = np.exp(-((np.hypot(columns - x, rows - y) / radius) ** 4))[..., None]
    pixels[window] = (pixels[window] * (1 + cover * (np.array(COLORS[kind]) - 1))).clip(0, 255)


def diseased_retina(seed: int = 0, lesions: int = 40) -> NDArray[np.uint8]:
    """The healthy retina with synthetic microaneurysms, hemorrhages and exudates."""
    pixels, random = healthy_retina(), np.random.default_rng(seed)
    for x, y in random.uniform((380, 280), (1150, 1130), (lesions, 2)):
        kind = str(random.choice(list(COLORS), p=(0.45, 0.35, 0.2)))
        if kind == "microaneurysm":
            paint_lesion(pixels, kind, x, y, random.uniform(3, 4.5))
            continue
        # A blot is a few drops that run together, and exudates come in loose clusters.
        spread, radii = (5, (6, 11)) if kind == "hemorrhage" else (17, (2.5, 6))
        for shift_x, shift_y in random.normal(0, spread, (2 if kind == "hemorrhage" else 8, 2)):
            paint_lesion(pixels, kind, x + shift_x, y + shift_y, random.uniform(*radii))
    return pixels


def write_demo_archive(folder: Path) -> None:
    """Files that exist are left alone, so that a second run finds nothing new."""
    healthy = simplejpeg.encode_jpeg(healthy_retina(), 95)
    files = {
        "healthy.jpg": healthy,
        "synthetic_lesions.jpg": simplejpeg.encode_jpeg(diseased_retina(), 95),
        "synthetic_severe.jpg": simplejpeg.encode_jpeg(diseased_retina(1, 110), 95),
        "too_dark.jpg": simplejpeg.encode_jpeg(healthy_retina() // 16, 95),
        "damaged.jpg": healthy[: len(healthy) // 2],
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        if not (folder / name).exists():
            (folder / name).write_bytes(data)
