"""Holds a back end to the reference, which is PyTorch in float32 on a CPU."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from screening.demo import diseased_retina, healthy_retina
from screening.errors import WorkerError
from screening.findings.stages import Prepared
from screening.inference.backends.choice import cpu_backend, runs_int8
from screening.inference.backends.cpu import CpuBackend
from screening.inference.backends.gpu import GpuBackend
from screening.inference.backends.int8 import Int8Backend
from screening.inference.backends.interface import Backend
from screening.inference.pipeline import Outcome, Pipeline, picture_of
from screening.models.model import Model
from screening.models.precision import fast_dtype
from screening.models.prediction import sigmoid
from screening.reading.photograph import photograph_from_array

MOST_MAP_SHARE = 0.15
"""The difference between two maps, as a share of their sum."""
COUNTED_FROM = 0.01
"""The probability below which a map's cells do not count, since a back end may leave them out."""
BLANK_MAP_CELLS = 200
"""Added to that sum, so that two nearly blank maps agree."""
MOST_PROBABILITY = 0.05
MOST_REFERRAL = 0.02
MOST_LANDMARK_PROBABILITY = 0.1


class Checked(NamedTuple):
    backend: Backend
    remark: str | None
    """What was passed over, if anything was."""


def checked_gpu(model: Model, device: str = "cuda", whole_maps: bool = False) -> Checked:
    """The fastest precision that agrees with the reference. Raises `WorkerError` if none does."""
    probe = model.with_window(stride=model.window)  # Every window would take the CPU a minute.
    expected, remark = on_samples(probe, CpuBackend(probe, torch.float32)), None
    for dtype in dict.fromkeys([fast_dtype(torch.device(device)), torch.float32]):
        try:
            backend = GpuBackend(probe, device, dtype, whole_maps)
            problem = disagreement(expected, on_samples(probe, backend))
        except WorkerError:
            raise
        except Exception as error:
            problem = f"{type(error).__name__}: {error}".partition("\n")[0]
        if problem is None:
            whole = backend if probe is model else GpuBackend(model, device, dtype, whole_maps)
            return Checked(whole, remark)
        precision = str(dtype).removeprefix("torch.")
        remark = f"The GPU in {precision} failed its check against the CPU ({problem})."
    raise WorkerError(f"{remark} Pass --gpus 0 to do without it.")


def int8_problem(model: Model) -> str | None:
    """How its graph disagrees with the reference, if this machine can tell."""
    if not runs_int8() or (graph := model.graph()) is None:
        return None
    expected = on_samples(model, CpuBackend(model, torch.float32))
    return disagreement(expected, on_samples(model, Int8Backend(graph)))


def best_backend(model: Model, callers: int | None = None) -> Backend:
    """For work in this process that needs whole maps: a GPU, if PyTorch has one."""
    if torch.cuda.is_available():
        return checked_gpu(model, whole_maps=True).backend
    return cpu_backend(model, callers)


def samples_for(pipeline: Pipeline) -> list[Prepared]:
    samples = diseased_retina(), np.ascontiguousarray(healthy_retina()[:, ::-1])
    return [pipeline.prepare(photograph_from_array(pixels)) for pixels in samples]


def on_samples(model: Model, backend: Backend) -> list[Outcome]:
    """Two different retinas in one batch, which a mix-up would swap."""
    pipeline = Pipeline(model, backend)
    prepared = samples_for(pipeline)
    responses = pipeline.predict([picture_of(each.frame) for each in prepared if each.frame])
    return list(map(pipeline.describe, prepared, responses))


def disagreement(expected: Sequence[Outcome], found: Sequence[Outcome]) -> str | None:
    """Each test is written so that a value that is not a number fails it."""
    for (_, ours, our_findings), (_, theirs, their_findings) in zip(expected, found, strict=True):
        assert ours is not None and theirs is not None
        for a, b in zip(sigmoid(ours.logits), sigmoid(theirs.logits), strict=True):
            a, b = (np.maximum(each - COUNTED_FROM, 0) for each in (a, b))
            if not np.abs(a - b).sum() <= MOST_MAP_SHARE * (a.sum() + b.sum() + BLANK_MAP_CELLS):
                return "its maps differ"
        for name, logit in ours.outputs.items():
            if not abs(sigmoid(logit) - sigmoid(theirs.outputs[name])) <= MOST_PROBABILITY:
                return f"its {name} differs"
        if (ours.landmarks is None) != (theirs.landmarks is None):
            return "its landmarks differ"
        if ours.landmarks is not None and theirs.landmarks is not None:
            apart = np.abs(sigmoid(ours.landmarks) - sigmoid(theirs.landmarks)).max()
            if not apart <= MOST_LANDMARK_PROBABILITY:
                return "its landmarks differ"
        first, second = (f.summary["referral_score"] or 0 for f in (our_findings, their_findings))
        if not abs(first - second) <= MOST_REFERRAL:
            return "its referral score differs"
    return None
