"""How each class and its heat map look, the same in the report and in a PNG."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle

import cv2
import numpy as np
from numpy.typing import NDArray

RING_SHARE = 0.011
"""A ring's radius, as a share of the photograph's shorter side."""

OPAQUE_FROM = 0.2
"""The probability from which a heat map hides the photograph."""

DIMMED = 0.7
"""The brightness of the grey photograph beneath a heat map."""


@dataclass(frozen=True)
class Style:
    color: str
    dashes: str = "none"
    """As SVG's `stroke-dasharray`."""
    ringed: bool = False
    """For a lesion so small that its outline would hide it."""


# No red or green, which the retina and red-green color blindness both swallow. The colors differ
# in lightness too, and those that come closest differ in shape.
_STYLES = {
    "microaneurysm": Style("#4fdcff", ringed=True),
    "hemorrhage": Style("#f5e642"),
    "hard_exudate": Style("#2f6bff"),
    "cotton_wool": Style("#ffffff", "6 4"),
    "high_risk": Style("#e07bd0", "2 4"),
}
_SPARE = (Style("#00c9a0", "10 3 2 3"), Style("#b9a7ff", "12 5"), Style("#ffc98a", "4 8"))


def class_styles(classes: Sequence[str]) -> dict[str, Style]:
    spare = cycle(_SPARE)
    return {name: _STYLES.get(name) or next(spare) for name in classes}


def heat_colors(probability: NDArray[np.float32]) -> NDArray[np.uint8]:
    """(height, width, 4) RGBA. Brighter is likelier, and what is unlikely is transparent."""
    # Inferno starts at black, which would not show on a dark photograph.
    shades = np.interp(probability, (0, 1), (64, 255)).astype(np.uint8)
    opacity = np.interp(probability, (0, OPAQUE_FROM), (0, 255)).astype(np.uint8)
    return np.dstack([cv2.applyColorMap(shades, cv2.COLORMAP_INFERNO)[..., ::-1], opacity])
