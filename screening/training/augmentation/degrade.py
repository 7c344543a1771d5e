"""Gives a whole retina the flaws that real photographs have, before it is normalized."""

import cv2
import numpy as np
from numpy.random import Generator

from screening.reading.samples import Pixels
from screening.training.augmentation.patches import log_uniform, noise_like

SHARP_SIGMA, BLURRED_SIGMA = 1.0, 2.2
"""Blur, in the classifier's pixels, that leaves small hemorrhages visible, and that hides them."""


def degrade(picture: Pixels, retina: Pixels, random: Generator) -> tuple[Pixels, float]:
    """The degraded picture, and the share of its sharpness that is left. May narrow `retina`."""
    if random.random() < 0.25:
        cut = random.integers(1, len(retina) // 12)
        retina[:cut] = retina[-cut:] = 0
    sigma, draw = 0.0, random.random()
    if draw < 0.27:
        sigma = random.uniform(0.4, 1.4) if draw < 0.2 else random.uniform(1.4, 5)
        # Blurring over the retina alone keeps a dark rim from giving the blur away.
        weight = cv2.GaussianBlur(retina.astype(np.float32), (0, 0), sigma).clip(1e-3)
        summed = cv2.GaussianBlur(cv2.copyTo(picture, retina).astype(np.float32), (0, 0), sigma)
        blurred = np.asarray(summed / cv2.merge([weight] * 3), np.float32)
        blurred += random.uniform(0, 1.5) * noise_like(blurred, random)
        picture = np.asarray(cv2.convertScaleAbs(blurred), np.uint8)

    levels = (np.arange(256)[:, None] / 255) ** log_uniform(random, 1.3) * random.uniform(
        0.85, 1.15, 3
    )
    if (draw := random.random()) < 0.12:
        levels *= random.uniform(0.25, 1)
    elif draw < 0.2:
        levels *= random.uniform(1, 2.2)
    elif draw < 0.3:
        levels = 0.5 + (levels - 0.5) * random.uniform(0.25, 1)
    degraded = cv2.LUT(picture, (255 * levels + 0.5).clip(0, 255).astype(np.uint8)[None])
    if random.random() < 0.2:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(50, 95))]
        degraded = cv2.imdecode(
            cv2.imencode(".jpg", degraded[..., ::-1], quality)[1], cv2.IMREAD_COLOR_RGB
        )  # type: ignore[assignment]
    sharpness = float(np.interp(sigma, [SHARP_SIGMA, BLURRED_SIGMA], [1, 0]))
    return np.asarray(degraded, np.uint8), sharpness
