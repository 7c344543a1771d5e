"""Users' own points, boxes and patches, and the patches that are cut from labels."""

from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from screening.datasets.labels import Mark
from screening.datasets.layouts import read_dataset
from screening.datasets.patches import cut_patches
from screening.errors import UsageError
from screening.retina.frame import Preprocessing
from screening.training.methods.papers.patches import patch_settings
from screening.training.recipe import read_recipe
from tests.pictures import encode, healthy

PAPER = Path(__file__).parents[2] / "train/recipes/paper.toml"


def save(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode(np.full((40, 60, 3), 90, np.uint8), path.suffix))


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("marks")
    for name in ("a.jpg", "more/b.jpg"):
        save(folder / name)

    def read(text, encoding="utf-8"):
        (folder / "marks.csv").write_bytes(text.format(folder=folder).encode(encoding))
        return read_dataset(folder / "marks.csv").images

    return read


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("path,class,x,y\na.jpg,laser_scar,10.5,20\n", "utf-8"),
        ("Image;Label;X;Y\r\na;Laser scar;10,5;20\r\na;Laser scar;10,5;20\r\n;;;\r\n", "utf-8-sig"),
        ("x\ty\tfile\tfinding\n1.05e1\t20.0\t{folder}/a.jpg\tlaser-scar\n", "utf-16"),
    ],
)
def test_points_read_however_they_were_saved(marked, text, encoding):
    (image,) = marked(text, encoding)
    assert (image.path.name, image.marks) == ("a.jpg", (Mark("laser_scar", 10.5, 20),))


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.tuples(*[st.integers(2, 5000)] * 4))
def test_a_box_holds_its_first_and_last_pixels(marked, box):
    left, top, width, height = box
    corners = f"{left},{top},{left + width - 1},{top + height - 1}"
    (image,) = marked(f"path,class,xmin,ymin,xmax,ymax\nb.jpg,scar,{corners}\n")
    center = left + (width - 1) / 2, top + (height - 1) / 2
    assert image.marks == (Mark("scar", *center, width, height),)


def test_a_normal_row_without_a_place_clears_the_whole_photograph(marked):
    first, second = marked("path,class,x,y\na.jpg,scar,5,5\nb.jpg,Normal,,\n")
    assert (first.masks, second.masks, second.marks) == (None, {}, ())


def test_a_column_of_row_numbers_does_not_turn_grades_into_marks(marked):
    assert marked("X,path,grade\n1,a.jpg,2\n")[0].grade == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,x,y\na.jpg,5,5\n", "no column 'class'"),
        ("path,class,x\na.jpg,scar,5\n", "no columns x and y"),
        ("path,class,x,y\na.jpg,scar,5,\n", "line 2: the place ''"),
        ("path,class,x,y\na.jpg,scar,nan,5\n", "line 2: the place 'nan'"),
        ("path;class;x;y\na.jpg;scar;1,250;5\n", "thousands or decimals"),
        ("path,class,x,y\na.jpg,,5,5\n", "class is empty"),
        ("path,class,x,y\na.jpg,scar,0.4,0.6\n", "shares of the image"),
        ("path,class,x,y,width,height\na.jpg,scar,5,5,3,3\n", "corner or its center"),
        ("path,class,x1,y1,x2,y2\na.jpg,scar,20,20,5,5\n", "ends before it starts"),
        ("path,class,x,y\na.jpg,scar,5,5\na.jpg,normal,,\n", "line 3: .* both normal"),
        ("path,class,x,y\na.jpg,scar,5,50\n", "outside .* 60 x 40"),
    ],
)
def test_unclear_marks_are_refused_with_the_cause(marked, text, message):
    with pytest.raises(UsageError, match=message):
        marked(text)[0].check()


def test_patches_of_one_photograph_stay_in_one_fold(tmp_path):
    patients = {
        "Laser scar/p17_1.png": "p17",
        "Laser scar/p17 (2).png": "p17",
        "Laser scar/patch_3.png": "patch_3",
        "normal/10_left_4.png": "10",
        "normal/p17/a.png": "p17",
    }
    for name in patients:
        save(tmp_path / name)
    (tmp_path / "normal/Thumbs.db").touch()
    dataset = read_dataset(tmp_path)
    assert {str(i.path.relative_to(tmp_path)): i.patient for i in dataset.images} == patients
    assert dataset.classes == ("laser_scar",)
    (tmp_path / "drusen").mkdir()
    with pytest.raises(UsageError, match="drusen is empty"):
        read_dataset(tmp_path)


def test_lesion_patches_are_centered_on_one_and_normal_ones_hold_none(tmp_path):
    pixels, mask = healthy().copy(), np.zeros(healthy().shape[:2], np.uint8)
    for x, y in [(x, y) for x in (600, 800, 1000) for y in (400, 700, 1000)]:
        pixels[y - 9 : y + 10, x - 9 : x + 10] = (0, 0, 255)
        cv2.circle(mask, (x, y), 13, 255, -1)
    for name, picture in (("images/a.png", pixels), ("masks/cotton_wool/a.png", mask)):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_bytes(encode(picture, ".png"))
    counts = {"normal": 40, "exudate": 6, "hemorrhage": 3}
    patches = cut_patches(read_dataset(tmp_path).images, counts, patch_settings(read_recipe(PAPER)))
    assert Counter(patch.lesion_class for patch in patches) == {"normal": 40, "exudate": 6}
    covers = []
    for patch in patches:
        blue = (patch.pixels[..., 2] > 200) & (patch.pixels[..., 0] < 60)
        assert blue[64, 64] == blue.any() == (patch.lesion_class == "exudate")
        covers += [blue.mean()] if blue.any() else []
    assert 0.02 < min(covers) < max(covers) / 1.5 < 0.5


def test_whole_photographs_are_not_taken_for_patches_nor_their_corners_for_lesions(tmp_path):
    (tmp_path / "clinic").mkdir()
    (tmp_path / "clinic/a.jpg").write_bytes(encode(healthy()))
    with pytest.raises(UsageError, match="whole photograph"):
        read_dataset(tmp_path)
    (tmp_path / "marks.csv").write_text("path,class,x,y\na,scar,700,700\na,scar,60,90\n")
    with pytest.raises(UsageError, match=r"\(60, 90\) is off the retina"):
        read_dataset(tmp_path).images[0].frame(Preprocessing())
