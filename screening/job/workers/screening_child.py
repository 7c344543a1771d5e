"""The child process that takes files through all three steps."""

import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa

from screening.cores import may_have_gpu
from screening.errors import WorkerError
from screening.inference.backends.choice import cpu_backend
from screening.inference.backends.interface import Backend
from screening.inference.pipeline import Pipeline
from screening.inference.process import dedicate_process
from screening.job.workers.room import room_for
from screening.job.workers.rows import Hardware, Verdict
from screening.models.model import Model


def start(model: Model, threads: int, may_use_gpu: bool) -> Callable[..., list[Verdict]]:
    _do_without_pandas()
    backend, remark = _backend(model, threads, may_use_gpu)
    with_torch = backend.precision != "int8"
    dedicate_process(threads, with_torch)
    pipeline = Pipeline(model, backend, room_for)
    hardware = Hardware(backend.device, backend.precision, remark)
    pool = ThreadPoolExecutor(threads, initializer=_use_one_thread if with_torch else None)

    def screen(data: bytes) -> Verdict:
        findings = pipeline.screen(data)
        return Verdict(findings.summary, findings.lesions, hardware)

    def screen_all(files: Sequence[bytes]) -> list[Verdict]:
        # With enough files each thread takes its own, since decoding cannot be shared.
        return list((pool.map if 1 < threads <= len(files) else map)(screen, files))

    return screen_all


def _backend(model: Model, threads: int, may_use_gpu: bool) -> tuple[Backend, str | None]:
    """Nobody has counted on a GPU here, so one that fails is passed over."""
    remark = None
    if may_use_gpu and may_have_gpu():
        import torch

        from screening.inference.parity import checked_gpu

        try:
            if torch.cuda.is_available():
                return checked_gpu(model)
        except WorkerError as error:
            remark = str(error)
    return cpu_backend(model, threads), remark


def _use_one_thread() -> None:
    import torch

    torch.init_num_threads()  # Or its first use in this thread would undo the next line.
    torch.set_num_threads(1)


def _do_without_pandas() -> None:
    """Arrow looks for pandas once. Finding it would add a sixth to the time of a small run."""
    search_path, sys.path = sys.path, []
    try:
        pa.array([0])
    finally:
        sys.path = search_path
