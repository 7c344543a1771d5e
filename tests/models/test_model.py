import pickle

import numpy as np
import pytest
import safetensors.numpy

from screening.errors import UsageError
from screening.inference.backends.cpu import CpuBackend
from screening.models.model import Model, load_model, parse_model
from screening.models.settings import ModelSettings, NetworkSettings


def model_with(*classes, **settings):
    network = NetworkSettings(architecture="lesions", classes=classes)
    weights = [{"weight": np.arange(6, dtype=np.float32).reshape(2, 3).T}]
    return Model.from_parts(ModelSettings(name="mine", networks=[network], **settings), weights)


def test_a_saved_model_opens_whole(tmp_path):
    model = model_with("drusen", notes={"credit": "ours"})
    model.save(tmp_path / "mine.safetensors")
    opened = load_model(tmp_path / "mine.safetensors")
    assert (opened.settings, opened.label) == (model.settings, model.label)
    assert opened.weights()[0]["weight"].tolist() == [[0, 3], [1, 4], [2, 5]]


def test_the_label_changes_with_the_settings():
    assert model_with("drusen").label != model_with("scar").label


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not a screening model"),
        (pickle.dumps({"a": 1}), "not a screening model"),
        (safetensors.numpy.save({"a": np.zeros(1)}), "not a screening model"),
        (model_with("drusen").data[:-3], "cut short"),
        (model_with("drusen").data[:-1] + b"\x01", "damaged"),
        (model_with("drusen").data.replace(b'format\\": 3', b'format\\": 9'), "Upgrade"),
        (model_with("drusen").data.replace(b"lesions", b"unknown"), "bad setting"),
        (model_with("drusen").data.replace(b"drusen", b"Drusen"), "cannot be a column"),
    ],
    ids=range(8),
)
def test_a_bad_file_gets_one_line(data, message):
    with pytest.raises(UsageError, match=message) as raised:
        parse_model(data, "bad.safetensors")
    assert "\n" not in str(raised.value)


def test_an_unknown_name_lists_the_shipped_ones():
    with pytest.raises(UsageError, match=r"one of: .*default"):
        load_model("fastest")


@pytest.mark.parametrize("name", ["dr", "referral", "edema", "quality"])
def test_a_class_that_collides_with_a_column_is_refused(name):
    with pytest.raises(UsageError, match=f"{name}_score"):
        model_with(name)


def test_weights_that_do_not_fit_the_network_are_refused():
    with pytest.raises(UsageError, match="network is wrong"):
        CpuBackend(model_with("drusen"))
