"""JPEG and JPEG-LS. A decoder's warning is an error: it would have made up part of the retina."""

import re
import struct
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import simplejpeg

from screening.reading.failures import unsupported
from screening.reading.jpeg_quirks import ADOBE, END, JFIF, SCAN, mended
from screening.reading.limits import check_pixels
from screening.reading.orientation import UPRIGHT, exif_orientation
from screening.reading.photograph import Photograph, shrinking
from screening.reading.samples import Pixels, shrink, to_rgb
from screening.reasons import Reason, Unfit

EXIF, COMMENT = 0xE1, 0xFE
BASELINE, PROGRESSIVE, LOSSLESS, JPEG_LS = 0xC0, (0xC2, 0xCA), 0xC3, 0xF7
CODINGS = (BASELINE, 0xC1, 0xC9, *PROGRESSIVE, LOSSLESS, JPEG_LS)
RARE_CODINGS = (0xC5, 0xC6, 0xC7, 0xCB, 0xCD, 0xCE, 0xCF)
_NAMES = {JFIF: b"JFIF\0", EXIF: b"Exif\0\0", ADOBE: b"Adobe"}
ADOBE_SAYS_RGB = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"

MAX_SCANS = 100
"""Encoders write about ten. Each is a pass over the whole picture, however few bytes it has."""

MAX_SEGMENTS = 20_000
"""Before the first scan. Files have a dozen, or some hundreds with a picture embedded in them."""

_STRAY_BYTES = re.compile(rb"(?:\0++|[^\xff]{1,16}+)(?=\xff)")
"""Between two segments: padding, or a length that was counted a little short."""

_OPENCV_CHECK = """
import sys, cv2, numpy
data = numpy.frombuffer(sys.stdin.buffer.read(), numpy.uint8)
sys.exit(cv2.imdecode(data, cv2.IMREAD_REDUCED_COLOR_8) is None)
"""


@dataclass(frozen=True)
class JpegHeader:
    coding: int
    """The marker of its frame header."""
    bits: int
    bits_at: int
    """Where in the file that number is."""
    width: int
    height: int
    sampling: bytes
    """For each component."""
    orientation: int
    names_color_space: bool
    is_ycbcr: bool
    """Beyond doubt: decoders differ on Adobe's segment, and on components named R, G and B."""
    scan_at: int


def open_jpeg(data: bytes, *, stored_as_rgb: bool = False) -> Photograph:
    """`stored_as_rgb` is a container's word, which counts where the stream itself says nothing."""
    header = read_jpeg_header(data)
    orientation = header.orientation
    unnamed_rgb = stored_as_rgb and not header.names_color_space and len(set(header.sampling)) == 1
    # Lossless JPEG has no color transform, whatever its writer's JFIF segment claims.
    if len(header.sampling) == 3 and (unnamed_rgb or header.coding == LOSSLESS):
        data = _marked_as_rgb(data)
        header = read_jpeg_header(data)
    if header.coding == JPEG_LS:
        decode = shrinking(partial(_decode_jpeg_ls, data, header))
    elif header.coding == LOSSLESS or header.bits != 8:
        decode = shrinking(partial(_decode_rare, data, header))
    else:
        decode = partial(_decode_ordinary, data, header)
    return Photograph(header.width, header.height, decode, orientation)


def read_jpeg_header(data: bytes) -> JpegHeader:
    segments: dict[int, tuple[int, bytes]] = {}
    for marker, start, body in _segments(data):
        # Others share these markers (XMP does EXIF's), and decoders ignore a segment cut short.
        if marker not in _NAMES or (body.startswith(_NAMES[marker]) and len(body) >= 12):
            segments.setdefault(marker, (start, body))
    if any(marker in segments for marker in RARE_CODINGS):
        raise unsupported("Hierarchical JPEG")
    codings = [marker for marker in CODINGS if marker in segments]
    if len(codings) != 1:
        raise Unfit(Reason.CORRUPT)
    start, frame = segments[codings[0]]
    bits, height, width = struct.unpack_from(">BHH", frame)
    return JpegHeader(
        coding=codings[0],
        bits=bits,
        bits_at=start,
        width=width,
        height=height,
        sampling=frame[7::3],
        orientation=exif_orientation(segments[EXIF][1]) if EXIF in segments else UPRIGHT,
        names_color_space=JFIF in segments or ADOBE in segments,
        is_ycbcr=frame[6::3] == b"\1\2\3" and ADOBE not in segments,
        scan_at=segments[SCAN][0],
    )


def check_jpeg(data: bytes) -> None:
    """Raise `Unfit` if the stream is damaged, for decoders that would pass over it in silence."""
    header = read_jpeg_header(data)
    check_pixels(header.width, header.height)
    # The strict decoder knows only 8 bits, but the entropy coding is the same at any depth.
    as_8_bits = data[: header.bits_at] + b"\x08" + data[header.bits_at + 1 :]
    unknown = _decode_strictly(as_8_bits, header, 1 if header.coding == LOSSLESS else 8) is None
    if unknown and not any(map(_opencv_accepts, _as_is_or_mended(as_8_bits))):
        raise _damage(data, header)


def _opencv_accepts(data: bytes) -> bool:
    """Its libjpeg takes any sampling, but tells of damage only on its process's stderr."""
    command = [sys.executable, "-P", "-W", "ignore", "-c", _OPENCV_CHECK]
    check = subprocess.run(command, input=data, capture_output=True)
    return not (check.returncode or check.stderr) and END in data[read_jpeg_header(data).scan_at :]


def _as_is_or_mended(data: bytes) -> Iterator[bytes]:
    yield data
    yield from mended(data, _segments(data))


def _segments(data: bytes) -> Iterator[tuple[int, int, bytes]]:
    """The marker, place and body of each segment, up to the first scan's."""
    at = 2
    for _ in range(MAX_SEGMENTS):
        if at + 4 > len(data):
            raise Unfit(Reason.TRUNCATED)
        lead, marker, length = struct.unpack_from(">BBH", data, at)
        if lead != 0xFF:
            if not (stray := _STRAY_BYTES.match(data, at)):
                break
            at = stray.end()
            continue
        if marker == 0xFF:  # Padding.
            at += 1
            continue
        yield marker, at + 4, data[at + 4 : at + 2 + length]
        if marker == SCAN:
            return
        at += 2 + length
    raise Unfit(Reason.CORRUPT)


def _marked_as_rgb(data: bytes) -> bytes:
    marked = bytearray(data)
    for marker, start, _ in _segments(data):
        if marker in (JFIF, ADOBE):
            marked[start - 3] = COMMENT
    return bytes(marked[:2] + ADOBE_SAYS_RGB + marked[2:])


def _decode_ordinary(data: bytes, header: JpegHeader, reduction: int) -> Pixels:
    pixels = _decode_strictly(data, header, reduction)
    return shrink(_decode_rare(data, header), reduction) if pixels is None else pixels


def _decode_strictly(data: bytes, header: JpegHeader, reduction: int) -> Pixels | None:
    """None for a chroma sampling that this decoder does not know, such as 4:1:0."""
    if header.coding in PROGRESSIVE:
        end = data.find(END, header.scan_at)
        if data.count(b"\xff\xda", header.scan_at, end) > MAX_SCANS:
            raise Unfit(Reason.CORRUPT)
    grey = header.coding == LOSSLESS and len(header.sampling) == 1
    for stream in _as_is_or_mended(data):
        try:
            pixels = simplejpeg.decode_jpeg(
                stream,
                "GRAY" if grey else "RGB",
                min_width=-(-header.width // reduction),
                min_height=-(-header.height // reduction),
                strict=True,
            )
        except ValueError as error:
            if "subsampling level" in str(error):
                return None
        else:
            return np.asarray(pixels)
    raise _damage(data, header)


def _decode_rare(data: bytes, header: JpegHeader) -> Pixels:
    import imagecodecs

    if len(header.sampling) not in (1, 3):
        raise unsupported("A rare kind of CMYK JPEG")
    check_jpeg(data)
    return to_rgb(imagecodecs.jpeg8_decode(data), 2**header.bits)


def _decode_jpeg_ls(data: bytes, header: JpegHeader) -> Pixels:
    import imagecodecs

    if len(header.sampling) > 4 or data.find(END, header.scan_at) < 0:
        raise _damage(data, header)
    return to_rgb(imagecodecs.jpegls_decode(data), 2**header.bits)


def _damage(data: bytes, header: JpegHeader) -> Unfit:
    return Unfit(Reason.TRUNCATED if data.find(END, header.scan_at) < 0 else Reason.CORRUPT)
