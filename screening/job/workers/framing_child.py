"""The child process that only decodes and frames, for a GPU elsewhere. It needs no PyTorch."""

from collections.abc import Callable
from typing import Any

from screening.inference.pipeline import Pipeline
from screening.inference.process import dedicate_process
from screening.job.workers.frames import framed_row
from screening.job.workers.room import room_for
from screening.models.model import Model


def start(model: Model) -> Callable[..., list[dict[str, Any]]]:
    dedicate_process(1, networks=False)
    pipeline = Pipeline(model, room=room_for)
    return lambda files: [framed_row(pipeline.prepare(data)) for data in files]
