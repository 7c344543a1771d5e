"""The GPU's back end, on a GPU if there is one, and else on the CPU."""

from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa
import pytest
import torch

from screening.errors import WorkerError
from screening.inference.backends import gpu
from screening.inference.backends.cpu import CpuBackend
from screening.inference.backends.gpu import GpuBackend, claim_gpu
from screening.inference.backends.networks import Networks
from screening.inference.parity import checked_gpu
from screening.inference.pipeline import Pipeline, picture_of
from screening.job.workers import frames
from screening.models.model import load_model
from tests.archives import tiny_model
from tests.pictures import diseased, encode, healthy

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@cache
def files():
    """Three different retinas in frames of two sizes, around a file that has none."""
    return [encode(diseased()), b"", encode(healthy()[150:-150]), encode(healthy()[::-1])]


def through_arrow(pipeline):
    """As the job takes them, in one batch."""
    rows = [frames.framed_row(pipeline.prepare(data)) for data in files()]
    table = frames.with_frames(pa.table({"number": range(len(rows))}), rows)
    responses = pipeline.predict(frames.pictures_of(table))
    table = frames.with_responses(table, responses, pipeline.model)
    table = pa.concat_tables([table[:1], table[1:]])
    steps = frames.prepared_of(table), frames.responses_of(table, pipeline.model)
    return [each.findings for each in map(pipeline.describe, *steps)], table


def flat(row):
    numbers = {k: v for k, v in row.items() if isinstance(v, int | float)}
    return numbers | (row["features"] or {})


def test_batches_and_partial_maps_give_the_references_rows(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    model = load_model()
    found, table = through_arrow(Pipeline(model, GpuBackend(model, DEVICE, torch.float32)))
    expected = list(map(Pipeline(model, CpuBackend(model, torch.float32)).screen, files()))
    assert [each.summary["action"] for each in found] == ["refer", "unjudged", "clear", "clear"]
    for ours, theirs in zip(expected, found, strict=True):
        assert flat(theirs.summary) == pytest.approx(flat(ours.summary), rel=1e-3, abs=0.01)
        for column in ("x", "y", "area", "score"):
            close = pytest.approx(ours.lesions[column].to_pylist(), rel=0.01, abs=1e-3)
            assert theirs.lesions[column].to_pylist() == close
    assert table.nbytes < 3 * 400_000  # One frame's whole maps are 5 MB.


def test_running_out_of_memory_shrinks_the_batch(monkeypatch):
    backend = GpuBackend(tiny_model(), DEVICE, torch.float32)
    frame = Pipeline(tiny_model()).prepare(files()[0]).frame
    pictures = [picture_of(replace(frame, pixels=frame.pixels // n)) for n in (1, 2, 3, 4)]
    expected = backend.run(pictures)
    run, room, sizes = Networks.__call__, 1, []

    def cramped(self, pixels, *masks):
        sizes.append(len(pixels))
        if len(pixels) > room:
            raise torch.OutOfMemoryError("CUDA")
        return run(self, pixels, *masks)

    monkeypatch.setattr(Networks, "__call__", cramped)
    for ours, theirs in zip(expected, backend.run(pictures), strict=True):
        assert theirs.maps[0].logits == pytest.approx(ours.maps[0].logits, abs=1e-2)
    assert sizes == [4, 2, 1, 1, 1, 1]

    room = 0
    monkeypatch.setattr(gpu, "PATIENCE_SECONDS", (0, 0))
    with pytest.raises(WorkerError, match="no memory free"):
        backend.run(pictures)


def test_the_default_model_passes_the_check_at_full_speed():
    assert checked_gpu(load_model(), DEVICE).remark is None


@pytest.mark.parametrize("shift", [-3.0, np.nan])
def test_a_gpu_whose_maps_disagree_screens_nothing(monkeypatch, shift):
    run = GpuBackend.run

    def faulty(self, pictures):
        return [
            replace(each, maps=[m._replace(logits=m.logits + shift) for m in each.maps])
            for each in run(self, pictures)
        ]

    monkeypatch.setattr(GpuBackend, "run", faulty)
    with pytest.raises(WorkerError, match=r"maps differ|not numbers"):
        checked_gpu(tiny_model(), DEVICE)


def test_a_gpu_that_swaps_two_frames_screens_nothing(monkeypatch):
    run = GpuBackend.run
    monkeypatch.setattr(GpuBackend, "run", lambda self, pictures: run(self, pictures)[::-1])
    with pytest.raises(WorkerError, match="failed its check"):
        checked_gpu(load_model(), DEVICE)


@pytest.mark.skipif(DEVICE == "cuda", reason="this machine has a GPU")
def test_a_gpu_that_pytorch_cannot_use_is_an_error_with_its_cause():
    with pytest.raises(WorkerError, match=r"cannot use its GPU: .*(driver|without CUDA|No CUDA)"):
        claim_gpu(1)
