import numpy as np
import pytest
from PIL import Image, ImageColor
from typer.testing import CliRunner

from screening import ScreeningError, draw_image
from screening.cli.app import app
from screening.report.draw_image import CAPTION_HEIGHT, WIDTH
from screening.report.palette import class_styles
from tests.pictures import diseased, encode, healthy


def test_lesions_are_outlined_where_they_are_and_heat_maps_follow(tmp_path):
    findings = draw_image(diseased(), tmp_path / "drawn.png")
    sheet = np.asarray(Image.open(tmp_path / "drawn.png")).astype(int)
    overlay, heat_maps = np.split(sheet[2 * CAPTION_HEIGHT :], [WIDTH])
    color = ImageColor.getrgb(class_styles(["hemorrhage"])["hemorrhage"].color)
    outlined = np.abs(overlay - color).max(axis=2) < 40
    blots = [row for row in findings.lesions.to_pylist() if row["lesion_class"] == "hemorrhage"]
    assert blots
    for row in sorted(blots, key=lambda row: row["area"])[-5:]:
        box = np.array([row[side] for side in ("x_min", "y_min", "x_max", "y_max")])
        left, top, right, bottom = (box * WIDTH / len(diseased())).astype(int)
        assert outlined[top - 2 : bottom + 3, left - 2 : right + 3].any()
    assert outlined.mean() < 0.02
    assert 0 < (np.ptp(heat_maps, axis=2) > 60).mean() < 0.05


def test_the_command_draws_an_ungradable_photograph_with_its_reason(tmp_path):
    (tmp_path / "dark.jpg").write_bytes(encode(healthy() // 20))
    result = CliRunner().invoke(app, ["draw", f"{tmp_path}/dark.jpg", f"{tmp_path}/dark.png"])
    assert "Recapture · Too dark" in result.stdout
    assert Image.open(tmp_path / "dark.png").size == (WIDTH, WIDTH + 2 * CAPTION_HEIGHT)


@pytest.mark.parametrize(
    ("image", "png", "words"),
    [
        ("photograph.png", "photograph.png", "would replace the photograph"),
        ("photograph.png", "drawn.jpg", "End it in .png"),
        ("photograph.png", "nowhere/drawn.png", "Cannot write"),
        ("missing.png", "drawn.png", "Cannot read"),
        ("empty.png", "drawn.png", "nothing to draw"),
    ],
)
def test_what_cannot_be_drawn_is_explained(tmp_path, image, png, words):
    (tmp_path / "photograph.png").write_bytes(encode(healthy()[::8, ::8], ".png"))
    (tmp_path / "empty.png").touch()
    with pytest.raises(ScreeningError, match=words):
        draw_image(tmp_path / image, tmp_path / png)
