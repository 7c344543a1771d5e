import struct
import subprocess
import sys
import zlib

import pytest
from pydicom import uid

from screening.reading import limits
from screening.reading.formats import open_photograph
from screening.reading.jpeg import read_jpeg_header
from screening.reasons import Reason, Unfit
from tests.reading.encodings import dicom, encoded, read, retina, without_file_header

SIDE = 16_000

CAPPED_READER = """
import resource, sys, pathlib, psutil
import screening.reading.bmp_webp, screening.reading.dicom, screening.reading.png
import screening.reading.tiff
from screening.reading.formats import open_photograph
from screening.reasons import Unfit

memory = psutil.Process().memory_info().vms + 200 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    try:
        open_photograph(path.read_bytes()).pixels()
    except Unfit as unfit:
        print(path.name, unfit.reason, "the limit is" in unfit.detail)
"""


def patched(name, at, form, *values):
    data = bytearray(encoded(name))
    struct.pack_into(form, data, at, *values)
    return bytes(data)


def inflating_dicom():
    data = encoded("dicom deflated")
    deflater = zlib.compressobj(wbits=-zlib.MAX_WBITS)
    megabyte = deflater.compress(bytes(2**20)) + deflater.flush(zlib.Z_FULL_FLUSH)
    return data.removesuffix(without_file_header(data)) + megabyte * 4000


def huge_files():
    jpeg = patched("jpeg", read_jpeg_header(encoded("jpeg")).bits_at + 1, ">HH", SIDE, SIDE)
    return {
        "jpeg": jpeg,
        "png": patched("png", 16, ">II", SIDE, SIDE),
        "bmp": patched("bmp", 18, "<II", SIDE, SIDE),
        "webp": patched("webp", 26, "<HH", SIDE, SIDE),
        "webp-lossless": patched("webp lossless", 21, "<I", SIDE << 14 | SIDE),
        "j2k": patched("j2k", 8, ">II", SIDE, SIDE),
        "ppm": b"P6 %d %d 255 " % (SIDE, SIDE),
        "tiff": patched("tiff", 18, "<I", SIDE * SIDE),
        "dicom": dicom(retina(), Rows=SIDE, Columns=SIDE),
        "dicom-hiding-jpeg": dicom(retina(), uid.JPEGBaseline8Bit, frame=jpeg),
        "dicom-deflated": inflating_dicom(),
    }


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces a cap on memory.")
def test_huge_pictures_are_refused_from_the_header(tmp_path):
    files = huge_files()
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    lines = subprocess.check_output([sys.executable, "-c", CAPPED_READER, tmp_path], text=True)
    assert lines.splitlines() == [f"{name} too_large True" for name in sorted(files)]


def test_too_many_bytes_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", len(encoded("jpeg")) - 1)
    with pytest.raises(Unfit, match=Reason.TOO_LARGE):
        open_photograph(encoded("jpeg"))


def test_a_jpeg_of_endless_scans_is_refused():
    data = encoded("jpeg progressive")
    first = data.index(b"\xff\xda")
    scan = data[first : data.index(b"\xff\xc4", first)]
    with pytest.raises(Unfit, match=Reason.CORRUPT) as raised:
        read(data[:first] + scan * 200 + data[first:])
    assert raised.value.__cause__ is None  # No decoder was asked.
