"""BMP and WebP, which have only 8 bits, and which Pillow decodes."""

import struct
from io import BytesIO

import numpy as np
from PIL.BmpImagePlugin import BmpImageFile
from PIL.ImageFile import ImageFile
from PIL.WebPImagePlugin import WebPImageFile

from screening.reading.limits import check_pixels
from screening.reading.orientation import exif_orientation
from screening.reading.photograph import Photograph, shrinking
from screening.reading.samples import Pixels, to_rgb
from screening.reasons import Reason, Unfit


def open_bmp(data: bytes) -> Photograph:
    return _photograph(BmpImageFile(BytesIO(data)))


def open_webp(data: bytes) -> Photograph:
    if len(data) < max(8 + int.from_bytes(data[4:8], "little"), 30):
        raise Unfit(Reason.TRUNCATED)
    check_pixels(*_webp_size(data))  # Opening it already sets aside the memory.
    image = WebPImageFile(BytesIO(data))
    if image.n_frames > 1:
        raise Unfit(Reason.MULTIPLE_FRAMES)
    return _photograph(image)


def _webp_size(data: bytes) -> tuple[int, int]:
    if data[12:16] == b"VP8X":
        return int.from_bytes(data[24:27], "little") + 1, int.from_bytes(data[27:30], "little") + 1
    if data[12:16] == b"VP8L":
        (sides,) = struct.unpack_from("<I", data, 21)
        return (sides & 0x3FFF) + 1, (sides >> 14 & 0x3FFF) + 1
    width, height = struct.unpack_from("<HH", data, 26)
    return width & 0x3FFF, height & 0x3FFF


def _photograph(image: ImageFile) -> Photograph:
    def decode() -> Pixels:
        try:
            return to_rgb(np.array(image.convert("RGBA" if image.has_transparency_data else "RGB")))
        except OSError as error:
            raise Unfit(
                Reason.TRUNCATED if "truncated" in str(error) else Reason.CORRUPT
            ) from error

    orientation = exif_orientation(image.info.get("exif", b""))
    return Photograph(image.width, image.height, shrinking(decode), orientation)
