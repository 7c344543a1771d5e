"""Large sets of graded images hold a few blank or damaged ones, which must not stop a training."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from screening.datasets.labels import LabelledImage
from screening.errors import UsageError

T = TypeVar("T")

MOST_LEFT_OUT = 0.1
"""Beyond this share, something else is wrong."""


def read_legible(
    images: Sequence[LabelledImage],
    read: Callable[[LabelledImage], T],
    apply: Callable[..., Iterable[Any]] = map,
) -> tuple[list[tuple[LabelledImage, T]], str | None]:
    """What `read` makes of each image that it can read, and words on those left out."""

    def attempt(image: LabelledImage) -> T | UsageError:
        try:
            return read(image)
        except UsageError as error:
            return error

    results = list(zip(images, apply(attempt, images), strict=True))
    errors = [result for _, result in results if isinstance(result, UsageError)]
    remark = (
        f"{len(errors):,} of {len(images):,} images are unusable. {errors[0]}" if errors else None
    )
    if len(errors) > MOST_LEFT_OUT * len(images):
        raise UsageError(remark)
    legible = [pair for pair in results if not isinstance(pair[1], UsageError)]
    return legible, remark and f"Left out: {remark}"
