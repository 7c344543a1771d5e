"""A photograph whose size is known, and whose pixels are decoded when they are asked for."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date
from functools import cache
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from screening.errors import UsageError
from screening.reading.failures import decoding
from screening.reading.limits import check_pixels
from screening.reading.orientation import UPRIGHT, swaps_sides, turn_upright
from screening.reading.samples import Pixels, is_unit_range, shrink, to_rgb
from screening.reasons import Reason

Eye = Literal["left", "right"]
HEADER_COLUMNS = (
    *("width", "height", "patient_id", "eye", "taken_on", "patient_issuer"),
    *("study_uid", "series_uid", "instance_uid", "accession_number"),
)


@dataclass(frozen=True)
class Photograph:
    stored_width: int
    stored_height: int
    decode: Callable[[int], Pixels] = field(repr=False)
    """The pixels as they are stored, 1, 2, 4 or 8 times smaller, with the sides rounded up."""
    orientation: int = UPRIGHT
    """As in EXIF."""
    patient_id: str | None = None
    eye: Eye | None = None
    taken_on: date | None = None
    patient_issuer: str | None = None
    study_uid: str | None = None
    series_uid: str | None = None
    instance_uid: str | None = None
    accession_number: str | None = None
    out_of_scope: Reason | None = None
    """Why its header rules it out."""

    def __post_init__(self) -> None:
        check_pixels(self.stored_width, self.stored_height)

    @property
    def width(self) -> int:
        """As a viewer shows it."""
        return self.stored_height if swaps_sides(self.orientation) else self.stored_width

    @property
    def height(self) -> int:
        return self.stored_width if swaps_sides(self.orientation) else self.stored_height

    @property
    def columns(self) -> dict[str, Any]:
        """What its header gives to its row."""
        return {name: getattr(self, name) for name in HEADER_COLUMNS}

    def pixels(self, at_least: float = 1.0) -> Pixels:
        """Upright, and reduced as far as keeps that share of each side. Raises `Unfit`.

        The array may be shared with other callers: copy it before drawing on it.
        """
        reduction = reduction_for(at_least)
        with decoding():
            pixels = self.decode(reduction)
            shape = (-(-self.stored_height // reduction), -(-self.stored_width // reduction), 3)
            if pixels.shape != shape:
                raise ValueError(f"The header promised {shape}, and {pixels.shape} came.")
            return turn_upright(pixels, self.orientation)


def reduction_for(at_least: float) -> int:
    return next((factor for factor in (8, 4, 2) if factor * at_least <= 1), 1)


def shrinking(decode_whole: Callable[[], Pixels]) -> Callable[[int], Pixels]:
    """A photograph's `decode`, from a decoder that knows only the full size. That runs once."""
    whole = cache(decode_whole)
    return lambda reduction: shrink(whole(), reduction)


def photograph_from_array(array: NDArray[Any]) -> Photograph:
    if problem := _problem_with(array):
        raise UsageError(
            f"Cannot screen {problem}. Pass a NumPy array of shape (height, width, 3) in RGB "
            "order, as uint8, uint16, or floats from 0 to 1."
        )
    return Photograph(array.shape[1], array.shape[0], shrinking(lambda: to_rgb(array)))


def _problem_with(array: object) -> str | None:
    if not isinstance(array, np.ndarray):
        return f"a {type(array).__name__}"
    if array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,), (4,)) or array.size == 0:
        return f"an array of shape {array.shape}"
    if array.dtype.kind == "f":
        return None if is_unit_range(array) else f"floats from {array.min()} to {array.max()}"
    if array.dtype.kind != "u" or array.itemsize > 2:
        return f"an array of {array.dtype}"
    return None
