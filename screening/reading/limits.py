"""How large a photograph may be. Beyond this it is refused before anything is decoded."""

from screening.reasons import Reason, Unfit

MAX_PIXELS = 100_000_000
"""Fundus cameras have up to about 45 million."""

MAX_BYTES = 512 * 2**20
"""45 million pixels take 360 MB as uncompressed 16-bit RGBA."""


def check_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise Unfit(
            Reason.TOO_LARGE,
            f"{size:,} bytes, and the limit is {MAX_BYTES:,}. {Reason.TOO_LARGE.detail}",
        )


def check_pixels(width: int, height: int) -> None:
    if width < 1 or height < 1:
        raise Unfit(Reason.CORRUPT)
    if width * height > MAX_PIXELS:
        raise too_many_pixels(f"{width} x {height}")


def too_many_pixels(count: str) -> Unfit:
    detail = f"{count} pixels, and the limit is {MAX_PIXELS:,}. {Reason.TOO_LARGE.detail}"
    return Unfit(Reason.TOO_LARGE, detail)
