"""TIFF, which is also the wrapping of most cameras' raw files."""

from io import BytesIO
from itertools import islice

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from screening.reading.failures import unsupported
from screening.reading.jpeg import check_jpeg
from screening.reading.limits import check_pixels
from screening.reading.orientation import UPRIGHT
from screening.reading.photograph import Photograph, shrinking
from screening.reading.samples import Pixels, is_unit_range, to_8_bits, to_rgb, ycbcr_to_rgb
from screening.reasons import Reason, Unfit

MAX_PAGES = 32
"""More than a photograph with its thumbnails and reductions has."""

THUMBNAIL_SIDE = 320
"""A page up to this size beside a larger one is its thumbnail, even if it is not marked so."""


_COLORS: dict[int, int] = {
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.YCBCR: 3,
    PHOTOMETRIC.SEPARATED: 4,
}
_COMPRESSIONS = {
    COMPRESSION.NONE,
    COMPRESSION.LZW,
    COMPRESSION.PACKBITS,
    COMPRESSION.DEFLATE,
    COMPRESSION.ADOBE_DEFLATE,
    COMPRESSION.ZSTD,
    COMPRESSION.LZMA,
    COMPRESSION.JPEG,
}
"""The rest are rare, and hold pictures with sizes of their own that the limits would not see."""


def open_tiff(data: bytes) -> Photograph:
    page = _photograph_page(data)
    orientation = int(page.tags.valueof("Orientation", UPRIGHT))
    decode = shrinking(lambda: _decode(page, data))
    return Photograph(int(page.imagewidth), int(page.imagelength), decode, orientation)


def _photograph_page(data: bytes) -> TiffPage:
    directory = data[4:8] if b"*" in data[:4] else data[8:16]  # The latter is BigTIFF.
    if int.from_bytes(directory, "little" if data.startswith(b"II") else "big") >= len(data):
        raise Unfit(Reason.TRUNCATED)  # Most writers put the directory last.
    tiff = TiffFile(BytesIO(data), is_lsm=False, is_ndpi=False, is_scanimage=False)
    pages = [page.aspage() for page in islice(tiff.pages, MAX_PAGES + 1)]
    largest = max(pages, key=_side)
    beneath = [sub.aspage() for page in pages for sub in islice(page.pages or (), MAX_PAGES)]
    if largest.is_reduced or any(
        page.is_dng
        or page.photometric in (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
        or _side(page) > _side(largest)
        for page in pages + beneath
    ):
        raise unsupported("A camera's raw file, or only a preview")
    thumbnail = min(THUMBNAIL_SIDE, _side(largest) / 2)
    frames = sum(
        page.imagedepth
        for page in pages
        if not (page.is_reduced or page.is_mask or _side(page) <= thumbnail)
    )
    stacked = (tiff.imagej_metadata or {}).get("images", 1)  # ImageJ can hide them behind a page.
    if max(frames, stacked) > 1 or len(pages) > MAX_PAGES:
        raise Unfit(Reason.MULTIPLE_FRAMES)
    return largest


def _side(page: TiffPage) -> int:
    return int(max(page.imagewidth, page.imagelength))


def _decode(page: TiffPage, data: bytes) -> Pixels:
    colors = _COLORS.get(page.photometric)
    if colors is None or not colors <= page.samplesperpixel <= colors + 1:
        raise unsupported("TIFF that is not RGB, CMYK or grey")
    if page.compression not in _COMPRESSIONS:
        raise unsupported("TIFF with a rare compression")
    if page.dtype not in (np.bool_, np.uint8, np.uint16, np.float16, np.float32):
        raise unsupported("TIFF with signed or very deep samples")
    _check_segments(page, data)

    samples = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # Plane, y, x, sample.
    samples = np.moveaxis(samples, 0, 2).reshape(page.imagelength, page.imagewidth, -1)
    if samples.dtype.kind == "f" and not is_unit_range(samples):
        raise unsupported("TIFF with floats outside 0..1")
    levels = 2**page.bitspersample
    if page.photometric == PHOTOMETRIC.PALETTE:
        palette = np.asarray(page.colormap).T
        narrow = palette >> 8 if palette.max() > 255 else palette
        return to_rgb(narrow.astype(np.uint8)[samples[..., 0]])
    if page.photometric == PHOTOMETRIC.SEPARATED:
        paper = 255 - to_8_bits(samples, levels).astype(np.uint16)
        return to_rgb((paper[..., :3] * paper[..., 3:4] // 255).astype(np.uint8))
    # Associated alpha is already multiplied in, and an unspecified channel is not alpha.
    alpha = EXTRASAMPLE.UNASSALPHA in page.extrasamples
    pixels = to_rgb(samples[..., : colors + alpha], levels)
    if page.photometric == PHOTOMETRIC.YCBCR and page.compression != COMPRESSION.JPEG:
        return ycbcr_to_rgb(pixels)
    return ~pixels if page.photometric == PHOTOMETRIC.MINISWHITE else pixels


def _check_segments(page: TiffPage, data: bytes) -> None:
    """tifffile fills a missing strip or tile with zeros, and passes over damage in JPEG ones."""
    if page.is_tiled:
        check_pixels(page.tilewidth, page.tilelength * page.tiledepth)
    segments = list(zip(page.dataoffsets, page.databytecounts, strict=True))
    if len(segments) < np.prod(page.chunked) or not all(start and size for start, size in segments):
        raise Unfit(Reason.CORRUPT)
    if any(start + size > len(data) for start, size in segments):
        raise Unfit(Reason.TRUNCATED)
    if page.compression == COMPRESSION.JPEG:
        tables = page.jpegtables[:-2] if page.jpegtables else b"\xff\xd8"
        for start, size in segments:
            check_jpeg(tables + data[start + 2 : start + size])
