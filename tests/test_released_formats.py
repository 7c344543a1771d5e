"""What a release stored opens whole in this one. `released/N` was written by format N's code."""

import hashlib
import itertools
import json
import os
import shutil
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import pytest

from screening import (
    UsageError,
    forget,
    query_results,
    screen_archive,
    screen_image,
    verify_results,
)
from screening.job.planning import folder_model
from screening.models.model import load_model
from screening.results import upgrade
from screening.results.folder import ResultsFolder, directory_at
from screening.storage.layout import STATE
from screening.storage.locations import is_s3
from screening.storage.parquet import parse_parquet
from tests.archives import Killed, die, everything_in, fill, interrupted_writer, photograph, rows_of
from tests.clinic import Clinic, picture

QUESTION = "SELECT path, action, x, field FROM images LEFT JOIN lesions USING (path) ORDER BY ALL"
RELEASED = Path(__file__).parent / "released/1"


def test_a_model_of_format_1_gives_what_it_gave(tmp_path):
    (file,) = (RELEASED / "models").iterdir()
    model = load_model(file)
    (tmp_path / "a.jpg").write_bytes(photograph(0))
    stored, now = rows_of(RELEASED)["/tmp/archive/000.jpg"], screen_image(tmp_path / "a.jpg", model)
    assert (model.settings.format, model.label) == (1, stored["model"])
    keys = ("action", "referral_score", "spot_score", "smudge_area")
    assert [now.summary[key] for key in keys] == pytest.approx([stored[k] for k in keys], abs=0.01)


def test_a_folder_of_format_1_is_queried_and_carried_on(tmp_path):
    shutil.copytree(RELEASED, results := tmp_path / "results")
    before = rows_of(results)
    assert len(query_results(results, "FROM lesions JOIN runs USING (run_id)")) == 2
    fill(tmp_path / "tonight", 1)[0].write_bytes(photograph("new"))
    run = screen_archive(tmp_path / "tonight", results)
    assert run.model == ResultsFolder.open(results).runs()[0].model
    assert len(after := rows_of(results)) == len(before) + 1
    assert all(row.items() <= after[path].items() for path, row in before.items())


def test_a_folder_of_format_1_is_read_as_it_is(tmp_path):
    shutil.copytree(RELEASED, results := tmp_path / "results")
    before = list(everything_in(results))
    assert query_results(results, "SELECT priority FROM patients")[0].null_count > 0
    assert query_results(results, "SELECT outline FROM lesions")[0].to_pylist() == [None] * 2
    assert verify_results(results).sound
    screen_archive(fill(tmp_path / "tonight", 1)[0], results, dry_run=True)
    assert list(everything_in(results)) == before


def test_an_upgrade_may_be_killed_at_any_step(output, monkeypatch):
    monkeypatch.setattr(upgrade, "COMMIT_PARTS", 3)
    before = query_results(RELEASED, QUESTION)
    for step in itertools.count(0, 5 if is_s3(output) else 1):
        directory = directory_at(folder := f"{output}/{step}")
        for file in RELEASED.rglob("*.*"):
            directory.write(str(file.relative_to(RELEASED)), file.read_bytes())
        doomed, happened = interrupted_writer(folder, step, die)
        with suppress(Killed):
            doomed.recover()
        assert query_results(folder, QUESTION) == before
        assert forget(folder, path="/tmp/archive/000.jpg").images == 1
        for table in ("images", "history", "lesions"):
            schemas = {
                parse_parquet(directory.read(name)).schema.remove_metadata()
                for name in directory.files(table, ".parquet")
            }
            assert len(schemas) == 1 and "path" in schemas.pop().names
        assert verify_results(folder).sound
        if not happened:
            break
    assert step > 10


def test_format_1s_bar_on_a_path_stays_until_another_patient_is_named(tmp_path):
    clinic = Clinic(tmp_path)
    shutil.copytree(RELEASED, clinic.output)
    theirs = clinic.put("1.jpg", picture("refer", "theirs"))
    os.utime(theirs, (0, 0))
    state = json.loads((clinic.output / STATE).read_text())
    words = [f"{state['salt']}:patient:42", f"{state['salt']}:path:{theirs}"]
    state["forgotten"] = [hashlib.sha256(word.encode()).hexdigest() for word in words]
    (clinic.output / STATE).write_text(json.dumps(state))
    (clinic.output / "receipts").mkdir()
    receipt = {"commit": 2, "forgotten_at": datetime.now(UTC).isoformat(), "images": 1}
    (clinic.output / "receipts/00000002.json").write_text(json.dumps(receipt))

    assert clinic.run(dry_run=True).forgotten == clinic.run().forgotten == 1
    assert clinic.run([["1.jpg", "42"]]).forgotten == 1
    clinic.put("1.jpg", picture("refer", "another's"))
    clinic.run()
    assert str(theirs) not in rows_of(clinic.output)
    clinic.run([["1.jpg", "43"]])
    assert clinic.visits() == {"43": "refer"}


def test_an_old_default_has_to_be_chosen_once(tmp_path, monkeypatch):
    clinic = Clinic(tmp_path)
    shutil.copytree(RELEASED, clinic.output)
    label = ResultsFolder.open(clinic.output).state.model
    monkeypatch.setattr(folder_model, "SUPERSEDED", ("tiny",))
    with pytest.raises(UsageError, match=f"--model tiny --rescreen.*--model {label}"):
        clinic.run(model=None)
    assert ResultsFolder.open(clinic.output).state.format == 1
    clinic.run(model=label)
    clinic.run(model=None)
    assert {run.model for run in ResultsFolder.open(clinic.output).runs()} == {label}
