import subprocess
import sys
from datetime import date
from io import BytesIO

import numpy as np
import pytest
from PIL import Image, ImageOps

from screening.errors import UsageError
from screening.reading.formats import open_photograph
from screening.reading.photograph import photograph_from_array
from tests.reading.encodings import (
    LOSSLESS,
    LOSSY,
    PATIENT_NAME,
    dicom,
    difference,
    encoded,
    jpeg,
    jpeg2000,
    lossless_jpeg,
    opaque,
    pillow,
    png,
    read,
    retina,
    tiff,
    widened,
)


@pytest.mark.parametrize("name", LOSSLESS)
def test_a_lossless_format_gives_the_very_same_pixels(name, capfd):
    pixels = read(encoded(name))
    assert np.array_equal(pixels, retina())
    assert pixels.dtype == np.uint8 and pixels.flags.c_contiguous
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", LOSSY)
def test_a_lossy_format_gives_nearly_the_same_pixels(name, capfd):
    assert difference(read(encoded(name)), retina()) < 3.5
    assert difference(read(encoded(name), 0.25), read(encoded("png"), 0.25)) < 3.5
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("at_least", "shape"),
    [(3, (181, 203)), (0.51, (181, 203)), (0.5, (91, 102)), (0.2, (46, 51)), (0.01, (23, 26))],
)
def test_jpeg_is_reduced_like_any_other_format(at_least, shape):
    data = encoded("jpeg 4:4:4")
    assert read(data, at_least).shape == (*shape, 3)
    assert difference(read(data, at_least), read(png(read(data)), at_least)) < 0.6


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_orientation_is_a_viewers(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = pillow(retina(), kind, exif=exif)
    shown = np.asarray(ImageOps.exif_transpose(Image.open(BytesIO(data))))
    photograph = open_photograph(data)
    assert (photograph.height, photograph.width) == shown.shape[:2]
    assert difference(photograph.pixels(), shown) < 0.1
    assert photograph.pixels(0.5).flags.c_contiguous


@pytest.mark.parametrize(
    "encode",
    [
        png,
        jpeg,
        jpeg2000,
        lossless_jpeg,
        lambda grey: png(widened(grey, 16)),
        lambda grey: png(opaque(grey)),
        lambda grey: pillow(grey, "BMP"),
        lambda grey: pillow(grey, "PPM"),
        lambda grey: tiff(~grey, photometric="miniswhite"),
        lambda grey: dicom(grey, colors="MONOCHROME2"),
        lambda grey: dicom(~grey, colors="MONOCHROME1"),
    ],
)
def test_grey_comes_as_three_equal_channels(encode):
    grey = retina()[..., 1].copy()
    pixels = read(encode(grey))
    assert np.ptp(pixels, axis=2).max() == 0
    assert difference(pixels[..., 0], grey) < 1


@pytest.mark.parametrize(
    "encode",
    [
        png,
        tiff,
        jpeg2000,
        lambda rgba: png(widened(rgba, 16)),
        lambda rgba: png(widened(rgba, 12)),
        lambda rgba: pillow(rgba, "WEBP", lossless=True, exact=True),
    ],
)
def test_transparent_pixels_are_black(encode):
    rgba, expected = opaque(retina()), retina().copy()
    rgba[:90, :, 3] = expected[:90] = 0
    assert np.array_equal(read(encode(rgba)), expected)


@pytest.mark.parametrize("darkening", [4, 12, 20, 100])
def test_a_dark_picture_widened_to_16_bits_stays_dark(darkening):
    dark = retina() // darkening
    assert np.array_equal(read(png(widened(dark, 16))), dark)


def test_dicom_gives_patient_eye_and_day_and_nothing_else():
    data = dicom(
        retina(),
        PatientID="007 ",
        ImageLaterality="L",
        AcquisitionDateTime="20240229101500+0100",
        StudyDate="20240101",
    )
    photograph = open_photograph(data)
    assert (photograph.patient_id, photograph.eye) == ("007", "left")
    assert photograph.taken_on == date(2024, 2, 29)
    assert PATIENT_NAME not in repr(photograph) and "1951" not in repr(photograph)


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_dicom_falls_back_on_the_series_eye_and_the_studys_day():
    data = dicom(retina(), Laterality="R", ContentDate="00000000", StudyDate="2024.01.31")
    photograph = open_photograph(data)
    assert (photograph.eye, photograph.taken_on) == ("right", date(2024, 1, 31))


def test_dicom_that_does_not_say_leaves_them_empty():
    photograph = open_photograph(dicom(retina(), PatientID="", ImageLaterality="B"))
    assert (photograph.patient_id, photograph.eye, photograph.taken_on) == (None, None, None)


@pytest.mark.parametrize(
    "convert",
    [
        lambda p: p,
        opaque,
        np.asfortranarray,
        lambda p: p / 255,
        lambda p: opaque(p).astype(np.float32) / 255,
        lambda p: widened(p, 16),
        lambda p: widened(p, 12),
    ],
)
def test_an_array_gives_the_pixels_of_its_file(convert):
    photograph = photograph_from_array(convert(retina()))
    assert np.array_equal(photograph.pixels(0.5), read(encoded("png"), 0.5))


@pytest.mark.parametrize(
    "array",
    [
        [[0]],
        np.zeros(5, np.uint8),
        np.zeros((0, 5, 3), np.uint8),
        np.zeros((3, 50, 50), np.uint8),
        np.zeros((1, 50, 50, 3), np.uint8),
        np.zeros((5, 5, 3), np.int64),
        np.full((5, 5, 3), 255.0),
        np.full((5, 5, 3), np.nan),
    ],
)
def test_any_other_array_is_told_what_to_be(array):
    with pytest.raises(UsageError, match="Pass a NumPy array"):
        photograph_from_array(array)


def test_an_ordinary_jpeg_imports_no_other_decoder():
    script = (
        "import sys; from screening.reading.formats import open_photograph;"
        "open_photograph(sys.stdin.buffer.read()).pixels();"
        "print({'PIL', 'pydicom', 'tifffile', 'imagecodecs'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], input=encoded("jpeg")) == (
        b"set()\n"
    )
