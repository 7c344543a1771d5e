"""Hand-made measures of a retina, for the whole-image paper's baselines.

The paper names its four kinds of features and does not spell them out, so these are ours.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from skimage import feature, filters, measure, morphology

Plane = NDArray[np.float32]
Mask = NDArray[np.bool_]

SIZE = 512
"""The frame that the lengths here are meant for."""
RIM = 10
DISC_RADIUS = 55
LEVELS = (2.0, 4.0, 8.0)
"""A response is cut at these multiples of its mean over the retina."""


def classical_features(pixels: NDArray[np.float32], kind: str) -> NDArray[np.float32]:
    """Measures of (height, width, 3) RGB in 0..1 that is black around the retina."""
    lit = pixels.max(axis=2) > 0
    retina = morphology.erosion(lit, _square(2 * RIM + 1))
    if not retina.any():
        retina = np.ones_like(lit)
    # Green shows lesions best. The surround is filled, so that its edge gives no response.
    middle = max(float(np.median(pixels[..., 1][retina])), 0.01)
    green = np.where(lit, pixels[..., 1] / middle, 1).astype(np.float32)
    response = RESPONSES[kind](green)
    if kind == "exudates":
        retina = retina & _off_the_disc(green)
    values = response[retina] if retina.any() else response.ravel()
    typical = values.mean() + 1e-6
    features = [typical, *np.percentile(values, [90, 99, 99.9, 99.99]) / typical]
    for level in LEVELS:
        features += _blob_features((response > level * typical) & retina, response)
    return np.array(features, np.float32)


def _exudates(green: Plane) -> Plane:
    return np.asarray(morphology.white_tophat(green, _square(13)))


def _red_lesions(green: Plane) -> Plane:
    return _dark_and_compact(filters.gaussian(green, 1), 21)


def _microaneurysms(green: Plane) -> Plane:
    return _dark_and_compact(filters.gaussian(green, 0.6), 7)


def _vessels(green: Plane) -> Plane:
    """How strongly the picture curves upwards across a line."""
    hessian = feature.hessian_matrix(green, 1.5, mode="nearest", use_gaussian_derivatives=False)
    return np.asarray(np.maximum(feature.hessian_matrix_eigvals(hessian)[0], 0))


RESPONSES: dict[str, Callable[[Plane], Plane]] = {
    "exudates": _exudates,
    "red_lesions": _red_lesions,
    "microaneurysms": _microaneurysms,
    "vessels": _vessels,
}


def _dark_and_compact(green: Plane, length: int) -> Plane:
    """A line in any direction closes a spot, but a line along a vessel leaves that open."""
    diagonal = np.eye(2 * round(length / 2**1.5) + 1, dtype=bool)
    lines = (np.ones((1, length), bool), np.ones((length, 1), bool), diagonal, diagonal[::-1])
    return np.asarray(np.min([morphology.closing(green, line) for line in lines], axis=0) - green)


def _off_the_disc(green: Plane) -> Mask:
    coarse = filters.gaussian(green[::8, ::8], 2)
    y, x = divmod(int(coarse.argmax()), coarse.shape[1])
    rows, columns = np.ogrid[: green.shape[0], : green.shape[1]]
    return np.asarray(np.hypot(rows - 8 * y, columns - 8 * x) > DISC_RADIUS)


def _blob_features(found: Mask, response: Plane) -> list[float]:
    """How many blobs there are, how large, how strong and how scattered."""
    labels = measure.label(found)[found]
    if not len(labels):
        return [0.0] * 7
    areas = np.bincount(labels)[1:]
    scatter = np.argwhere(found).std(axis=0).sum()
    counts = [len(areas), (areas >= 4).sum(), (areas >= 20).sum()]
    return [*counts, areas.sum(), areas.max(), response[found].mean(), scatter]


def _square(side: int) -> Mask:
    return np.ones((side, side), bool)
