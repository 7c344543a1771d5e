"""What screening one image gives."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from screening.columns import image_schema
from screening.errors import UsageError
from screening.findings.components import Components
from screening.models.model import Model
from screening.models.prediction import paint_probabilities, sigmoid
from screening.reasons import Reason
from screening.retina.geometry import Geometry


@dataclass(frozen=True)
class Findings:
    summary: dict[str, Any]
    """The image's row of the `images` table."""
    lesions: pa.Table
    """Its rows of the `lesions` table."""
    geometry: Geometry | None = field(default=None, repr=False)
    """Where the maps lie on the photograph. None unless the status is `ok`."""
    logits: Mapping[str, NDArray[np.float32]] = field(default_factory=dict, repr=False)
    components: Mapping[str, Components] = field(default_factory=dict, repr=False)

    @cached_property
    def maps(self) -> dict[str, NDArray[np.float32]]:
        """Each class's probabilities at the network's own resolution."""
        return {name: sigmoid(logits) for name, logits in self.logits.items()}

    def probability_map(self, lesion_class: str) -> NDArray[np.float32]:
        """The class's probability at each pixel of the photograph: (height, width)."""
        geometry = self._geometry_of(lesion_class)
        return paint_probabilities(self.logits[lesion_class], geometry)

    def outlines(self, lesion_class: str) -> list[NDArray[np.float64]]:
        """An (n, 2) polygon in pixels of the photograph for each of the class's lesions."""
        geometry = self._geometry_of(lesion_class)
        return self.components[lesion_class].outlines(geometry)

    def _geometry_of(self, lesion_class: str) -> Geometry:
        if self.geometry is None:
            raise UsageError(
                f"This image was not judged, so it has no maps. {self.summary['detail']}"
            )
        if lesion_class not in self.logits:
            raise UsageError(
                f"The model has no class {lesion_class!r}. It has: {', '.join(self.logits)}."
            )
        return self.geometry


def blank_row(model: Model) -> dict[str, Any]:
    return {**dict.fromkeys(_column_names(model.classes)), "model": model.label}


def unread_row(model: Model, reason: Reason, detail: str | None = None) -> dict[str, Any]:
    """The row of an image that nobody judged: every finding and decision is null."""
    return {
        **blank_row(model),
        "action": "recapture" if reason.status == "ungradable" else "unjudged",
        "status": reason.status,
        "reason": reason.value,
        "detail": detail or reason.detail,
    }


@cache
def _column_names(classes: tuple[str, ...]) -> list[str]:
    return list(image_schema(classes).names)
