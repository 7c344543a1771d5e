"""PNG. Pillow would drop the low byte of 16-bit color, which is most of 12 bits stored in 16.

Its header parser refuses a file for a large or damaged comment, and decodes all to find EXIF.
"""

import struct

import imagecodecs

from screening.reading.limits import check_pixels
from screening.reading.orientation import UPRIGHT, exif_orientation
from screening.reading.photograph import Photograph, shrinking
from screening.reading.samples import to_rgb
from screening.reasons import Reason, Unfit

MAX_CHUNKS = 1_000_000
"""The largest file allowed has 65,536 at the usual 8 KB each."""


def open_png(data: bytes) -> Photograph:
    if len(data) < 24:
        raise Unfit(Reason.TRUNCATED)
    width, height = struct.unpack_from(">II", data, 16)
    check_pixels(width, height)
    orientation, at = UPRIGHT, 8
    for _ in range(MAX_CHUNKS):
        if at + 8 > len(data):
            raise Unfit(Reason.TRUNCATED)
        length, kind = struct.unpack_from(">I4s", data, at)
        if kind == b"IEND":
            decode = shrinking(lambda: to_rgb(imagecodecs.png_decode(data)))
            return Photograph(width, height, decode, orientation)
        if not kind.isalpha():
            break
        if kind == b"eXIf":
            orientation = exif_orientation(data[at + 8 : at + 8 + length])
        if kind == b"acTL" and int.from_bytes(data[at + 8 : at + 12]) > 1:
            raise Unfit(Reason.MULTIPLE_FRAMES)
        at += 12 + length
    raise Unfit(Reason.CORRUPT)
