"""The stages apart, for GPUs: CPU tasks prepare, GPU actors predict, CPU tasks describe."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import cv2

from screening.findings.stages import Prepared, describe, prepare
from screening.job.fetch import Fetcher
from screening.job.quarantine import Quarantine, contained
from screening.job.rows import Hardware, Screened, Verdict, assemble
from screening.job.tasks import Batch
from screening.network.memory import reuse_freed_memory
from screening.network.model import Model
from screening.network.prediction import Prediction
from screening.reasons import Unfit

_preparers: dict[str, tuple[Fetcher, Quarantine[Prepared]]] = {}
"""By model. Ray runs many tasks in one process, and they share its connection and its child."""


@dataclass(frozen=True)
class InFlight:
    batch: Batch
    prepared: list[Prepared]
    predictions: list[Prediction | None] | None = None
    hardware: Hardware | None = None


def prepare_batch(batch: Batch, model: Model) -> InFlight:
    if model.label not in _preparers:
        _preparers[model.label] = Fetcher(), Quarantine(partial(_preparer, model), threads=1)
    fetcher, prepare_file = _preparers[model.label]
    outcomes = (f if isinstance(f, Unfit) else prepare_file(f) for f in fetcher.fetch(batch))
    prepared = [
        Prepared({}, reason=each.reason, detail=each.detail) if isinstance(each, Unfit) else each
        for each in outcomes
    ]
    return InFlight(batch, prepared)


class BatchPredictor:
    def __init__(self, model: Model) -> None:
        import torch

        from screening.findings.screener import dedicate_process
        from screening.network.predictor import Predictor

        # Ray may count a GPU that this build of PyTorch cannot use. The run's record shows that.
        usable = torch.cuda.is_available()
        dedicate_process(1 if usable else os.cpu_count() or 1)
        self._predictor = Predictor(model, "cuda" if usable else "cpu")

    def __call__(self, work: InFlight) -> InFlight:
        frames = [each.frame for each in work.prepared if each.frame is not None]
        found = iter(self._predictor.predict(frames) if frames else [])
        return replace(
            work,
            predictions=[None if each.frame is None else next(found) for each in work.prepared],
            hardware=Hardware(self._predictor.device, self._predictor.precision),
        )


def describe_batch(work: InFlight, model: Model, run_id: str) -> Screened:
    cv2.setNumThreads(1)

    def judge(prepared: Prepared, prediction: Prediction | None) -> Verdict:
        findings = describe(prepared, prediction, model)
        return Verdict(findings.summary, findings.lesions, work.hardware)

    pairs = zip(work.prepared, work.predictions or [], strict=True)
    verdicts = (contained(judge, *pair) for pair in pairs)
    return assemble(work.batch, verdicts, model, run_id)


def _preparer(model: Model) -> Callable[[bytes], Prepared]:
    cv2.setNumThreads(1)
    reuse_freed_memory()
    return partial(prepare, model=model)
