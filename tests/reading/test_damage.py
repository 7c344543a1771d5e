import pickle
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pydicom import uid

from screening.reading.formats import open_photograph
from screening.reasons import Reason, Unfit
from tests.reading.encodings import (
    LOSSLESS,
    LOSSY,
    PATIENT_NAME,
    dicom,
    encoded,
    pillow,
    read,
    retina,
    tiff,
)

EVERY_FORMAT = [*LOSSLESS, *LOSSY]


def refusal(data):
    with pytest.raises(Unfit) as raised:
        read(data, 0.25)
    assert raised.value.reason.status == "error"
    assert PATIENT_NAME not in raised.value.detail
    return raised.value


@pytest.mark.parametrize("name", EVERY_FORMAT)
def test_half_a_file_is_truncated(name, capfd):
    assert refusal(encoded(name)[: len(encoded(name)) // 2]).reason == Reason.TRUNCATED
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "name",
    [
        *(name for name in EVERY_FORMAT if "jpeg" in name and "2000" not in name),
        "png",
        "tiff 12 in 16",
    ],
)
def test_a_hole_in_the_middle_is_corrupt(name, capfd):
    data = bytearray(encoded(name))
    data[len(data) // 2 : len(data) // 2 + 2048] = bytes(2048)
    assert refusal(bytes(data)).reason == Reason.CORRUPT
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", ["jpeg", "jpeg 4:1:0", "jpeg 12", "jpeg lossless"])
def test_a_jpeg_that_a_decoder_would_finish_in_grey_is_corrupt(name):
    assert refusal(encoded(name)[:-2000] + b"\xff\xd9").reason == Reason.CORRUPT


@pytest.mark.parametrize(
    ("data", "reason", "words"),
    [
        (b"", Reason.EMPTY, "empty"),
        (bytes(4096), Reason.NOT_AN_IMAGE, "no picture"),
        (b"\n <!DOCTYPE html><title>403</title>", Reason.NOT_AN_IMAGE, "web page"),
        (bytes(128) + b"DICM", Reason.NOT_AN_IMAGE, "DICOM with no picture"),
        (b"\0\0\0\x18ftypheic" + bytes(64), Reason.UNSUPPORTED_FORMAT, "HEIC"),
        (b"GIF89a" + bytes(64), Reason.UNSUPPORTED_FORMAT, "GIF"),
        (b"II*\0\x10\0\0\0CR\x02\0" + bytes(64), Reason.UNSUPPORTED_FORMAT, "raw"),
        (b"FUJIFILMCCD-RAW " + bytes(64), Reason.UNSUPPORTED_FORMAT, "raw"),
    ],
)
def test_what_is_no_photograph_is_named(data, reason, words):
    assert refusal(data).reason == reason
    assert words in refusal(data).detail


@pytest.mark.parametrize("marks", [{"subfiletype": 1}, {}])
def test_a_raw_files_preview_is_not_taken_for_the_photograph(marks):
    sensor = (np.zeros((400, 400), np.uint16), {"photometric": "minisblack"})
    data = tiff((retina(), {"subifds": 1} | marks), sensor)
    assert refusal(data).reason == Reason.UNSUPPORTED_FORMAT


def test_dng_is_a_raw_file():
    data = tiff(retina(), extratags=[(50706, "B", 4, b"\1\4\0\0")])
    assert refusal(data).reason == Reason.UNSUPPORTED_FORMAT


@pytest.mark.parametrize("kind", ["TIFF", "PNG", "WEBP", "PPM", "DICOM"])
def test_the_first_of_several_pictures_does_not_stand_for_them_all(kind):
    other = retina()[::-1]
    if kind == "DICOM":
        data = dicom(np.stack([retina(), other]))
    elif kind == "PPM":
        data = encoded("ppm") * 2
    else:
        data = pillow(retina(), kind, save_all=True, append_images=[Image.fromarray(other)])
    assert refusal(data).reason == Reason.MULTIPLE_FRAMES


@pytest.mark.parametrize(
    ("syntax", "frame"), [(uid.ExplicitVRLittleEndian, None), (uid.JPEGBaseline8Bit, "jpeg")]
)
def test_a_damaged_dicom_still_names_its_patient(syntax, frame):
    data = dicom(retina(), syntax, frame=frame and encoded(frame), PatientID="7")[:-3000]
    assert open_photograph(data).patient_id == "7"
    assert refusal(data).reason == Reason.TRUNCATED


def test_dicom_whose_frame_is_not_the_size_it_says_is_corrupt():
    data = dicom(retina()[:90], uid.JPEGBaseline8Bit, frame=encoded("jpeg"))
    assert refusal(data).reason == Reason.CORRUPT


@st.composite
def mutations(draw):
    data = bytearray(encoded(draw(st.sampled_from(EVERY_FORMAT))))
    for _ in range(draw(st.integers(1, 4))):
        # Headers are at the start, or, in TIFF, at the end.
        at = draw(st.integers(0, 700) | st.integers(-300, -1) | st.integers(0, len(data)))
        patch = draw(st.binary(max_size=4))
        data[at : at + draw(st.sampled_from([len(patch)] * 3 + [0, 50]))] = patch
    return bytes(data)


@settings(max_examples=600, derandomize=True, deadline=None, database=None)
@given(st.binary() | mutations())
def test_any_bytes_give_pixels_or_a_reason(data):
    with suppress(Unfit):
        photograph = open_photograph(data)
        pixels = photograph.pixels()
        assert pixels.shape == (photograph.height, photograph.width, 3)
        assert pixels.dtype == np.uint8


def test_a_refusal_crosses_between_processes():
    copy = pickle.loads(pickle.dumps(Unfit(Reason.CORRUPT, "In words.")))
    assert (copy.reason, copy.detail) == (Reason.CORRUPT, "In words.")


def test_the_docs_list_every_reason():
    page = (Path(__file__).parents[2] / "docs/images.md").read_text()
    listed = re.findall(r"^\| `(\w+)` \| `(error|ungradable)` \|", page, re.MULTILINE)
    assert sorted(listed) == sorted((reason.value, reason.status) for reason in Reason)
