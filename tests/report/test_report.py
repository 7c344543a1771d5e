import re
import shutil
from datetime import date
from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from screening import ScreeningError, UsageError, query_results, screen_archive, write_report
from screening.cli.app import app
from screening.models.model import load_model
from screening.results.forget import forget
from tests.pictures import diseased, encode, placed
from tests.query.made_up import JUNE, MAY, image, store_run
from tests.report.pages import listed, page_of


def everything_in(folder):
    return b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())


def test_the_worst_come_first_with_the_rest_of_their_visits(tmp_path):
    rows = [
        image("refer", "a", "left", MAY, path="/moderate", referral_score=0.99),
        image("refer", "b", "left", MAY, path="/least", referral_score=0.6),
        image("refer", path="/severe", grade=3),
        image("refer", "c", "left", MAY, path="/proliferative", grade=4),
        image("recapture", "c", "right", MAY, path="/fellow"),
        image("clear", "c", "right", JUNE, path="/other-visit"),
    ]
    write_report(store_run(tmp_path, rows))
    assert listed(tmp_path, "worklist") == [
        "/proliferative",
        "/fellow",
        "/severe",
        "/moderate",
        "/least",
    ]
    assert 'id="cut"' not in (tmp_path / "report/worklist.html").read_text()


def test_a_large_folder_gets_the_worst_and_says_so(tmp_path):
    rows = [image("refer", "one id", referral_score=n / 2000) for n in range(2000)]
    store_run(tmp_path, rows + [image("recapture")] * 50 + [image("clear")] * 50)
    result = CliRunner().invoke(app, ["report", str(tmp_path), "--limit", "3", "--sample", "2"])
    assert "Referrals: 3 of 2,000" in result.stdout and "raise --limit" in result.stdout
    assert listed(tmp_path, "worklist")[:3] == [f"/gone/1-{n}.jpg" for n in (1999, 1998, 1997)]
    assert "first 3 of 2,000 images" in (tmp_path / "report/worklist.html").read_text()
    assert "2,100 images" in (tmp_path / "report/index.html").read_text()
    assert len(list(tmp_path.glob("report/cases/*.html"))) == 3 + 3 + 3 + 2


def test_the_cleared_sample_follows_its_seed(tmp_path):
    store_run(tmp_path, [image("clear")] * 100)
    samples = []
    for seed in (0, 1, 0):
        write_report(tmp_path, sample=4, seed=seed)
        samples.append(listed(tmp_path, "cleared"))
    assert samples[0] == samples[2] != samples[1]
    assert len(list(tmp_path.glob("report/cases/*"))) == 4


@pytest.mark.parametrize(
    ("scope", "expected"),
    [
        ({"run": "night-1"}, ["/gone/1-0.jpg"]),
        ({"run": "last"}, ["/gone/2-0.jpg"]),
        ({"since": date(2026, 7, 2)}, ["/gone/2-0.jpg"]),
        ({"since": date(2026, 7, 3)}, []),
        ({"patient": "O'Neil"}, ["/gone/1-0.jpg"]),
    ],
)
def test_a_report_can_be_narrowed(tmp_path, scope, expected):
    store_run(tmp_path, [image("refer", "O'Neil")])
    write_report(store_run(tmp_path, [image("refer", "2")], night=2), **scope)
    assert listed(tmp_path, "worklist") == expected
    assert 'class="scope"' in (tmp_path / "report/index.html").read_text()


def test_a_misspelled_patient_is_not_an_empty_worklist(tmp_path):
    with pytest.raises(UsageError, match="Check the spelling"):
        write_report(store_run(tmp_path, [image("refer", "0042")]), patient="42")


def test_a_folder_with_no_rows_has_a_report(tmp_path):
    write_report(store_run(tmp_path, []))
    assert "0 images of 0 patients" in (tmp_path / "report/index.html").read_text()


def test_a_report_goes_elsewhere_but_not_over_other_files(tmp_path):
    results = store_run(tmp_path / "results", [image("refer")])
    for _ in range(2):
        assert write_report(results, to=tmp_path / "site").index == f"{tmp_path}/site/index.html"
    assert not (results / "report").exists()
    (tmp_path / "cases").mkdir()
    (tmp_path / "cases/mine.txt").write_text("mine")
    with pytest.raises(UsageError, match="holds other files"):
        write_report(results, to=tmp_path)


@pytest.mark.parametrize("meanwhile", [False, True])
def test_a_forgotten_patient_leaves_the_report(tmp_path, meanwhile):
    write_report(store_run(tmp_path, [image("refer", "leaves-us"), image("refer", "stays-on")]))
    assert b"leaves-us" in everything_in(tmp_path / "report")
    if meanwhile:
        with pytest.raises(ScreeningError, match="forgotten meanwhile"):
            write_report(tmp_path, progress=lambda *_: forget(tmp_path, patient="leaves-us"))
    else:
        forget(tmp_path, patient="leaves-us")
    assert b"leaves-us" not in everything_in(tmp_path / "report")
    write_report(tmp_path)
    assert listed(tmp_path, "worklist") == ["/gone/1-1.jpg"]


def test_pictures_lie_under_the_lesions_of_a_turned_photograph(tmp_path):
    upright, _ = placed(diseased(), left=300, top=40)
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x010E: "Secretname"})
    Image.fromarray(np.rot90(upright)).save(tmp_path / "turned.jpg", quality=95, exif=exif)
    results = tmp_path / "results"
    screen_archive(tmp_path / "turned.jpg", results, ray=False)
    write_report(results)

    page = page_of(results, "turned.jpg")
    picture = np.asarray(Image.open(page.with_suffix(".jpg")))
    assert np.abs(picture.astype(int) - upright).mean() < 2
    assert b"Secretname" not in everything_in(results / "report")
    box = re.search(
        r'hemorrhage\.png" x="(.*?)" y="(.*?)" width="(.*?)" height="(.*?)"', page.read_text()
    )
    left, top, width, height = map(float, box.groups())
    heat = Image.open(BytesIO(page.with_suffix(".hemorrhage.png").read_bytes()))
    sql = "FROM lesions WHERE lesion_class = 'hemorrhage' ORDER BY area DESC LIMIT 5"
    for row in query_results(results, sql).to_pylist():
        at = (row["x"] - left) / width * heat.width, (row["y"] - top) / height * heat.height
        assert heat.getpixel(at)[3] == 255
    assert (np.asarray(heat)[..., 3] > 128).mean() < 0.05


def test_each_row_is_drawn_with_its_own_model(tmp_path):
    model, results = load_model(), tmp_path / "results"
    lax = model.settings.decision.model_copy(update={"threshold": 0.001})
    for name, decision in [("lax", lax), ("undecided", None)]:
        (tmp_path / f"{name}.jpg").write_bytes(encode(diseased()))
        model.replace(name=name, decision=decision).save(tmp_path / "model")
        screen_archive(tmp_path / f"{name}.jpg", results, model=tmp_path / "model", ray=False)
    write_report(results)
    assert "threshold of 0.001" in page_of(results, "lax.jpg").read_text()
    assert "makes no decision" in page_of(results, "undecided.jpg").read_text()
    assert listed(results, "unjudged") == [f"{tmp_path}/undecided.jpg"]

    outlines = page_of(results, "lax.jpg").read_text().count('class="lesion"')
    shutil.rmtree(results / "models")
    write_report(results)
    page = page_of(results, "lax.jpg").read_text()
    assert "No heat maps" in page and page.count('class="lesion"') == outlines > 0
    assert not list(results.glob("report/cases/*.png"))
