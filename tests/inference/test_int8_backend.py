"""The 8-bit graph, against the reference."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from screening.cores import PRECISION_VARIABLE
from screening.inference.backends.choice import cpu_backend, runs_int8
from screening.inference.backends.cpu import CpuBackend
from screening.inference.backends.interface import Picture
from screening.inference.parity import int8_problem, samples_for
from screening.inference.pipeline import Pipeline
from screening.models.model import Model, load_model
from screening.models.prediction import sigmoid
from screening.training.quantization import quantize
from tests.archives import PATIENCE_SECONDS, photograph, tiny_model

pytestmark = pytest.mark.skipif(not runs_int8(), reason="this machine has no OpenVINO")


@pytest.fixture(scope="module")
def backends():
    return CpuBackend(load_model(), torch.float32), cpu_backend(load_model(), callers=2)


@pytest.fixture(scope="module")
def frame():
    return samples_for(Pipeline(load_model()))[0].frame


def cut(frame, rows, columns):
    part = tuple(slice(512 - 32 * count, 512 + 32 * count) for count in (rows, columns))
    return Picture(frame.pixels[part], np.packbits(frame.mask[part], axis=1))


def test_the_default_model_agrees_with_the_reference(backends):
    assert backends[1].precision == "int8"
    assert int8_problem(load_model()) is None


@settings(derandomize=True, max_examples=2, deadline=None, database=None)
@given(rows=st.integers(1, 16), columns=st.integers(1, 16))
@example(rows=16, columns=16)
@example(rows=1, columns=16)
@example(rows=16, columns=3)
def test_it_takes_a_frame_of_any_size(backends, frame, rows, columns):
    ours, theirs = (each.run([cut(frame, rows, columns)])[0] for each in backends)
    for a, b in zip(ours.maps, theirs.maps, strict=True):
        assert a[:2] == b[:2]
        assert np.abs(sigmoid(a.logits) - sigmoid(b.logits)).mean() < 0.02
    assert theirs.outputs == pytest.approx(ours.outputs, abs=1.5)
    assert theirs.landmarks.shape == ours.landmarks.shape
    assert list(theirs.doubts) == list(ours.doubts)


def test_threads_that_share_it_each_get_their_own_answer(backends, frame):
    pictures = [cut(frame, 1, 16), cut(frame, 16, 3)]
    pictures += [each._replace(pixels=each.pixels[::-1]) for each in pictures]
    alone = backends[1].run(pictures)
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda each: backends[1].run([each])[0], pictures * 5))
    for ours, theirs in zip(alone * 5, together, strict=True):
        assert theirs.outputs == ours.outputs
        assert (theirs.maps[0].logits == ours.maps[0].logits).all()


def test_pytorch_takes_over_what_it_cannot_or_must_not_run(monkeypatch):
    model = tiny_model()
    unreadable = Model.from_parts(model.settings, model.weights(), b"no graph")
    assert isinstance(cpu_backend(unreadable), CpuBackend)
    assert cpu_backend(model).precision == "int8"
    monkeypatch.setenv(PRECISION_VARIABLE, "float32")
    assert cpu_backend(model).precision == "float32"


def test_the_graph_outlives_a_new_threshold_but_not_new_networks():
    model = tiny_model()
    assert model.replace(decision=None).graph() == model.graph()
    mirrored = model.settings.networks[0].model_copy(update={"views": 2})
    assert model.replace(networks=(mirrored,)).graph() is None


def test_a_graph_that_disagrees_is_not_kept(monkeypatch):
    model, said = tiny_model(), []
    monkeypatch.setattr(quantize, "export_graph", lambda *_: model.graph())
    weights = model.weights()[0] | {"classify.bias": np.full(2, -3.0)}
    assert (
        quantize.with_int8(Model.from_parts(model.settings, [weights]), [], said.append).graph()
        is None
    )
    assert "its maps differ" in said[-1]


def test_screening_imports_neither_pytorch_nor_telemetry(tmp_path):
    (tmp_path / "a.jpg").write_bytes(photograph())
    script = (
        "import sys, screening; print(screening.screen_image('a.jpg').summary['status'],"
        "{'torch', 'openvino', 'openvino_telemetry'} & set(sys.modules))"
    )
    environment = os.environ | {"HOME": str(tmp_path)}
    said = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment)
    assert said == b"ok {'openvino'}\n"
    assert os.listdir(tmp_path) == ["a.jpg"]


FOUR_AT_ONCE = """
import sys, threading, numpy
from screening.inference.backends.choice import cpu_backend
from screening.inference.backends.interface import Picture
from screening.models.model import load_model

sys.setswitchinterval(1e-6)
backend = cpu_backend(load_model(sys.argv[1]), 4)
picture = Picture(numpy.zeros((64, 64, 3), "uint8"), numpy.ones((64, 8), "uint8"))
for _ in range(4):
    threading.Thread(target=lambda: print(len(backend.run([picture])), end="")).start()
"""


def test_threads_may_all_begin_at_once(model_file):
    command = [sys.executable, "-c", FOUR_AT_ONCE, model_file]
    assert subprocess.check_output(command, timeout=PATIENCE_SECONDS) == b"1111"
