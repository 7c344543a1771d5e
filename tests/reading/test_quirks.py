"""A file whose pixels are all there is read, and one that misleads is named for what it is."""

import re
from datetime import date

import imagecodecs
import numpy as np
import pytest

from screening import screen_image
from screening.reading.formats import open_photograph
from screening.reasons import Reason, Unfit
from tests import pictures
from tests.reading.encodings import dicom, encoded, pillow, read, retina

PLAIN = pillow(retina(), "JPEG", quality=90)
RESTARTS = pillow(retina(), "JPEG", quality=90, restart_marker_rows=1)
PROGRESSIVE = pillow(retina(), "JPEG", quality=90, progressive=True)


def with_odd_scan_header(data):
    at = data.index(b"\xff\xda")
    end = at + 2 + int.from_bytes(data[at + 2 : at + 4])
    return data[: end - 3] + bytes(3) + data[end:]


def padded(data, count=16):
    return data[:-2] + bytes(count) + data[-2:]


QUIRKS = {
    "odd scan header": (PLAIN, with_odd_scan_header),
    "zeros before the end": (PLAIN, padded),
    "a block of them": (PLAIN, lambda data: padded(data, 70_000)),
    "both": (PLAIN, lambda data: padded(with_odd_scan_header(data))),
    "progressive, padded": (PROGRESSIVE, padded),
    "rare sampling, padded": (encoded("jpeg 4:1:0"), padded),
    "no end marker": (PLAIN, lambda data: data[:-2]),
    "unknown JFIF version": (PLAIN, lambda data: data.replace(b"JFIF\0\1", b"JFIF\0\2")),
    "bytes between segments": (PLAIN, lambda data: data.replace(b"\xff\xdb", b"\0\7\xff\xdb", 1)),
    "zeros before restarts": (
        RESTARTS,
        lambda data: re.sub(rb"(?=\xff[\xd0-\xd7])", bytes(9), data),
    ),
}


@pytest.mark.parametrize("name", QUIRKS)
def test_a_harmless_quirk_changes_no_pixel(name):
    data, quirk = QUIRKS[name]
    assert np.array_equal(read(quirk(data)), read(data))


@pytest.mark.parametrize(
    "data",
    [
        PLAIN[:-300] + bytes(298) + PLAIN[-2:],
        PLAIN[:-40],
        padded(PLAIN[:-300] + PLAIN[-2:], 5000),
        PROGRESSIVE[: PROGRESSIVE.rindex(b"\xff\xda")],
    ],
    ids=["zeroed end", "cut", "cut and padded", "without its last scan"],
)
def test_damage_that_looks_like_a_quirk_is_refused(data):
    with pytest.raises(Unfit):
        read(data)


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_any_depth_stored_in_16_bits_reads_as_its_8_bit_form(bits):
    data = imagecodecs.png_encode(retina().astype(np.uint16) << (bits - 8))
    assert np.array_equal(read(data), retina())


@pytest.mark.parametrize("divisor", [5, 20, 80])
def test_a_dark_picture_that_was_widened_stays_dark(divisor):
    dark = retina() // divisor
    assert np.array_equal(read(imagecodecs.png_encode(dark.astype(np.uint16) * 257)), dark)


@pytest.mark.parametrize(
    ("header", "words"),
    [
        ({"PhotometricInterpretation": "YBR_FULL_422"}, "As YBR_FULL_422"),
        ({"SamplesPerPixel": 1}, "RGB with 1 samples"),
        ({"SamplesPerPixel": 1, "PhotometricInterpretation": "MONOCHROME2"}, "As MONOCHROME2"),
        ({"BitsAllocated": 16}, "would take"),
    ],
)
def test_a_header_that_does_not_fit_its_pixels_says_how(header, words):
    with pytest.raises(Unfit, match=words) as raised:
        read(dicom(retina(), **header))
    assert raised.value.reason == Reason.HEADER_MISMATCH


@pytest.mark.parametrize("name", ["UNKNOWN", "Anonymous", "NO_ID", "000000", "-"])
def test_a_placeholder_is_no_patient(name):
    photograph = open_photograph(dicom(retina(), PatientID=name, StudyDate="20240213"))
    assert (photograph.patient_id, photograph.taken_on) == (None, date(2024, 2, 13))


@pytest.mark.parametrize(
    ("header", "reason"),
    [
        ({"HorizontalFieldOfView": 45.0}, None),
        ({"HorizontalFieldOfView": 200.0}, "wide_field"),
        ({"ImageType": ["DERIVED", "PRIMARY", "MONTAGE"]}, "wide_field"),
        ({"HorizontalFieldOfView": 15.0}, "narrow_field"),
    ],
)
def test_a_header_can_rule_a_picture_out(header, reason, tmp_path):
    (tmp_path / "a.dcm").write_bytes(dicom(pictures.healthy(), **header))
    assert screen_image(tmp_path / "a.dcm").summary["reason"] == reason
