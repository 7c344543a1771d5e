"""Decides whether a picture is fit to judge.

It takes a better picture to clear an eye than to refer it: disease that shows through haze is
still disease, while a hazy picture that shows none proves nothing.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from screening.findings.anatomy import Anatomy
from screening.models.prediction import sigmoid
from screening.reasons import Reason
from screening.retina.exposure import Exposure


@dataclass(frozen=True)
class Limits:
    """Each was set where all but the worst 3% or less of the training photographs pass."""

    brightness: float
    """The least sum of the three channels' medians."""
    burnt_red: float
    burnt_green: float
    visible: float
    """A field that is cut at top and bottom still shows over 0.8."""
    contrast: float
    detail: float
    """A blur that hides microaneurysms, 0.2% of the retina's width, leaves under 0.47."""
    sharp: float
    """The least probability, by the classifier, that small hemorrhages would show."""


TO_REFER = Limits(
    brightness=36, burnt_red=1, burnt_green=0.2, visible=0.6, contrast=0.12, detail=0, sharp=0.3
)
TO_CLEAR = Limits(
    brightness=62,
    burnt_red=0.9,
    burnt_green=0.08,
    visible=0.73,
    contrast=0.2,
    detail=0.475,
    sharp=0.6,
)

LEAST_FUNDUS = 0.88
"""By the whole-image network, where no landmark bears it out. Everyday pictures get up to 0.8."""
LEAST_FUNDUS_WITH_A_DISC = 0.3
"""The densest disease of the training images gets more."""
SURE_FUNDUS = 0.995
"""All but one in two hundred training images get this."""
LEAST_ACROSS = 400
"""Pixels. The smallest retinas that the heads were fitted on are 460 across."""
LEAST_COLOR = 0.6
"""Rounding alone gives a tinted grey picture about 0.4; the palest training retina has 2.9."""
BLUE_TO_RED = 1.25
"""No training retina is this blue."""
DISC_WIDTHS = (96.0, 300.0)
"""In frame pixels: fields of about 70 degrees, as for a DICOM header, and of 23."""


def ungradable_reason(
    exposure: Exposure,
    outputs: Mapping[str, float],
    anatomy: Anatomy,
    refer: bool,
    evident: bool = False,
) -> Reason | None:
    """Why the picture cannot be judged. A model may have no `outputs`.

    `evident` says that it plainly shows serious disease.
    """
    limits = TO_REFER if refer else TO_CLEAR
    red, green, blue = exposure.red, exposure.green, exposure.blue
    colorless = exposure.color < LEAST_COLOR

    def doubts(output: str, least: float) -> bool:
        return output in outputs and bool(sigmoid(outputs[output]) < least)

    unseen = {
        Reason.TOO_DARK: red + green + blue < limits.brightness,
        Reason.OVEREXPOSED: exposure.burnt_green > limits.burnt_green
        or exposure.burnt_red > limits.burnt_red,
        Reason.TOO_SMALL: exposure.across < LEAST_ACROSS,
    }
    diseased = evident and not doubts("fundus", SURE_FUNDUS)
    misplaced = _misplaced(anatomy, exposure.has_rim, diseased) if anatomy.looked_for else None
    has_disc = anatomy.disc is not None and not misplaced
    foreign = {
        Reason.SWAPPED_COLORS: exposure.has_rim
        and not colorless
        and blue > max(BLUE_TO_RED * red, green),
        Reason.NOT_FUNDUS: doubts("fundus", LEAST_FUNDUS_WITH_A_DISC if has_disc else LEAST_FUNDUS)
        or (not exposure.has_rim and (blue > red or colorless))
        or (colorless and exposure.contrast < TO_REFER.contrast),
    }
    flawed = {
        Reason.SEVERAL_RETINAS: not exposure.alone,
        Reason.MONOCHROME: colorless or red < green / 3,
        Reason.WIDE_FIELD: misplaced is Reason.WIDE_FIELD,
        Reason.NARROW_FIELD: misplaced is Reason.NARROW_FIELD,
        Reason.TOO_LITTLE_RETINA: exposure.visible < limits.visible,
        Reason.BLURRED: exposure.contrast < limits.contrast
        or exposure.detail < limits.detail
        or doubts("sharp", limits.sharp),
    }
    # Within a camera's rim, bad light or size is the likelier cause of not seeing a retina.
    checks = unseen | foreign | flawed if exposure.has_rim else foreign | unseen | flawed
    return next((reason for reason, failed in checks.items() if failed), misplaced)


def _misplaced(anatomy: Anatomy, has_rim: bool, diseased: bool) -> Reason | None:
    """Why the landmarks are not those of an ordinary field."""
    scale = anatomy.scale
    # A disc that the rim cuts looks small too, but a wide field has its own near the middle.
    if scale and scale < DISC_WIDTHS[0] and anatomy.disc_is_central:
        return Reason.WIDE_FIELD
    if diseased and has_rim:
        return None  # Disease may hide the landmarks, or look like a huge disc.
    if scale and (scale > DISC_WIDTHS[1] or (anatomy.fovea is None and not has_rim)):
        return Reason.NARROW_FIELD
    # Without a rim, only both together show that this is a whole field.
    return Reason.NO_LANDMARKS if not scale and (anatomy.fovea is None or not has_rim) else None
