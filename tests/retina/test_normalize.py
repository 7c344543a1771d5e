import cv2
import numpy as np
import pytest
import torch

from screening.reading.photograph import photograph_from_array
from screening.retina.frame import Preprocessing, frame_retina
from screening.retina.normalize import normalize
from tests.pictures import healthy


def test_it_equals_the_plain_definition():
    frame = frame_retina(photograph_from_array(healthy()), Preprocessing())
    mask = frame.mask.astype(np.float32)[..., None]

    def blur(values):
        return cv2.GaussianBlur(values, (0, 0), 40, borderType=cv2.BORDER_CONSTANT)

    detail = frame.pixels - blur(frame.pixels * mask) / np.maximum(blur(mask), 1e-6)[..., None]
    expected = mask * detail / (1 + 2 * np.percentile(abs(detail[frame.mask > 0]), 75, axis=0))
    found = normalize(
        torch.from_numpy(frame.pixels)[None], torch.from_numpy(frame.mask)[None], Preprocessing()
    )
    difference = abs(found[0].permute(1, 2, 0).numpy() - expected)
    assert difference.mean() == pytest.approx(0, abs=0.03)
    assert not difference[frame.mask == 0].any()
