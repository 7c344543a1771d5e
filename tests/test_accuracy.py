"""Holds the shipped models to their figures. Each data set's folder comes from a variable."""

import os
from pathlib import Path

import numpy as np
import pytest

from screening.datasets.layouts import read_dataset
from screening.evaluation.evaluate import evaluate
from screening.evaluation.worsen import WAYS, worsened_rows
from screening.inference.pipeline import Pipeline
from screening.models.model import load_model


def dataset(variable):
    if variable not in os.environ:
        pytest.skip(f"set {variable} to that data set's folder")
    return read_dataset(Path(os.environ[variable]))


def assert_at_least(figures, floors):
    assert {
        name: figures[name].value for name in floors if figures[name].value < floors[name]
    } == {}


REFERRAL = {
    "referral AUROC": 0.95,
    "sensitivity": 0.92,
    "specificity": 0.8,
    "quadratic kappa": 0.75,
}


def test_idrid():
    result = evaluate(dataset("SCREENING_IDRID"), load_model())
    assert_at_least(result.lesions, {"mean pixel average precision": 0.67})
    assert_at_least(result.grading, REFERRAL | {"share gradable": 0.95})
    assert result.grading["median lesions on a healthy eye"].value <= 3


def test_deepdrid():
    result = evaluate(dataset("SCREENING_DEEPDRID"), load_model())
    assert_at_least(result.grading, REFERRAL | {"share gradable": 0.85})


def test_eyepacs():
    result = evaluate(dataset("SCREENING_EYEPACS"), load_model())
    floors = {"referral AUROC, gradable only": 0.88, "sensitivity": 0.75, "specificity": 0.75}
    assert_at_least(result.grading, floors)


def test_odir():
    result = evaluate(dataset("SCREENING_ODIR"), load_model())
    floors = {"referral AUROC, gradable only": 0.92, "sensitivity": 0.8, "specificity": 0.75}
    assert_at_least(result.grading, floors | {"other serious disease not cleared": 0.9})


def test_e_ophtha():
    result = evaluate(dataset("SCREENING_E_OPHTHA"), load_model())
    floors = {"microaneurysm: pixel AUROC": 0.94, "microaneurysm: lenient lesion area": 0.86}
    assert_at_least(result.lesions, floors | {"share gradable": 0.95})


def test_worsened_disease_is_not_cleared():
    """On half of the mildest, which is where it would happen. The benchmark takes them all."""
    images = [image for image in dataset("SCREENING_IDRID").test if image.grade == 2][::2]
    rows = list(worsened_rows(images, Pipeline(load_model())))
    assert len(rows) >= 5
    assert np.mean([row[way]["action"] == "clear" for row in rows for way in WAYS]) <= 0.05
