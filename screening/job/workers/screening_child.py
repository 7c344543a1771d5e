"""The child process that takes files through all three steps."""

import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import torch

from screening.errors import WorkerError
from screening.inference.backends.cpu import CpuBackend
from screening.inference.backends.interface import Backend
from screening.inference.pipeline import Pipeline
from screening.inference.process import dedicate_process
from screening.job.workers.room import room_for
from screening.job.workers.rows import Hardware, Verdict
from screening.models.model import Model


def start(model: Model, threads: int, may_use_gpu: bool) -> Callable[..., list[Verdict]]:
    _do_without_pandas()
    dedicate_process(threads)
    backend, remark = _backend(model, may_use_gpu)
    pipeline = Pipeline(model, backend, room_for)
    hardware = Hardware(backend.device, backend.precision, remark)
    pool = ThreadPoolExecutor(threads, initializer=_use_one_thread)

    def screen(data: bytes) -> Verdict:
        findings = pipeline.screen(data)
        return Verdict(findings.summary, findings.lesions, hardware)

    def screen_all(files: Sequence[bytes]) -> list[Verdict]:
        # With enough files each thread takes its own, since decoding cannot be shared.
        return list((pool.map if 1 < threads <= len(files) else map)(screen, files))

    return screen_all


def _backend(model: Model, may_use_gpu: bool) -> tuple[Backend, str | None]:
    """Nobody has counted on a GPU here, so one that fails is passed over."""
    if not (may_use_gpu and torch.cuda.is_available()):
        return CpuBackend(model), None
    from screening.inference.parity import checked_gpu

    try:
        return checked_gpu(model)
    except WorkerError as error:
        return CpuBackend(model), str(error)


def _use_one_thread() -> None:
    torch.init_num_threads()  # Or its first use in this thread would undo the next line.
    torch.set_num_threads(1)


def _do_without_pandas() -> None:
    """Arrow looks for pandas once. Finding it would add a sixth to the time of a small run."""
    search_path, sys.path = sys.path, []
    try:
        pa.array([0])
    finally:
        sys.path = search_path
