"""Only `forget` erases, and it bars the person and the content, not the name."""

import shutil

import pytest

from screening import forget
from screening.job.recorder import Recorder
from tests.archives import everything_in, rows_of
from tests.clinic import DAY, PATTERN, Clinic, dicom_picture, picture


@pytest.fixture
def clinic(tmp_path):
    return Clinic(tmp_path)


def traces(clinic, *words):
    return [text for text in everything_in(clinic.output) if any(word in text for word in words)]


def test_a_typing_error_erases_nobody(clinic):
    clinic.run(clinic.visit("P42") + (rows := clinic.visit("P43", left="refer")))
    forget(clinic.output, patient="P42")
    assert clinic.run([[rows[0][0], "P42", "left", DAY], rows[1]]).forgotten == 1
    assert (clinic.visits(), traces(clinic, "P42")) == ({"P43": "refer"}, [])
    assert clinic.run(rows).screened == 0
    assert (clinic.visits(), clinic.ask("FROM conflicts")) == ({"P43": "refer"}, [])


def test_a_forgotten_name_may_be_used_again(clinic):
    clinic.put("1.jpg", picture("clear", "theirs"))
    clinic.run([["1.jpg", "P42", "left", DAY]])
    forget(clinic.output, patient="P42")
    clinic.put("1.jpg", picture("refer", "new"))
    clinic.run([["1.jpg", "P43", "left", DAY], *clinic.visit("P43")])
    assert clinic.visits() == {"P43": "refer"}


@pytest.mark.parametrize("limit", [0, None])
def test_a_forgotten_file_stays_out_under_any_name(clinic, limit):
    clinic.run(clinic.visit("P42"), limit=limit)
    forget(clinic.output, patient="P42")
    (clinic.archive / "P42_left.jpg").rename(clinic.archive / "moved.jpg")
    counts = clinic.run()
    assert (counts.forgotten, counts.screened, traces(clinic, "P42", "moved.jpg")) == (2, 0, [])

    clinic.run([["moved.jpg", "P43", "left", DAY], *clinic.visit("P43")])
    assert (clinic.visits(), traces(clinic, "moved.jpg")) == ({"P43": "disputed_image"}, [])


def test_overwritten_photographs_strays_and_copies_go_too(clinic):
    clinic.visit("P42", left="refer")
    clinic.put("P42-extra.jpg", picture("refer", "stray"))
    shutil.copy(clinic.archive / "P42_right.jpg", clinic.archive / "backup.jpg")
    clinic.run(name_pattern=PATTERN)
    clinic.put("P42_left.jpg", picture("clear", "again"))
    clinic.run(name_pattern=PATTERN)
    assert forget(clinic.output, patient="P42").images == 4
    clinic.run()
    assert (rows_of(clinic.output), traces(clinic, "P42")) == ({}, [])


def test_a_header_keeps_a_later_file_out_until_a_manifest_overrules_it(clinic):
    clinic.put("1.dcm", dicom_picture("clear", 1, "P42", "L", AccessionNumber="ACC-9"))
    clinic.run()
    assert clinic.ask("SELECT accession_number FROM images") == [("ACC-9",)]
    forget(clinic.output, patient="P42")
    clinic.put("2.dcm", dicom_picture("refer", 2, "P42", "L"))
    clinic.run()
    assert (clinic.run().screened, traces(clinic, "P42", "ACC-9", ".dcm")) == (0, [])
    clinic.run([["2.dcm", "P43"]])
    assert clinic.visits() == {"P43": "refer"}


def test_forgetting_the_wrong_copy_settles_a_conflict(clinic):
    rows = [*clinic.visit("A"), ["copy.jpg", "A", "right", DAY]]
    copy = shutil.copy(clinic.archive / "A_left.jpg", clinic.archive / "copy.jpg")
    clinic.run(rows)
    forget(clinic.output, path=str(copy))
    assert clinic.run(rows).forgotten == 1
    assert clinic.visits() == {"A": "clear"}


def test_a_photograph_that_is_anothers_too_stays_theirs(clinic):
    rows = [*clinic.visit("P43", left="refer"), ["P42.jpg", "P42", "left", DAY]]
    shutil.copy(clinic.archive / "P43_left.jpg", clinic.archive / "P42.jpg")
    clinic.run(rows)
    forget(clinic.output, patient="P42")
    clinic.run()
    assert (clinic.visits(), traces(clinic, "P42")) == ({"P43": "refer"}, [])


def test_forgetting_during_a_run_leaves_nothing(clinic, monkeypatch):
    clinic.archive = clinic.archive / "P42"
    clinic.archive.mkdir()
    clinic.visit("P42")
    add = Recorder.add

    def forget_first(*given):
        monkeypatch.setattr(Recorder, "add", add)
        forget(clinic.output, patient="P42")
        add(*given)

    monkeypatch.setattr(Recorder, "add", forget_first)
    clinic.run(name_pattern=PATTERN)
    assert traces(clinic, "P42") == []


def test_a_forgotten_id_within_a_name_takes_nobody_elses_file(clinic):
    clinic.visit("12"), clinic.visit("12-3")
    clinic.put("12-3_left_b.jpg", picture("refer", 1))
    clinic.run(name_pattern=PATTERN)
    forget(clinic.output, patient="12")
    clinic.put("12-03-2024 scan.dcm", dicom_picture("refer", 2, "43", "L"))
    clinic.run(name_pattern=PATTERN)
    assert clinic.visits() == {"12-3": "unidentified_image", "43": "refer"}


def test_a_new_file_that_one_source_gave_to_the_forgotten_stays_out(clinic):
    clinic.run(clinic.visit("P42"))
    forget(clinic.output, patient="P42")
    clinic.put("P42 later.jpg", picture("refer", 1))
    clinic.run([["P42 later.jpg", "P42"]])
    assert (clinic.run().forgotten, traces(clinic, "P42")) == (3, [])
