"""A folder that is not what its commits say is noticed, and can be repaired."""

import shutil

import pytest

from screening import ScreeningError, forget, query_results, verify_results
from screening.cli.app import main
from screening.query import views
from screening.results.folder import ResultsFolder
from tests.archives import everything_in, new_writer, publish, rows_of
from tests.clinic import Clinic, picture, scripted

EXPECTED = {"A": "refer", "B": "clear"}


@pytest.fixture
def clinic(tmp_path):
    """With a backup from before one file was replaced, and one patient forgotten."""
    clinic = Clinic(tmp_path)
    clinic.rows = clinic.visit("A", left="refer") + clinic.visit("B") + clinic.visit("P42", "refer")
    clinic.run(clinic.rows)
    shutil.copytree(clinic.output, tmp_path / "backup")
    clinic.put("B_left.jpg", picture("clear", "again"))
    clinic.run(clinic.rows)
    forget(clinic.output, patient="P42")
    return clinic


def delete(clinic, name):
    (clinic.output / name).unlink()


def flip(clinic, name):
    data = bytearray((clinic.output / name).read_bytes())
    data[len(data) // 3] ^= 0xFF
    (clinic.output / name).write_bytes(data)


def restore(clinic, name):
    shutil.copy2(clinic.output.parent / "backup" / name, clinic.output / name)


def double(clinic, name):
    shutil.copy(clinic.output / name, clinic.output / name.replace(".parquet", " copy.parquet"))


def largest(clinic, folder):
    if folder.endswith(".json"):
        return folder
    files = (clinic.output.parent / "backup" / folder).glob("*.*")
    return f"{folder}/{max(files, key=lambda file: file.stat().st_size).name}"


def exit_code(*arguments):
    with pytest.raises(SystemExit) as raised, scripted():
        main(list(map(str, arguments)))
    return raised.value.code


@pytest.mark.parametrize(
    ("harm", "where"),
    [
        *(
            (harm, where)
            for harm in (delete, flip, restore)
            for where in ("images", "screening-results.json")
        ),
        *((harm, "lesions") for harm in (flip, restore, double)),
        (double, "images"),
        (delete, "history"),
        (restore, "commits/index"),
        (delete, "commits/waiting"),
        (flip, "commits/00000003.json"),
    ],
)
def test_harm_is_noticed_and_repaired(clinic, harm, where):
    assert exit_code("verify", clinic.output) == 0
    harm(clinic, largest(clinic, where))
    assert exit_code("verify", clinic.output) == exit_code("status", clinic.output, "--check") == 1
    with pytest.raises(ScreeningError, match="--repair"):
        clinic.run(clinic.rows)
    assert exit_code("verify", clinic.output, "--repair") == exit_code("verify", clinic.output) == 0
    assert (clinic.visits(), len(rows_of(clinic.output))) == (EXPECTED, 4)
    assert clinic.run(clinic.rows).screened == 0
    assert not [text for text in everything_in(clinic.output) if "P42" in text]


@pytest.mark.parametrize("lost", [["commits"], ["images", "commits/index"]])
def test_whole_folders_may_be_lost(clinic, lost):
    for folder in lost:
        shutil.rmtree(clinic.output / folder)
    assert exit_code("verify", clinic.output, "--repair") == 0
    assert (clinic.visits(), len(rows_of(clinic.output))) == (EXPECTED, 4)


def test_a_lost_referral_stands_though_its_file_is_gone(clinic):
    delete(clinic, largest(clinic, "images"))
    (clinic.archive / "A_left.jpg").unlink()
    with scripted():
        found = verify_results(clinic.output, repair=True)
    assert (found.screened, found.lost, clinic.visits()) == (2, 1, EXPECTED)


@pytest.mark.parametrize("where", ["images", "lesions", "runs"])
def test_a_damaged_folder_can_still_forget(clinic, where):
    name = largest(clinic, where)
    (clinic.output / name).write_bytes(b"junk that may name A_left.jpg")
    assert forget(clinic.output, patient="A").repaired
    assert not [text for text in everything_in(clinic.output) if "A_left" in text]
    clinic.run(clinic.rows)
    assert clinic.visits() == {"B": "clear"}


def test_a_query_sees_one_commit(tmp_path, monkeypatch):
    publish(writer := new_writer(tmp_path), ["a", "b"], run_id="old")
    runs, commits = ResultsFolder.runs, iter([["a"]])

    def overtaken(folder):
        for paths in commits:
            publish(writer, paths, run_id="new")
        return runs(folder)

    monkeypatch.setattr(views.ResultsFolder, "runs", overtaken)
    found = query_results(tmp_path, "SELECT run_id FROM images ORDER BY path")
    assert found["run_id"].to_pylist() == ["new", "old"]


def test_an_overwritten_referral_outlasts_the_history(clinic):
    clinic.put("A_left.jpg", picture("clear", "a stranger's"))
    clinic.run(clinic.rows)
    shutil.rmtree(clinic.output / "history")
    assert exit_code("verify", clinic.output, "--repair") == 0
    assert clinic.visits() == EXPECTED
