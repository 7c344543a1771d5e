import cv2
import numpy as np
import pytest

from screening.demo import paint_lesion
from tests.pictures import encode, healthy

RECIPE = """
name = "spots"
method = "lesions"
data = ["{data}"]
classes = ["spot"]
options = {{ widths = [16, 16] }}
patch = 64
validation_folds = [{fold}]

[schedule]
rounds = 3
steps_per_round = 40
batch = 8
learning_rate = 0.03
"""


@pytest.fixture
def recipe(tmp_path):
    """A tiny network, and three small retinas with masks of their synthetic spots."""
    from screening.datasets.layouts import read_dataset

    data, random = tmp_path / "data", np.random.default_rng(0)
    for folder in ("images", "masks/spot"):
        (data / folder).mkdir(parents=True)
    for name in "abc":
        pixels = cv2.resize(healthy(), (700, 700), interpolation=cv2.INTER_AREA)
        mask = np.zeros((700, 700), np.uint8)
        for x, y in random.integers(180, 560, (30, 2)).tolist():
            paint_lesion(pixels, "hard_exudate", x, y, 5)
            cv2.circle(mask, (x, y), 4, 255, -1)
        (data / f"images/{name}.jpg").write_bytes(encode(pixels))
        (data / f"masks/spot/{name}.png").write_bytes(encode(mask, ".png"))
    path = tmp_path / "spots.toml"
    path.write_text(RECIPE.format(data=data, fold=read_dataset(data).images[0].fold))
    return path
