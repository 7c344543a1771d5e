"""DICOM. Only the patient's id, the eye and the date leave the header."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from functools import cache
from io import BytesIO

import pydicom
from pydicom import Dataset, uid
from pydicom.encaps import generate_frames
from pydicom.filereader import read_dataset, read_preamble
from pydicom.pixels.processing import apply_color_lut
from pydicom.pixels.utils import get_expected_length, pixel_array

from screening.reading.failures import unsupported
from screening.reading.jpeg import LOSSLESS, open_jpeg, read_jpeg_header
from screening.reading.jpeg2000 import open_jpeg2000
from screening.reading.limits import check_bytes
from screening.reading.photograph import Eye, Photograph, shrinking
from screening.reading.samples import Pixels, to_rgb, ycbcr_to_rgb
from screening.reasons import Reason, Unfit

_EYES: dict[str, Eye] = {"L": "left", "OS": "left", "R": "right", "OD": "right"}
_DATES = ("AcquisitionDateTime", "AcquisitionDate", "ContentDate", "SeriesDate", "StudyDate")
_YCBCR = ("YBR_FULL", "YBR_FULL_422")
_COLOR_MODELS = (
    "RGB",
    *_YCBCR,
    "YBR_ICT",
    "YBR_RCT",
    "MONOCHROME1",
    "MONOCHROME2",
    "PALETTE COLOR",
)


def open_dicom(data: bytes) -> Photograph:
    """What is wrong with the pixels waits for `pixels()`, so that the row can name its patient."""
    _check_inflated_size(data)
    header = pydicom.dcmread(BytesIO(data), stop_before_pixels=True, force=True)
    if "Rows" not in header:
        raise Unfit(Reason.NOT_AN_IMAGE, "DICOM with no picture: a report, an index or a stub.")
    decoder = cache(lambda: _decoder(pydicom.dcmread(BytesIO(data), force=True)))
    sides = (_text(header, "ImageLaterality"), _text(header, "Laterality"))
    return Photograph(
        int(header.Columns),
        int(header.Rows),
        lambda reduction: decoder()(reduction),
        patient_id=_text(header, "PatientID") or None,
        eye=_EYES.get((sides[0] or sides[1]).upper()),
        taken_on=_taken_on(header),
    )


def _check_inflated_size(data: bytes) -> None:
    """pydicom inflates a deflated file whole, however large that turns out."""
    stream = BytesIO(data)
    read_preamble(stream, force=True)
    meta = read_dataset(stream, False, True, stop_when=lambda tag, *_: tag >> 16 != 2)
    if meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
        inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
        while piece := stream.read(2**14):
            size += len(inflater.decompress(piece))
            check_bytes(size)
            if inflater.eof:
                return
        raise Unfit(Reason.TRUNCATED)


def _text(header: Dataset, keyword: str) -> str:
    value = header.get(keyword) or ""
    # A backslash in an id splits it into several values.
    return (value if isinstance(value, str) else "\\".join(map(str, value))).strip(" \0")


def _taken_on(header: Dataset) -> date | None:
    for keyword in _DATES:
        digits = _text(header, keyword).replace(".", "").replace("-", "")[:8]
        with suppress(ValueError):
            return date(int(digits[:4]), int(digits[4:6]), int(digits[6:]))
    return None


def _decoder(dataset: Dataset) -> Callable[[int], Pixels]:
    if "PixelData" not in dataset:
        raise Unfit(Reason.TRUNCATED)
    if int(dataset.get("NumberOfFrames") or 1) > 1:
        raise Unfit(Reason.MULTIPLE_FRAMES)
    colors = _text(dataset, "PhotometricInterpretation")
    if (
        colors not in _COLOR_MODELS
        or dataset.get("PixelRepresentation")
        or dataset.BitsAllocated > 16
    ):
        raise unsupported("DICOM with signed samples or a rare color model")
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit, _ = dataset.original_encoding
        dataset.file_meta.TransferSyntaxUID = (
            uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
        )
    syntax = dataset.file_meta.TransferSyntaxUID
    ycbcr = colors in _YCBCR
    if syntax in (*uid.UncompressedTransferSyntaxes, uid.RLELossless):
        decode = shrinking(lambda: _decode_plain(dataset))
    elif colors == "PALETTE COLOR":
        raise unsupported("Compressed DICOM with a palette")
    elif syntax in uid.JPEG2000TransferSyntaxes:
        frame = _only_frame(dataset)
        decode = open_jpeg2000(frame).decode
    elif syntax in (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes):
        frame = _only_frame(dataset)
        decode = open_jpeg(frame, stored_as_rgb=colors == "RGB").decode
        # The decoder of lossy JPEG converts the colors itself.
        ycbcr &= syntax in uid.JPEGLSTransferSyntaxes or read_jpeg_header(frame).coding == LOSSLESS
    else:
        raise unsupported("DICOM with a rare compression")
    if colors == "MONOCHROME1":
        return lambda reduction: ~decode(reduction)
    return (lambda reduction: ycbcr_to_rgb(decode(reduction))) if ycbcr else decode


def _only_frame(dataset: Dataset) -> bytes:
    frame, *others = generate_frames(dataset.PixelData, number_of_frames=1)
    if others:
        raise Unfit(Reason.MULTIPLE_FRAMES)
    return frame


def _decode_plain(dataset: Dataset) -> Pixels:
    compressed = dataset.file_meta.TransferSyntaxUID == uid.RLELossless
    if not compressed and len(dataset.PixelData) < get_expected_length(dataset):
        raise Unfit(Reason.TRUNCATED)
    samples = pixel_array(dataset, raw=True, decoding_plugin="pydicom" if compressed else "")
    if samples.shape[:2] != (dataset.Rows, dataset.Columns):
        raise Unfit(Reason.MULTIPLE_FRAMES)
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        return to_rgb(apply_color_lut(samples, dataset))
    return to_rgb(samples, 2 ** int(dataset.BitsStored))
