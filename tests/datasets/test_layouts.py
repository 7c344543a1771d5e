import numpy as np
import pytest
from PIL import Image

from screening.datasets.layouts import read_dataset
from screening.errors import UsageError


def save(path, seed=0, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.random.default_rng(seed).integers(256, size=(4, 6, 3), dtype=np.uint8)
    Image.fromarray(pixels).resize((384, 256)).save(path, **options)
    return path


def test_idrid_sets_the_report_only_images_aside_and_drops_repeats(tmp_path):
    masked, graded = tmp_path / "A. Segmentation", tmp_path / "B. Disease Grading"
    save(masked / "1. Original Images/a. Training Set/IDRiD_01.jpg", 1)
    save(masked / "1. Original Images/b. Testing Set/IDRiD_55.jpg", 2, quality=95)
    save(
        masked / "2. All Segmentation Groundtruths/b. Testing Set/4. Soft Exudates/IDRiD_55_SE.tif"
    )
    for number, seed in ((1, 3), (2, 2), (3, 3), (5, 4)):
        save(graded / f"1. Original Images/a. Training Set/IDRiD_00{number}.jpg", seed, quality=90)
    (graded / "2. Groundtruths").mkdir()
    (graded / "2. Groundtruths/a. IDRiD_Disease Grading_Training Labels.csv").write_bytes(
        b"Image name,Retinopathy grade,Risk of macular edema ,,\r\nIDRiD_001,1,1,,\r\n"
        b"IDRiD_002,3,2,,\r\nIDRiD_003,1,1,,\r\nIDRiD_005,0,0,,\r\n"
    )
    dataset = read_dataset(tmp_path)
    assert [(i.path.stem, i.referable) for i in dataset.training] == [
        ("IDRiD_01", False),
        ("IDRiD_001", True),
    ]
    assert [i.path.stem for i in dataset.test] == ["IDRiD_55", "IDRiD_005"]
    assert list(dataset.test[0].masks) == ["cotton_wool"]
    assert [i.path.stem for i in read_dataset(graded).images] == ["IDRiD_001", "IDRiD_005"]


def test_e_ophtha_only_reports(tmp_path):
    save(tmp_path / "e_optha_MA/MA/E01/C01.JPG")
    save(tmp_path / "e_optha_MA/Annotation_MA/E01/C01.png")
    save(tmp_path / "e_optha_MA/healthy/E02/C02.jpg")
    dataset = read_dataset(tmp_path)
    assert [(i.path.name, i.grade) for i in dataset.test] == [("C01.JPG", None), ("C02.jpg", 0)]
    assert dataset.training == []


@pytest.mark.parametrize(
    "names", [("train", "val"), ("regular-fundus-training", "regular-fundus-validation")]
)
def test_deepdrid_reports_on_its_validation_set(tmp_path, names):
    header = "patient_id,image_id,Overall quality,left_eye_DR_Level,right_eye_DR_Level,Clarity\n"
    for patient, name in enumerate(names):
        save(tmp_path / name / f"Images/{patient}/{patient}_r1.jpg")
        sheet = tmp_path / (name if "-" in name else "") / f"{name}.csv"
        sheet.write_text(f"{header}{patient},{patient}_r1,1,,{patient + 2},10\n")
    dataset = read_dataset(tmp_path)
    assert [[image.grade for image in part] for part in (dataset.training, dataset.test)] == [
        [2],
        [3],
    ]


@pytest.fixture
def graded(tmp_path):
    for name in ("10_left.jpeg", "10_right.jpeg", "a/7.png", "b/7.png"):
        save(tmp_path / name)

    def read(text):
        (tmp_path / "grades.csv").write_bytes(text.encode())
        return read_dataset(tmp_path).images

    return read


@pytest.mark.parametrize(
    "text",
    [
        "path,grade\n10_left.jpeg,0\n10_right.jpeg,3\n",
        "image,level\n10_left,0\n10_right,3\n",
        "\ufeffOur grades;\r\n\r\n Path ;Grade\r\n.\\10_right.jpeg;3,0\r\n;\r\n10_left.jpeg;0\r\n",
    ],
)
def test_a_sheet_of_grades_reads_however_it_was_saved(graded, text):
    assert [(i.path.name, i.patient, i.grade) for i in graded(text)] == [
        ("10_left.jpeg", "10", 0),
        ("10_right.jpeg", "10", 3),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,grade\n10_left,5\n", "line 2: the grade '5'"),
        ("path,grade\n10_left,\n", "line 2: the grade ''"),
        ("path,grade\n11_left,1\n", "no image '11_left'"),
        ("path,grade\n7.png,1\n", "could be"),
        ("path,grade\n10_left,1\n10_left.jpeg,2\n", "line 3: .* listed above"),
        ("path,result\n10_left,1\n", "no column 'grade'"),
    ],
)
def test_an_unclear_sheet_is_refused_with_its_line(graded, text, message):
    with pytest.raises(UsageError, match=message):
        graded(text)


def test_odir_is_read_eye_by_eye(tmp_path):
    keywords = {
        "4_left": "normal fundus",
        "4_right": "moderate non proliferative retinopathy\uff0claser spot",
        "5_left": "drusen",
        "5_right": "retinal detachment",
    }
    (tmp_path / "preprocessed_images").mkdir()
    rows = ["ID,Left-Fundus,Right-Fundus,Left-Diagnostic Keywords,Right-Diagnostic Keywords"]
    for name in keywords:
        (tmp_path / f"preprocessed_images/{name}.jpg").touch()
        n = name[0]  # Kaggle's sheet repeats a patient's row for each eye.
        rows.append(
            f"{n},{n}_left.jpg,{n}_right.jpg,{keywords[f'{n}_left']},{keywords[f'{n}_right']}"
        )
    (tmp_path / "full_df.csv").write_text("\n".join(rows), "utf-8")
    found = [
        (i.grade, i.serious, i.plainly_graded, i.report_only) for i in read_dataset(tmp_path).images
    ]
    assert found == [
        (0, False, True, True),
        (2, True, True, True),
        (0, False, False, False),
        (0, True, False, False),
    ]


def test_eyepacs_keeps_its_even_patients_for_reporting(tmp_path):
    (tmp_path / "train").mkdir()
    for name in ("10_left", "13_right"):
        (tmp_path / f"train/{name}.jpeg").touch()
    (tmp_path / "trainLabels.csv").write_text("image,level\n10_left,2\n10_right,0\n13_right,4\n")
    dataset = read_dataset(tmp_path)
    assert [[i.grade for i in part] for part in (dataset.test, dataset.training)] == [[2], [4]]
