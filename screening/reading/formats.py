"""Tells a file's format by its content, since names lie, and opens it."""

import re

from screening.reading.failures import decoding, unsupported
from screening.reading.jpeg import open_jpeg
from screening.reading.limits import check_bytes
from screening.reading.photograph import Photograph
from screening.reasons import Reason, Unfit

_SIGNATURES = {
    # First, because its 128 free bytes may hold another format's signature.
    "DICOM": rb".{128}DICM|[\x02\x08]\0[\0-\x18]\0(?:[A-Z]{2}|.\0\0\0)",
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "A camera's raw file": (
        rb"II\*\0.{4}(?:CR\x02|IIII)|IIR[OS]|MMOR|IIU\0|II.{4}HEAPCCDR|FUJIFILM|FOVb|\0MRM"
        rb"|.{4}ftypcrx"
    ),
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "BMP": rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0",
    "WebP": rb"RIFF.{4}WEBP",
    "JPEG 2000": rb"\0\0\0\x0cjP  \r\n|\xff\x4f\xff\x51",
    "PPM": rb"P[2356]\s+[#\d]",
    "HEIC or AVIF": rb".{4}ftyp(?:he[ivm][cxms]|m[is]f1|avi[fs])",
    "A video": rb".{4}ftyp|RIFF.{4}AVI |\x1a\x45\xdf\xa3",
    "GIF": rb"GIF8[79]a",
    "JPEG XL": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "JPEG XR": rb"II\xbc",
    "Photoshop": rb"8BPS",
    "PDF": rb"%PDF-",
    "An archive of files": rb"PK\x03\x04|\x1f\x8b\x08|7z\xbc\xaf|Rar!",
    "An OCT scanner's own format": rb"CMDb|FOCT",
    "HTML": rb"(?i)(?:\xef\xbb\xbf)?\s{0,512}<(?:!doctype|html|head|body|\?xml|!--)",
}
_PATTERNS = {name: re.compile(signature, re.DOTALL) for name, signature in _SIGNATURES.items()}


def open_photograph(data: bytes) -> Photograph:
    """Read the header, and leave the pixels for later. Raises `Unfit`."""
    if not data:
        raise Unfit(Reason.EMPTY)
    check_bytes(len(data))
    with decoding():
        return _open(data)


def format_of(data: bytes) -> str | None:
    return next((name for name, pattern in _PATTERNS.items() if pattern.match(data)), None)


def _open(data: bytes) -> Photograph:
    # Each library is imported when it is first needed: most archives hold only JPEG.
    match format_of(data):
        case "JPEG":
            return open_jpeg(data)
        case "DICOM":
            from screening.reading.dicom import open_dicom

            return open_dicom(data)
        case "PNG":
            from screening.reading.png import open_png

            return open_png(data)
        case "TIFF":
            from screening.reading.tiff import open_tiff

            return open_tiff(data)
        case "BMP":
            from screening.reading.bmp_webp import open_bmp

            return open_bmp(data)
        case "WebP":
            from screening.reading.bmp_webp import open_webp

            return open_webp(data)
        case "JPEG 2000":
            from screening.reading.jpeg2000 import open_jpeg2000

            return open_jpeg2000(data)
        case "PPM":
            from screening.reading.ppm import open_ppm

            return open_ppm(data)
        case "HTML":
            raise Unfit(
                Reason.NOT_AN_IMAGE,
                "A web page or XML, probably from a failed download. Fetch the photograph again.",
            )
        case None:
            raise Unfit(Reason.NOT_AN_IMAGE)
        case other:
            raise unsupported(other)
