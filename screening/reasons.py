"""Why an image was not judged: a fixed code for queries, and words for people."""

from enum import StrEnum
from typing import Literal, Self

Status = Literal["error", "ungradable"]


class Reason(StrEnum):
    """The values of the `reason` column. A code never changes its meaning."""

    status: Status
    detail: str

    def __new__(cls, code: str, status: Status = "error", detail: str = "") -> Self:
        reason = str.__new__(cls, code)
        reason._value_ = code
        reason.status = status
        reason.detail = detail
        return reason

    # Read, but not fit to judge.
    NOT_FUNDUS = (
        "not_fundus",
        "ungradable",
        "This is not a color photograph of the retina. Check what was exported, or take it again.",
    )
    SEVERAL_RETINAS = (
        "several_retinas",
        "ungradable",
        "The picture shows more than one retina. Export each photograph to a file of its own.",
    )
    MONOCHROME = (
        "monochrome",
        "ungradable",
        "The picture has no color (red-free, infrared or angiography). Take a color photograph.",
    )
    TOO_SMALL = (
        "too_small",
        "ungradable",
        "The retina has too few pixels to show small lesions. Export it at the camera's full size.",
    )
    TOO_DARK = (
        "too_dark",
        "ungradable",
        "Too dark. Raise the flash or let the pupil widen, and take it again.",
    )
    OVEREXPOSED = (
        "overexposed",
        "ungradable",
        "Overexposed. Lower the flash, and take it again.",
    )
    BLURRED = (
        "blurred",
        "ungradable",
        "Blurred or hazy. Clean the lens, focus and take it again. "
        "If it stays hazy, the eye needs an examination.",
    )
    TOO_LITTLE_RETINA = (
        "too_little_retina",
        "ungradable",
        "Too much of the retina is hidden. Lift the eyelid, center the pupil and take it again.",
    )
    SWAPPED_COLORS = (
        "swapped_colors",
        "ungradable",
        "The retina is blue, so red and blue were probably swapped. Export it again, as RGB.",
    )
    NO_LANDMARKS = (
        "no_landmarks",
        "ungradable",
        "Neither the macula nor the optic disc can be seen. Center the macula, and take it again. "
        "If they stay hidden, the eye needs an examination.",
    )
    WIDE_FIELD = (
        "wide_field",
        "ungradable",
        "This is an ultra-widefield picture or a montage. Take a single field of about 45 degrees.",
    )
    NARROW_FIELD = (
        "narrow_field",
        "ungradable",
        "This shows little more than the optic disc. Take or export the whole field.",
    )

    # Not read.
    EMPTY = ("empty", "error", "The file is empty. Copy or export it again.")
    TRUNCATED = (
        "truncated",
        "error",
        "The file ends before its picture does. Copy or export it again.",
    )
    CORRUPT = ("corrupt", "error", "The picture's data is damaged. Copy or export it again.")
    HEADER_MISMATCH = (
        "header_mismatch",
        "error",
        "The header does not describe the pixels. Have the exporting program corrected.",
    )
    NOT_AN_IMAGE = (
        "not_an_image",
        "error",
        "The file holds no picture in a known format. Check what was exported.",
    )
    UNSUPPORTED_FORMAT = (
        "unsupported_format",
        "error",
        "This kind of picture is not read. Export it as JPEG, PNG or TIFF.",
    )
    MULTIPLE_FRAMES = (
        "multiple_frames",
        "error",
        "The file holds several pictures. Export each photograph to a file of its own.",
    )
    TOO_LARGE = (
        "too_large",
        "error",
        "The file is far larger than any fundus camera's. Export the photograph alone.",
    )

    # Not delivered by storage, or not survived.
    MISSING = ("missing", "error", "There is no such file. Each run looks for it again.")
    NO_PERMISSION = (
        "no_permission",
        "error",
        "The job may not read this file. Grant it access; each run tries again.",
    )
    UNREACHABLE = ("unreachable", "error", "Storage failed to deliver it. Each run tries again.")
    ARCHIVED = (
        "archived",
        "error",
        "The object is in cold storage. Restore it, and the next run screens it.",
    )
    CRASHED = (
        "crashed",
        "error",
        "Screening this file broke the program, or took more memory than was free. "
        "Each run tries again.",
    )
    LOST = (
        "lost",
        "error",
        "Its result was in a damaged part of the results. Each run that lists it tries again.",
    )


class Unfit(Exception):
    """An image cannot be judged. It becomes that image's row, and never stops a run."""

    def __init__(self, reason: Reason, detail: str | None = None) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail or reason.detail

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}"
