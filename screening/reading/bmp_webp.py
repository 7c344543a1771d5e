"""BMP and WebP, which have only 8 bits, and which Pillow decodes."""

from io import BytesIO

import numpy as np
from PIL.BmpImagePlugin import BmpImageFile
from PIL.Image import DecompressionBombError
from PIL.ImageFile import ImageFile
from PIL.WebPImagePlugin import WebPImageFile

from screening.reading.limits import too_many_pixels
from screening.reading.orientation import exif_orientation
from screening.reading.photograph import Photograph, shrinking
from screening.reading.samples import Pixels, to_rgb
from screening.reasons import Reason, Unfit


def open_bmp(data: bytes) -> Photograph:
    return _photograph(BmpImageFile(BytesIO(data)))


def open_webp(data: bytes) -> Photograph:
    if len(data) < max(8 + int.from_bytes(data[4:8], "little"), 30):
        raise Unfit(Reason.TRUNCATED)
    try:
        image = WebPImageFile(BytesIO(data))
    except DecompressionBombError as error:
        raise too_many_pixels("Too many") from error
    if image.n_frames > 1:
        raise Unfit(Reason.MULTIPLE_FRAMES)
    return _photograph(image)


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
