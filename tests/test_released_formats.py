"""What a release stored opens whole in this one. `released/N` was written by format N's code."""

import shutil
from pathlib import Path

import pytest

from screening import query_results, screen_archive, screen_image
from screening.network.model import load_model
from screening.results.folder import ResultsFolder
from tests.archives import fill, photograph, rows_of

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
    fill(tmp_path / "tonight", 1)
    run = screen_archive(tmp_path / "tonight", results)
    assert run.model == ResultsFolder.open(results).runs()[0].model
    assert len(rows_of(results)) == len(before) + 1 and before.items() <= rows_of(results).items()
