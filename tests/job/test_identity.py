"""Every result belongs to the right photograph and the right person."""

import os
import shutil

import pytest

from screening import UsageError, move_archive, write_report
from screening.cli.app import main
from tests.archives import rows_of, tiny_model
from tests.clinic import DAY, LATER, PATTERN, Clinic, dicom_picture, picture


@pytest.fixture
def clinic(tmp_path):
    return Clinic(tmp_path)


def test_new_content_takes_over_no_verdict_and_old_content_no_name(clinic):
    rows = clinic.visit("A")
    clinic.run(rows)
    for name, *_ in rows:
        clinic.put(name, picture("refer", f"B {name}"))
    rows = [[name, "B", eye, day] for name, _, eye, day in rows]
    clinic.run(rows, limit=0)
    assert clinic.visits() == {"A": "waiting_image", "B": "waiting_image"}
    clinic.run(rows)
    assert clinic.visits() == {"A": "replaced_image", "B": "refer"}
    assert clinic.ask("SELECT DISTINCT patient_id, action FROM history") == [("A", "clear")]


def test_a_stranger_inherits_nothing_and_the_referral_stays_in_view(clinic, capsys):
    clinic.run(clinic.visit("A", left="refer"), keep=["eye"])
    path = clinic.put("A_left.jpg", picture("clear", "stranger"))
    clinic.run()
    row = rows_of(clinic.output)[str(path)]
    assert [row[name] for name in ("patient_id", "eye", "taken_on", "extra")] == [None] * 4
    assert clinic.visits() == {"A": "refer"}
    clinic.run(name_pattern=PATTERN)
    assert clinic.ask(f"SELECT action FROM patients WHERE taken_on = '{DAY}'") == [("refer",)]
    with pytest.raises(SystemExit):
        main(["status", str(clinic.output)])
    assert "overwritten: patient A, left" in capsys.readouterr().out
    write_report(clinic.output)
    assert "A_left.jpg" in (clinic.output / "report/worklist.html").read_text()


def test_a_retake_under_the_same_name_completes_the_visit(clinic):
    rows = clinic.visit("A", left="recapture")
    clinic.run(rows)
    clinic.put("A_left.jpg", picture("clear", "again"))
    clinic.run(rows)
    assert clinic.visits() == {"A": "clear"}


def test_a_deleted_files_row_takes_no_new_name(clinic):
    rows = clinic.visit("A")
    clinic.run(rows + (others := clinic.visit("C")))
    for name, *_ in rows:
        (clinic.archive / name).unlink()
    clinic.run([[name, "B", eye, day] for name, _, eye, day in rows] + others)
    assert clinic.visits() == {"A": "disputed_image", "B": "disputed_image", "C": "clear"}
    clinic.run(rows + others)
    assert clinic.visits() == {"A": "clear", "C": "clear"}


def test_a_manifests_correction_outlasts_every_weaker_word(clinic):
    path = clinic.put("9_left.dcm", dicom_picture("clear", 1, "wrong", "L"))
    clinic.run()
    assert clinic.run([["9_left.dcm", "right one"]]).corrected == 1
    path.touch()
    counts = clinic.run(name_pattern=PATTERN)
    assert (counts.screened, counts.recognized, counts.corrected) == (0, 1, 0)
    assert clinic.run(model=tiny_model("other"), rescreen=True).screened == 1
    shutil.copy(path, clinic.archive / "copy.dcm")
    assert clinic.run(model=tiny_model("other")).screened == 0
    assert clinic.ask("SELECT patient_id, images FROM patients") == [("right one", 1)]


def test_what_a_manifest_said_of_a_waiting_file_stands(clinic):
    clinic.visit("9")
    clinic.run([["9_left.jpg", "A", "left"], ["9_right.jpg", "A", "right"]], limit=0)
    clinic.run(name_pattern=PATTERN)
    assert clinic.visits() == {"A": "clear"}


@pytest.mark.parametrize("noticed_by", ["stamp", "rescreen"])
def test_a_replacement_of_the_same_size_and_time_is_noticed(clinic, noticed_by, monkeypatch):
    if noticed_by == "rescreen":
        from screening.storage import disk

        found = disk._file_at
        monkeypatch.setattr(disk, "_file_at", lambda p: (f := found(p)) and f._replace(stamp="1:1"))
    rows = clinic.visit("A")
    clinic.run(rows)
    before = (path := clinic.archive / "A_left.jpg").stat()
    path.write_bytes(picture("refer", "other"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert clinic.run(rows, rescreen=noticed_by == "rescreen").changed == 1
    assert clinic.visits() == {"A": "refer"}


def test_a_file_that_is_left_out_holds_its_visit_back(clinic):
    clinic.put("third.jpg", picture("clear", 3))
    rows = [["third.jpg", "A", "left", DAY], *clinic.visit("A")]
    clinic.run(rows, limit=2)
    assert clinic.visits() == {"A": "waiting_image"}
    clinic.run(rows)
    assert clinic.visits() == {"A": "clear"}
    clinic.put("third.jpg", picture("unjudged", "cut short"))
    clinic.run()
    assert clinic.visits() == {"A": "replaced_image"}


def test_a_waiting_dicom_file_holds_back_the_visit_in_its_header(clinic):
    for number, (patient, eye) in enumerate(["AL", "AL", "AR", "BL", "BR"]):
        clinic.put(f"{number}.dcm", dicom_picture("clear", number, patient, eye))
    clinic.run(limit=4)
    assert clinic.visits() == {"A": "waiting_image", "B": "clear"}


def test_a_waiting_file_that_is_deleted_waits_no_longer(clinic):
    path = clinic.put("A_left (2).jpg", picture("clear", 3))
    clinic.visit("A")
    clinic.run(name_pattern=PATTERN, limit=2)
    path.unlink()
    clinic.run(name_pattern=PATTERN)
    assert clinic.visits() == {"A": "clear"}


@pytest.mark.parametrize(
    ("listed", "expected"),
    [
        (["A", "right", DAY], {"A": "same_photograph", "B": "clear"}),
        (["B", "left", DAY], {"A": "same_photograph", "B": "same_photograph"}),
        (["A", "left", DAY], {"A": "clear", "B": "clear"}),
        (["A", "", ""], {"A": "clear", "B": "clear"}),
        (["", "", ""], {"A": "clear", "B": "clear"}),
    ],
)
def test_a_copy_counts_once_or_is_a_conflict(clinic, listed, expected):
    rows = clinic.visit("A") + clinic.visit("B")
    shutil.copy(clinic.archive / "A_left.jpg", clinic.archive / "copy.jpg")
    clinic.run([*rows, ["copy.jpg", *listed]])
    assert clinic.visits() == expected
    conflicting = "same_photograph" in expected.values()
    assert clinic.ask("SELECT count(*) FROM conflicts") == [(2 * conflicting,)]
    assert clinic.ask("SELECT sum(images) FROM patients") == [(4 + conflicting,)]


def test_an_old_photograph_sent_in_again_clears_no_later_visit(clinic):
    clinic.run(rows := clinic.visit("A"))
    for name, *_ in rows:
        clinic.put(f"new {name}", (clinic.archive / name).read_bytes())
        (clinic.archive / name).unlink()
    clinic.run([[f"new {name}", "A", eye, LATER] for name, _, eye, _ in rows])
    assert clinic.ask("SELECT reason FROM patients") == [("same_photograph",)] * 2


def test_headers_of_strangers_make_no_clear_visit(clinic):
    for number, (patient, eye, issuer) in enumerate(
        [("UNKNOWN", "L", ""), ("UNKNOWN", "R", ""), ("7", "L", "north"), ("7", "R", "south")]
    ):
        clinic.put(
            f"{number}.dcm", dicom_picture("clear", number, patient, eye, IssuerOfPatientID=issuer)
        )
    clinic.run()
    assert clinic.visits() == {"7": "two_issuers"}
    assert clinic.ask("SELECT DISTINCT action FROM patients") == [("incomplete",)]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("0042_left (2).jpg", "refer"),
        ("Copy of 0042_left.jpg", "refer"),
        ("0042_left - Copy.jpg", "refer"),
        ("0042-lft.jpg", "unidentified_image"),
        ("0042L.jpg", "unidentified_image"),
        ("left_0042.jpg", "unidentified_image"),
        ("0042 (2)_left.jpg", "refer"),
        ("00421.jpg", "clear"),
    ],
)
def test_a_name_that_misses_the_pattern_is_understood_or_holds_back(clinic, name, expected):
    clinic.visit("0042")
    clinic.put(name, picture("refer", "stray"))
    clinic.run(name_pattern=PATTERN)
    assert clinic.visits() == {"0042": expected}


def test_a_renamed_file_corrects_its_row(clinic):
    clinic.visit("A")
    (clinic.archive / "A_left.jpg").rename(wrong := clinic.archive / "B_left.jpg")
    clinic.run(name_pattern=PATTERN)
    wrong.rename(clinic.archive / "A_left.jpg")
    assert clinic.run(name_pattern=PATTERN).screened == 0
    assert clinic.visits() == {"A": "clear"}


def test_a_mistyped_paths_row_goes_with_the_mistake(clinic):
    rows = clinic.visit("A")
    clinic.run([["A_letf.jpg", *rows[0][1:]], rows[1]])
    assert clinic.visits() == {"A": "unjudged_image"}
    clinic.run(rows)
    assert (clinic.visits(), len(rows_of(clinic.output))) == ({"A": "clear"}, 2)


def test_a_file_that_never_came_outlasts_the_next_nights_manifest(clinic):
    clinic.run([*clinic.visit("A"), ["late.jpg", "A", "left", DAY]])
    clinic.run(clinic.visit("B"))
    assert clinic.visits() == {"A": "unjudged_image", "B": "clear"}


@pytest.mark.parametrize("told", [True, False])
@pytest.mark.parametrize("how", [shutil.move, shutil.copytree])
def test_a_moved_archive_is_not_screened_again_and_doubles_nothing(tmp_path, output, told, how):
    clinic = Clinic(tmp_path, output)
    clinic.run(clinic.visit("A", left="refer") + clinic.visit("B"))
    old, clinic.archive = clinic.archive, tmp_path / "elsewhere"
    how(old, clinic.archive)
    if told:
        with pytest.raises(UsageError, match="Check NEW"):
            move_archive(output, old, tmp_path / "typo")
        assert [move_archive(output, old, clinic.archive) for _ in range(2)] == [4, 0]
    assert clinic.run().screened == 0
    assert clinic.ask("SELECT action, images FROM patients ORDER BY 1") == [
        ("clear", 2),
        ("refer", 2),
    ]
    assert len(rows_of(output)) == (4 if told or how is shutil.move else 8)


@pytest.mark.parametrize("change", ["touched", "moved"])
def test_a_waiting_file_that_changes_still_holds_its_visit_back(clinic, change):
    path = clinic.put("x.jpg", picture("refer", 1))
    clinic.run(rows := [["x.jpg", "A", "left", DAY], *clinic.visit("A")], limit=2)
    if change == "touched":
        path.touch()
    else:
        old, clinic.archive = clinic.archive, clinic.archive.with_name("new")
        shutil.copytree(old, clinic.archive)
        shutil.rmtree(old)
    for _ in range(2):
        clinic.run()
        assert clinic.visits() == {"A": "disputed_image"}
    clinic.run(rows)
    assert (clinic.visits(), clinic.ask("FROM waiting")) == ({"A": "refer"}, [])


def test_files_that_make_way_for_new_ones_keep_their_patient(clinic):
    clinic.run(rows := clinic.visit("A"))
    (clinic.archive / "old").mkdir()
    for name, *_ in rows:
        (clinic.archive / name).rename(clinic.archive / "old" / name)
        clinic.put(name, picture("clear", f"new {name}"))
    assert clinic.run().screened == 2
    assert clinic.visits() == {"A": "clear"}


def test_a_move_that_is_told_late_leaves_one_row_each(clinic):
    clinic.run(clinic.visit("A", left="refer"))
    old, clinic.archive = clinic.archive, clinic.archive.with_name("new")
    shutil.copytree(old, clinic.archive)
    clinic.run()
    move_archive(clinic.output, old, clinic.archive)
    assert (clinic.visits(), len(rows_of(clinic.output))) == ({"A": "refer"}, 2)
