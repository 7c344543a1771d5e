"""DICOM. Only identifiers, the eye and the date leave the header, and never a name."""

import re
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
from screening.sources.identity import NO_ID, PLACEHOLDER_ID

_EYES: dict[str, Eye] = {"L": "left", "OS": "left", "R": "right", "OD": "right"}
_DATES = ("AcquisitionDateTime", "AcquisitionDate", "ContentDate", "SeriesDate", "StudyDate")
_IDENTIFIERS = {
    "patient_issuer": "IssuerOfPatientID",
    "study_uid": "StudyInstanceUID",
    "series_uid": "SeriesInstanceUID",
    "instance_uid": "SOPInstanceUID",
    "accession_number": "AccessionNumber",
}
_WIDE_FIELD_CLASSES = (
    uid.WideFieldOphthalmicPhotographyStereographicProjectionImageStorage,
    uid.WideFieldOphthalmicPhotography3DCoordinatesImageStorage,
)
DEGREES = (25, 70)
"""Fundus cameras take 30 to 60. Narrower fields are of the disc, and wider ones start at 100."""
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
    patient = _text(header, "PatientID")
    nobody = patient.lower() in NO_ID or re.fullmatch(PLACEHOLDER_ID, patient.lower())
    return Photograph(
        int(header.Columns),
        int(header.Rows),
        lambda reduction: decoder()(reduction),
        patient_id=None if nobody else patient,
        eye=_EYES.get((sides[0] or sides[1]).upper()),
        taken_on=_taken_on(header),
        out_of_scope=_out_of_scope(header),
        **{column: _text(header, keyword) or None for column, keyword in _IDENTIFIERS.items()},  # type: ignore[arg-type]
    )


def _out_of_scope(header: Dataset) -> Reason | None:
    degrees = header.get("HorizontalFieldOfView")
    degrees = degrees if isinstance(degrees, float) and degrees > 0 else DEGREES[0]
    montage = "MONTAGE" in _text(header, "ImageType").upper()
    if montage or degrees > DEGREES[1] or header.get("SOPClassUID") in _WIDE_FIELD_CLASSES:
        return Reason.WIDE_FIELD
    return Reason.NARROW_FIELD if degrees < DEGREES[0] else None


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
    written = getattr(dataset.get_item("PixelData"), "length", None)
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
        decode = shrinking(lambda: _decode_plain(dataset, written))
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


def _check_length(dataset: Dataset, written: int | None) -> None:
    """`written` is the length that the pixels' own element gives."""
    colors, samples = dataset.PhotometricInterpretation, dataset.SamplesPerPixel
    found, expected = len(dataset.PixelData), get_expected_length(dataset)
    if found < expected and found != written:
        raise Unfit(Reason.TRUNCATED)
    wanted = 1 if colors.startswith(("MONOCHROME", "PALETTE")) else 3
    frames = found % expected < 2 and wanted == 3 and colors != "YBR_FULL_422"
    if samples != wanted:
        words = f"It says {colors} with {samples} samples a pixel, and that has {wanted}."
    elif found < expected or (found > expected + dataset.Columns and not frames):
        words = f"As {colors} they would take {expected:,} bytes, and there are {found:,}."
    else:
        return
    first, _, fix = Reason.HEADER_MISMATCH.detail.partition(". ")
    raise Unfit(Reason.HEADER_MISMATCH, f"{first}. {words} {fix}")


def _decode_plain(dataset: Dataset, written: int | None) -> Pixels:
    compressed = dataset.file_meta.TransferSyntaxUID == uid.RLELossless
    if not compressed:
        _check_length(dataset, written)
    samples = pixel_array(dataset, raw=True, decoding_plugin="pydicom" if compressed else "")
    if samples.shape[:2] != (dataset.Rows, dataset.Columns):
        raise Unfit(Reason.MULTIPLE_FRAMES)
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        return to_rgb(apply_color_lut(samples, dataset))
    return to_rgb(samples, 2 ** int(dataset.BitsStored))
