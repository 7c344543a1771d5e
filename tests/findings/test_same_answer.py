"""One photograph gives one answer, however it is saved or framed."""

import io

import cv2
import numpy as np
import pytest
from PIL import Image

from screening.inference.pipeline import Pipeline
from screening.models.model import load_model
from tests.pictures import diseased, encode, healthy, placed

STRONG = 0.9


def saved(format_, mode="RGB", **options):
    def save(pixels):
        Image.fromarray(pixels).convert(mode).save(file := io.BytesIO(), format_, **options)
        return file.getvalue(), np.asarray

    return save


def turned(pixels):
    exif = Image.Exif()
    exif[0x0112] = 6
    return saved("JPEG", quality=95, exif=exif)(np.rot90(pixels))


def framed(**placing):
    def frame(pixels):
        pixels, moved = placed(pixels, **placing)
        return encode(pixels), moved

    return frame


def cropped(x, y):
    return lambda pixels: (encode(pixels[y:-y, x:-x]), lambda points: np.subtract(points, (x, y)))


def stamped(pixels):
    pixels = pixels.copy()
    cv2.putText(pixels, "OS 2026-03-04", (8, 50), cv2.FONT_HERSHEY_SIMPLEX, 1.7, (255,) * 3, 3)
    cv2.putText(
        pixels, "ID 0042 / 45 deg", (8, 1350), cv2.FONT_HERSHEY_SIMPLEX, 1.6, (255, 255, 0), 3
    )
    return encode(pixels), np.asarray


def stamped_onto_the_retina(pixels):
    pixels = pixels.copy()
    for y in (90, 1340):
        cv2.putText(pixels, "OD 2026-03-04 ID 0042 FIELD 1", (8, y), 0, 1.7, (255,) * 3, 3)
    return encode(pixels), np.asarray


VARIANTS = {
    "progressive 4:4:4": saved("JPEG", quality=92, progressive=True, subsampling=0),
    "CMYK": saved("JPEG", "CMYK", quality=95),
    "PNG with alpha": saved("PNG", "RGBA", compress_level=1),
    "WebP": saved("WEBP", quality=97, method=0),
    "12 bits in 16": lambda pixels: (encode(pixels.astype(np.uint16) * 16, ".tif"), np.asarray),
    "EXIF orientation": turned,
    "wide margins": framed(left=1500, top=700, right=400, bottom=1100),
    "grey surround": framed(left=200, right=90, top=20, surround=128),
    "white surround": framed(left=200, right=90, top=20, surround=255),
    "cut at top and bottom": cropped(1, 150),
    "no margin": cropped(14, 14),
    "stamped": stamped,
    "stamped onto the retina": stamped_onto_the_retina,
}


@pytest.fixture(scope="module")
def screen():
    return Pipeline(load_model()).screen


@pytest.fixture(scope="module", params=[healthy, diseased], ids=["healthy", "diseased"])
def original(request, screen):
    return request.param(), screen(encode(request.param(), ".png"))


def places(findings):
    return np.column_stack([findings.lesions["x"], findings.lesions["y"]])


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_answer_stays(variant, original, screen):
    pixels, expected = original
    data, moved = VARIANTS[variant](pixels)
    found = screen(data)
    assert found.summary["action"] == expected.summary["action"]
    for column in ("dr_score", "referral_score", "edema_score"):
        assert found.summary[column] == pytest.approx(expected.summary[column], abs=0.1)
    # Lesions that touch may merge, which moves their center, so each reaches as far as its size.
    apart = np.linalg.norm(moved(places(expected))[:, None] - places(found), axis=2)
    sizes = [np.sqrt(each.lesions["area"].to_numpy()) for each in (expected, found)]
    matched = apart < 4 + np.maximum.outer(*sizes)
    for each, axis in ((expected, 1), (found, 0)):
        strong = matched.any(axis)[each.lesions["score"].to_numpy() >= STRONG]
        # Of dozens, one may fall under its cut when the pixels shift.
        assert (~strong).sum() <= len(strong) // 30

    def near_the_rim(points):
        return np.count_nonzero(np.linalg.norm(points - moved([703, 705]), axis=1) > 680)

    assert near_the_rim(places(found)) == 0
