import cv2
import numpy as np
import pytest

from screening.reading.photograph import photograph_from_array
from screening.retina.exposure import measure_exposure
from screening.retina.frame import Preprocessing, frame_retina
from tests.pictures import healthy


@pytest.mark.parametrize(
    ("change", "visible"),
    [
        (lambda pixels: pixels, 1.0),
        (lambda pixels: cv2.resize(pixels, (1000, 1400)), 1.0),
        (lambda pixels: cv2.resize(pixels, (1400, 1000))[40:-40], 0.98),
        (lambda pixels: np.pad(pixels[150:-150], ((80, 80), (0, 0), (0, 0))), 0.9),
        (lambda pixels: pixels * (np.arange(1411) > 705)[:, None], 0.5),
        (lambda pixels: pixels[:705], 0.5),
    ],
    ids=["whole", "squashed", "squashed and cut", "between black bars", "half hidden", "half gone"],
)
def test_the_visible_share_of_the_field(change, visible):
    frame = frame_retina(photograph_from_array(change(healthy())), Preprocessing())
    exposure = measure_exposure(frame)
    assert exposure.has_rim
    # The trimmed rim takes about 3%.
    assert exposure.visible == pytest.approx(0.97 * visible, abs=0.025)
