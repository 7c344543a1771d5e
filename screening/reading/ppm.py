"""PPM and PGM: a line of text, then the samples. Pillow reads 16 bits one sample at a time."""

import re

import numpy as np

from screening.reading.photograph import Photograph, shrinking
from screening.reading.samples import Pixels, to_rgb
from screening.reasons import Reason, Unfit

_HEADER = re.compile(rb"P([2356])" + rb"(?:\s|#[^\r\n]*+)++(\d{1,10})" * 3 + rb"\s")


def open_ppm(data: bytes) -> Photograph:
    header = _HEADER.match(data)
    if header is None or not 0 < int(header[4]) < 2**16:
        raise Unfit(Reason.CORRUPT)
    kind, width, height, white = map(int, header.groups())
    count = width * height * (3 if kind in (3, 6) else 1)

    def decode() -> Pixels:
        body = data[header.end() :]
        if kind in (2, 3):
            samples = np.fromstring(body, np.uint16, sep=" ")
        else:
            stored = np.dtype(">u2" if white > 255 else "u1")
            samples = np.frombuffer(body, stored, len(body) // stored.itemsize)
        if samples.size < count:
            raise Unfit(Reason.TRUNCATED)
        if kind in (5, 6) and _HEADER.match(body, count * samples.itemsize):
            raise Unfit(Reason.MULTIPLE_FRAMES)
        return to_rgb(samples[:count].reshape(height, width, -1), white + 1)

    return Photograph(width, height, shrinking(decode))
