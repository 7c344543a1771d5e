import cv2
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from screening.findings.components import find_components
from screening.retina.geometry import Geometry


def test_components_worked_out_by_hand():
    logits = np.full((2, 8, 8), -9, np.float32)
    logits[0, 1:3, 2:5] = 1
    logits[0, 2, 3] = 4
    logits[1, 1, 2] = -2
    logits[0, 6, 6] = 7
    logits[0, 6, 0] = 2.5
    found = find_components(logits, 0, least_peak=3)
    assert found.peaks.tolist() == [[7, -9], [4, -2]]

    geometry = Geometry(200, 100, left=100, top=20, step_x=4, step_y=4)
    columns = {name: values[1] for name, values in found.columns(geometry).items()}
    assert columns == {
        "x": 113.5,
        "y": 27.5,
        "x_min": 108,
        "y_min": 24,
        "x_max": 119,
        "y_max": 31,
        "area": 96,
    }
    outline = found.outlines(geometry)[1]
    assert (outline.min(axis=0).tolist(), outline.max(axis=0).tolist()) == ([108, 24], [119, 31])


def test_an_empty_map_has_no_components():
    found = find_components(np.full((1, 4, 4), -9, np.float32), 0, least_peak=0)
    assert found.peaks.shape == (0, 1)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.integers(1, 12), st.integers(1, 12), st.floats(-3, 3))
def test_components_equal_opencvs_own_statistics(seed, height, width, shift):
    logits = np.random.default_rng(seed).normal(shift, 1, (2, height, width)).astype(np.float32)
    count, labels, stats, centers = cv2.connectedComponentsWithStats((logits[1] > 0).view(np.uint8))
    peaks = [logits[:, labels == label].max(axis=1) for label in range(1, count)]
    expected = np.hstack([stats[1:], centers[1:], np.reshape(peaks, (-1, 2))])
    found = find_components(logits, 1, 0.0)
    table = np.column_stack([found.boxes, found.cells, found.centers, found.peaks])
    np.testing.assert_allclose(table, expected[np.argsort(-expected[:, -1])], atol=1e-6)
    assert [(found.labels == label).sum() for label in found.ids] == list(found.cells)
