"""JPEG 2000, as a JP2 file or a bare codestream."""

import struct

import imagecodecs

from screening.reading.failures import unsupported
from screening.reading.photograph import Photograph, shrinking
from screening.reading.samples import Pixels, to_rgb
from screening.reasons import Reason, Unfit

CODESTREAM = b"\xff\x4f\xff\x51"
MAX_TILES = 10_000
"""The decoder sets aside memory for each before it reads any. Encoders write a few hundred."""


def open_jpeg2000(data: bytes) -> Photograph:
    start = 0 if data.startswith(CODESTREAM) else data.find(b"jp2c" + CODESTREAM) + 4
    if not data.startswith(CODESTREAM, start) or len(data) < start + 43:
        raise Unfit(Reason.TRUNCATED)
    right, bottom, left, top, tile_width, tile_height, components, depth = struct.unpack_from(
        ">6I8xHB", data, start + 8
    )
    if components > 4 or depth >= 16:
        raise unsupported("JPEG 2000 with signed samples, over 16 bits or over 4 channels")

    def decode() -> Pixels:
        if data.find(b"\xff\xd9", start + 43) < 0:
            raise Unfit(Reason.TRUNCATED)
        if -(-right // tile_width) * -(-bottom // tile_height) > MAX_TILES:
            raise Unfit(Reason.CORRUPT)
        return to_rgb(imagecodecs.jpeg2k_decode(data), 2 ** (depth + 1))

    return Photograph(right - left, bottom - top, shrinking(decode))
