"""Ways to make a good photograph worse, to check that disease is then not cleared."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import cv2
import numpy as np
from cv2.typing import MatLike

from screening.datasets.labels import LabelledImage
from screening.inference.pipeline import Pipeline
from screening.reading.photograph import photograph_from_array
from screening.reading.samples import Pixels
from screening.retina.outline import find_outline


def _retina_box(picture: Pixels) -> tuple[float, float]:
    outline = find_outline(picture)
    assert outline is not None
    return outline.points[:, 0].min(), np.ptp(outline.points[:, 0])


def _blur(picture: Pixels, share: float) -> MatLike:
    return cv2.GaussianBlur(picture, (0, 0), share * _retina_box(picture)[1])


def _expose(picture: Pixels, factor: float) -> MatLike:
    return cv2.convertScaleAbs(picture, alpha=factor)


def _haze(picture: Pixels) -> MatLike:
    """A light veil over the retina, which leaves a fifth of its contrast."""
    hazy = cv2.convertScaleAbs(picture, alpha=0.2, beta=0.8 * 150)
    return np.where(picture[..., :1] > 12, hazy, picture)


def _shrink(picture: Pixels, width: int) -> MatLike:
    scale = width / picture.shape[1]
    return cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def _compress(picture: Pixels) -> MatLike:
    _, data = cv2.imencode(".jpg", picture[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 15])
    decoded = cv2.imdecode(data, cv2.IMREAD_COLOR_RGB)
    assert decoded is not None
    return decoded


def _hide(picture: Pixels) -> MatLike:
    left, width = _retina_box(picture)
    hidden = picture.copy()
    hidden[:, : round(left + width / 3)] = 0
    return hidden


WAYS: dict[str, Callable[[Pixels], MatLike]] = {
    "blur 0.2%": partial(_blur, share=0.002),
    "blur 0.4%": partial(_blur, share=0.004),
    "blur 0.8%": partial(_blur, share=0.008),
    "brightness / 4": partial(_expose, factor=1 / 4),
    "brightness / 12": partial(_expose, factor=1 / 12),
    "brightness x 3.5": partial(_expose, factor=3.5),
    "haze": _haze,
    "600 px": partial(_shrink, width=600),
    "300 px": partial(_shrink, width=300),
    "JPEG quality 15": _compress,
    "a third hidden": _hide,
}


def worsened_rows(
    images: Sequence[LabelledImage], pipeline: Pipeline
) -> Iterator[dict[str | None, dict[str, Any]]]:
    """For each image that is rightly referred: its row under None, and its row for each way."""
    for image in (image for image in images if image.referable):
        data = image.path.read_bytes()
        rows: dict[str | None, dict[str, Any]] = {None: pipeline.screen(data).summary}
        if rows[None]["action"] == "refer":
            pixels = image.open().pixels()
            for name, way in WAYS.items():
                worse = np.asarray(way(pixels), np.uint8)
                rows[name] = pipeline.screen(photograph_from_array(worse)).summary
            yield rows
