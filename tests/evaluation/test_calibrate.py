import json

import cv2
import numpy as np
import pytest

from screening.cli.app import main
from screening.demo import diseased_retina
from screening.evaluation.calibrate import safe_threshold
from screening.models.model import load_model
from tests.pictures import encode, healthy


def test_the_threshold_keeps_its_promise():
    # With scores uniform in 0..0.5, a threshold's true sensitivity is 1 - 2 * threshold.
    samples = np.random.default_rng(0).uniform(0, 0.5, (2000, 100))
    reached = [1 - 2 * safe_threshold(scores, 0.9, 0.95) >= 0.9 for scores in samples]
    assert 0.95 <= np.mean(reached) < 0.99


def test_an_easy_sample_never_lifts_the_threshold_over_one_half():
    assert safe_threshold([0.99] * 60, 0.95, 0.95) == 0.5


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    folder, lines = tmp_path_factory.mktemp("sample"), ["path,grade"]
    for number in range(16):
        pixels = diseased_retina(number) if number < 6 else healthy()
        (folder / f"{number}.jpg").write_bytes(encode(cv2.flip(pixels, number % 3 - 1)))
        lines.append(f"{number}.jpg,{2 * (number < 6)}")
    (folder / "grades.csv").write_text("\n".join(lines))
    return folder


def command(*arguments):
    with pytest.raises(SystemExit) as raised:
        main([str(argument) for argument in arguments])
    return raised.value.code


def test_it_writes_a_model_that_differs_only_in_its_threshold(sample, tmp_path, capsys):
    assert command("calibrate", sample, "--sensitivity", 0.6, "--output", tmp_path / "site") == 0
    assert "misses 0 of the sample's 6 referable patients" in capsys.readouterr().out
    site, default = load_model(tmp_path / "site"), load_model()
    assert site.settings.decision.threshold != default.settings.decision.threshold
    assert site.settings.decision.heads == default.settings.decision.heads
    np.testing.assert_equal(site.weights(), default.weights())


def test_a_small_sample_is_refused(sample, tmp_path, capsys):
    assert command("calibrate", sample, "--sensitivity", 0.95, "--output", tmp_path / "site") == 2
    assert "it takes 59" in capsys.readouterr().err
    assert not (tmp_path / "site").exists()


def test_evaluate_scores_a_graded_folder_and_draws_its_curves(sample, tmp_path, capsys):
    assert command("evaluate", sample, "--plots", tmp_path, "--json") == 0
    figures = json.loads(capsys.readouterr().out)["grading"]
    assert figures["sensitivity"]["value"] == figures["referral ROC area"]["value"] == 1
    assert {path.stem for path in tmp_path.iterdir()} == {"roc", "precision-recall", "calibration"}


def test_it_never_writes_over_another_kind_of_file(sample):
    assert (
        command("calibrate", sample, "--sensitivity", 0.6, "--output", sample / "grades.csv") == 2
    )
    assert (sample / "grades.csv").read_text().startswith("path,grade")
