import io

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from screening.reading.formats import open_photograph
from screening.retina.frame import Preprocessing, frame_retina
from screening.retina.geometry import Geometry

SMALL = Preprocessing(size=256, rim=2)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    radius=st.integers(90, 420),
    margins=st.tuples(*[st.floats(-0.2, 1.5)] * 4),
    orientation=st.integers(1, 8),
    spot=st.tuples(*[st.floats(-0.4, 0.4)] * 2),
    surround=st.sampled_from([0, 128, 255]),
)
def test_a_spot_in_the_frame_maps_back_to_its_place(radius, margins, orientation, spot, surround):
    left, top, right, bottom = (round(radius * (1 + margin)) for margin in margins)
    stored = np.full((top + bottom, left + right, 3), surround, np.uint8)
    cv2.circle(stored, (left, top), radius, (190, 80, 40), -1)
    center = (left + round(spot[0] * radius), top + round(spot[1] * radius))
    cv2.circle(stored, center, radius // 12, (190, 200, 40), -1)
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = orientation
    Image.fromarray(stored).save(file, "JPEG", quality=95, subsampling=0, exif=exif)

    def spot_in(pixels):
        yellow = np.clip(pixels[..., 1].astype(int) - pixels[..., 2] - 80, 0, None)
        moments = cv2.moments(yellow.astype(np.float32))
        return np.array([moments["m10"], moments["m01"]]) / moments["m00"]

    shown = spot_in(np.asarray(ImageOps.exif_transpose(Image.open(file))))
    frame = frame_retina(open_photograph(file.getvalue()), SMALL)
    geometry = frame.geometry
    # Mirroring an odd size after halving it shifts it by a pixel of the photograph.
    slack = 0.3 + (orientation > 1) / geometry.step_x
    assert geometry.to_frame(shown) == pytest.approx(spot_in(frame.pixels), abs=slack)
    assert geometry.to_photograph(geometry.to_frame(shown)) == pytest.approx(shown)
    seen = min(radius, left) + min(radius, right), min(radius, top) + min(radius, bottom)
    assert geometry.step_x * SMALL.size == pytest.approx(max(seen), rel=0.03)


def test_pixel_centers_worked_out_by_hand():
    geometry = Geometry(100, 80, left=10, top=20, step_x=4, step_y=2)
    # Frame pixel (0, 0) covers the photograph's columns 10..13 and rows 20..21.
    assert geometry.to_photograph(np.zeros(2)).tolist() == [11.5, 20.5]
    assert geometry.coarser(2).to_photograph(np.zeros(2)).tolist() == [13.5, 21.5]


def test_planes_are_painted_where_points_map():
    geometry = Geometry(100, 80, left=10, top=20, step_x=4, step_y=4)
    mask = np.zeros((80, 100), np.uint8)
    mask[28:32, 22:26] = 255
    framed = geometry.paint_on_frame(mask, 16, 8)
    assert np.argwhere(framed).tolist() == [[2, 3]] and framed[2, 3] == 255
    painted = geometry.paint_on_photograph(framed.astype(np.float32))
    assert np.argwhere(painted > painted.max() - 1).mean(axis=0).tolist() == [29.5, 23.5]
