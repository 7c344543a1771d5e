"""What a worker's child process runs: files in, verdicts out, on the best device that it has."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import pyarrow as pa
import torch

from screening.findings.findings import Findings
from screening.findings.screener import Screener, dedicate_process
from screening.job.room import is_large, room_for_a_large_file
from screening.job.rows import Hardware, Verdict
from screening.network.model import Model

if TYPE_CHECKING:
    from screening.gpu.screener import GpuScreener

TENSOR_SHARE = 0.75
"""Of a worker's part of the GPU's memory. The rest is for CUDA's context and for nvJPEG."""


class FileScreener:
    def __init__(self, model: Model, threads: int, gpu_share: float) -> None:
        _do_without_pandas()
        on_gpu: GpuScreener | None = None
        remark = None
        if gpu_share and torch.cuda.is_available():
            from screening.gpu.self_check import checked_screener

            dedicate_process(1)  # Its threads each take an image.
            # Or one worker's cache of memory would starve another.
            torch.cuda.set_per_process_memory_fraction(gpu_share * TENSOR_SHARE)
            on_gpu, remark = checked_screener(model, "cuda", threads)
        if on_gpu is None:
            dedicate_process(threads)
        self.on_gpu = on_gpu is not None
        self._screener = on_gpu or Screener(model)
        predictor, decoder = (
            self._screener.predictor,
            "nvjpeg" if on_gpu and on_gpu.nvjpeg else "cpu",
        )
        self._hardware = Hardware(predictor.device, predictor.precision, decoder, remark)

    def __call__(self, files: Sequence[bytes]) -> list[Verdict]:
        large = [is_large(data) for data in files]
        usual = [data for data, apart in zip(files, large, strict=True) if not apart]
        found = iter(self._screener.screen_all(usual) if usual else ())
        each = (
            self._alone(data) if apart else next(found)
            for data, apart in zip(files, large, strict=True)
        )
        return [Verdict(findings.summary, findings.lesions, self._hardware) for findings in each]

    def _alone(self, data: bytes) -> Findings:
        with room_for_a_large_file():
            return self._screener.screen_all([data])[0]


def _do_without_pandas() -> None:
    """Arrow looks for pandas once. Finding it would add a sixth to the time of a small run."""
    search_path, sys.path = sys.path, []
    try:
        pa.array([0])
    finally:
        sys.path = search_path
