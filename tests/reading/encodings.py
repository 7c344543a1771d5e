"""One small photograph, written in every way that an archive might hold it."""

from collections.abc import Callable
from functools import cache
from io import BytesIO
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import skimage.data
import tifffile
from PIL import Image
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate

from screening.reading.formats import open_photograph

PATIENT_NAME = "Secretname^Ada"


@cache
def retina():
    """Its sides differ, and no reduction divides them."""
    return cv2.resize(skimage.data.retina(), (203, 181), interpolation=cv2.INTER_AREA)


def read(data, at_least=1.0):
    return open_photograph(data).pixels(at_least)


def difference(pixels, expected):
    assert pixels.shape == expected.shape
    return np.abs(pixels.astype(int) - expected).mean()


def widened(pixels, bits):
    return np.rint(pixels * ((2**bits - 1) / 255)).astype(np.uint16)


def opaque(pixels):
    white = np.iinfo(pixels.dtype).max
    return np.dstack([pixels, np.full(pixels.shape[:2], white, pixels.dtype)])


def ycbcr(pixels):
    return np.asarray(Image.fromarray(pixels).convert("YCbCr"))


def pillow(pixels, kind, mode=None, **options):
    image, file = Image.fromarray(pixels), BytesIO()
    image.convert(mode or image.mode).save(file, kind, **options)
    return file.getvalue()


def jpeg(pixels, **options):
    return pillow(pixels, "JPEG", quality=95, **options)


def tiff(*pages, **options):
    """Each page is an array, or an array with options of its own."""
    file = BytesIO()
    with tifffile.TiffWriter(file, bigtiff=options.pop("bigtiff", False)) as writer:
        for page in pages:
            pixels, own = page if isinstance(page, tuple) else (page, {})
            writer.write(pixels, **{"photometric": "rgb", "metadata": None} | options | own)
    return file.getvalue()


def ppm(samples, white):
    height, width = samples.shape[:2]
    body = samples.astype(">u2" if white > 255 else "u1").tobytes()
    return b"P6\n# exported\n%d %d\n%d\n" % (width, height, white) + body


def dicom(samples, syntax=uid.ExplicitVRLittleEndian, colors="RGB", bits=8, frame=None, **elements):
    """`frame` is the samples, compressed."""
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.SOPClassUID = uid.OphthalmicPhotography8BitImageStorage
    dataset.PatientName, dataset.PatientBirthDate = PATIENT_NAME, "19510203"
    dataset.set_pixel_data(samples, colors, bits, generate_instance_uid=False)
    dataset.SOPInstanceUID = "1.2.3"
    if syntax == uid.RLELossless:
        dataset.compress(syntax, generate_instance_uid=False)
    dataset.file_meta.TransferSyntaxUID = syntax
    if frame is not None:
        dataset.PixelData = encapsulate([bytes(frame)])
        dataset["PixelData"].VR = "OB"
    dataset.update(elements)
    file = BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()


def without_file_header(data):
    return data[144 + int.from_bytes(data[140:144], "little") :]


def without_color_markers(pixels):
    """RGB samples in a JPEG that a decoder, left to itself, takes for YCbCr."""
    file = BytesIO()
    Image.frombytes("YCbCr", pixels.shape[1::-1], pixels.tobytes()).save(
        file, "JPEG", quality=95, subsampling=0
    )
    return file.getvalue()[:2] + file.getvalue()[20:]


def lossless_jpeg(samples, bits=8):
    return bytes(imagecodecs.jpeg8_encode(samples, lossless=True, bitspersample=bits))


def jpeg2000(samples, **options):
    return bytes(imagecodecs.jpeg2k_encode(samples, level=0, **options))


def png(samples):
    return bytes(imagecodecs.png_encode(samples))


Encoder = Callable[[np.ndarray], bytes]

LOSSLESS: dict[str, Encoder] = {
    "png": png,
    "png alpha": lambda p: png(opaque(p)),
    "png 16": lambda p: png(widened(p, 16)),
    "png 12 in 16": lambda p: png(widened(p, 12)),
    "png 12 shifted in 16": lambda p: png(p.astype(np.uint16) << 4),
    "png 12 in 16 alpha": lambda p: png(opaque(widened(p, 12))),
    "tiff": tiff,
    "tiff big": lambda p: tiff(p, bigtiff=True),
    "tiff pillow": lambda p: pillow(p, "TIFF", compression="tiff_lzw"),
    "tiff alpha": lambda p: tiff(opaque(p)),
    "tiff 16 lzw": lambda p: tiff(widened(p, 16), compression="lzw", predictor=True),
    "tiff 12 in 16": lambda p: tiff(widened(p, 12), compression="zlib"),
    "tiff float": lambda p: tiff(p.astype(np.float32) / 255),
    "tiff planes": lambda p: tiff(np.moveaxis(p, 2, 0), planarconfig="separate"),
    "tiff tiles": lambda p: tiff(p, tile=(64, 64), compression="packbits"),
    "tiff cmyk": lambda p: pillow(p, "TIFF", "CMYK"),
    "tiff after thumbnail": lambda p: tiff((p[::4, ::4], {"subfiletype": 1}), p),
    "tiff before unmarked thumbnail": lambda p: tiff(p, p[::4, ::4]),
    "bmp": lambda p: pillow(p, "BMP"),
    "bmp 32": lambda p: pillow(opaque(p), "BMP"),
    "webp lossless": lambda p: pillow(p, "WEBP", lossless=True, method=0),
    "jp2": jpeg2000,
    "j2k": lambda p: jpeg2000(p, codecformat="j2k"),
    "jp2 12": lambda p: jpeg2000(widened(p, 12), bitspersample=12),
    "jp2 12 in 16": lambda p: jpeg2000(widened(p, 12)),
    "jp2 16 alpha": lambda p: jpeg2000(opaque(widened(p, 16))),
    "ppm": lambda p: ppm(p, 255),
    "ppm 12": lambda p: ppm(widened(p, 12), 4095),
    "ppm 16": lambda p: ppm(widened(p, 16), 65535),
    "ppm 12 in 16": lambda p: ppm(widened(p, 12), 65535),
    "ppm text": lambda p: f"P3 {p.shape[1]} {len(p)} 255 {' '.join(map(str, p.flat))}".encode(),
    "jpeg lossless": lossless_jpeg,
    "jpeg lossless 16": lambda p: lossless_jpeg(widened(p, 16), 16),
    "dicom": dicom,
    "dicom implicit": lambda p: dicom(p, uid.ImplicitVRLittleEndian),
    "dicom deflated": lambda p: dicom(p, uid.DeflatedExplicitVRLittleEndian),
    "dicom no preamble": lambda p: dicom(p)[132:],
    "dicom no file header": lambda p: without_file_header(dicom(p, uid.ImplicitVRLittleEndian)),
    "dicom tiff preamble": lambda p: b"II*\0" + dicom(p)[4:],
    "dicom planes": lambda p: dicom(
        p, PlanarConfiguration=1, PixelData=np.moveaxis(p, 2, 0).tobytes()
    ),
    "dicom 12": lambda p: dicom(widened(p, 12), bits=12),
    "dicom 12 in 16": lambda p: dicom(widened(p, 12), bits=16),
    "dicom rle": lambda p: dicom(p, uid.RLELossless),
    "dicom lossless jpeg": lambda p: dicom(p, uid.JPEGLosslessSV1, frame=lossless_jpeg(p)),
    "dicom jpeg-ls": lambda p: dicom(p, uid.JPEGLSLossless, frame=imagecodecs.jpegls_encode(p)),
    "dicom jpeg 2000": lambda p: dicom(
        p,
        uid.JPEG2000Lossless,
        frame=jpeg2000(p, codecformat="j2k"),
        PhotometricInterpretation="YBR_RCT",
    ),
}

LOSSY: dict[str, Encoder] = {
    "jpeg": jpeg,
    "jpeg 4:4:4": lambda p: jpeg(p, subsampling=0),
    "jpeg 4:2:2": lambda p: jpeg(p, subsampling=1),
    "jpeg 4:1:1": lambda p: bytes(imagecodecs.jpeg8_encode(p, 95, subsampling="411")),
    "jpeg 4:4:0": lambda p: bytes(imagecodecs.jpeg8_encode(p, 95, subsampling="440")),
    # No library here writes this sampling: the file is `retina()` through `cjpeg -sample 4x2`.
    "jpeg 4:1:0": lambda _: Path(__file__).with_name("sampled_410.jpg").read_bytes(),
    "jpeg progressive": lambda p: jpeg(p, progressive=True),
    "jpeg restarts": lambda p: jpeg(p, restart_marker_rows=1),
    "jpeg rgb": lambda p: jpeg(p, keep_rgb=True),
    "jpeg cmyk": lambda p: jpeg(p, mode="CMYK"),
    "jpeg 12": lambda p: bytes(imagecodecs.jpeg8_encode(widened(p, 12), 95, bitspersample=12)),
    "jpeg trailing bytes": lambda p: jpeg(p) + b"\0camera notes\xff\xda" * 200,
    "jpeg second picture": lambda p: jpeg(p) + jpeg(p[::2, ::2]),
    "jpeg mpo": lambda p: pillow(
        p, "MPO", quality=95, save_all=True, append_images=[Image.fromarray(p[::2, ::2])]
    ),
    "jpeg damaged exif": lambda p: jpeg(p, exif=b"Exif\0\0II*\0\xff\xff\0\0"),
    "webp": lambda p: pillow(p, "WEBP", quality=95),
    "tiff jpeg": lambda p: tiff(p, compression="jpeg", compressionargs={"level": 95}),
    "tiff jpeg tables": lambda p: pillow(p, "TIFF", compression="jpeg", quality=95),
    "tiff ycbcr": lambda p: pillow(p, "TIFF", "YCbCr"),
    "png palette": lambda p: palette(p, "PNG"),
    "tiff palette": lambda p: palette(p, "TIFF"),
    "dicom ybr": lambda p: dicom(ycbcr(p), colors="YBR_FULL"),
    "dicom ybr rle": lambda p: dicom(ycbcr(p), uid.RLELossless, "YBR_FULL"),
    "dicom ybr lossless jpeg": lambda p: dicom(
        p, uid.JPEGLosslessSV1, "YBR_FULL", frame=lossless_jpeg(ycbcr(p))
    ),
    "dicom jpeg": lambda p: dicom(
        p, uid.JPEGBaseline8Bit, frame=jpeg(p), PhotometricInterpretation="YBR_FULL_422"
    ),
    "dicom jpeg said to be rgb": lambda p: dicom(p, uid.JPEGBaseline8Bit, frame=jpeg(p)),
    "dicom jpeg truly rgb": lambda p: dicom(
        p, uid.JPEGBaseline8Bit, frame=without_color_markers(p)
    ),
}


def palette(pixels, kind):
    file = BytesIO()
    Image.fromarray(pixels).quantize().save(file, kind)
    return file.getvalue()


@cache
def encoded(name):
    return (LOSSLESS | LOSSY)[name](retina())
