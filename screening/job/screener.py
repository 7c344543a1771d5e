"""What a worker's child process runs: files in, verdicts out, on the best device that it has."""

import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import pyarrow as pa
import torch

from screening.findings.screener import Screener, dedicate_process
from screening.job.rows import Hardware, Verdict
from screening.network.model import Model

if TYPE_CHECKING:
    from screening.gpu.screener import GpuScreener


def build(model: Model, threads: int, gpu: bool) -> Callable[[Sequence[bytes]], list[Verdict]]:
    _do_without_pandas()
    on_gpu: GpuScreener | None = None
    remark = None
    if gpu and torch.cuda.is_available():
        from screening.gpu.self_check import checked_screener

        dedicate_process(1)  # Its threads each take an image.
        on_gpu, remark = checked_screener(model, "cuda", threads)
    if on_gpu is None:
        dedicate_process(threads)
    screener = on_gpu or Screener(model)
    decoder = "nvjpeg" if on_gpu and on_gpu.nvjpeg else "cpu"
    hardware = Hardware(screener.predictor.device, screener.predictor.precision, decoder, remark)

    def screen(files: Sequence[bytes]) -> list[Verdict]:
        return [
            Verdict(each.summary, each.lesions, hardware) for each in screener.screen_all(files)
        ]

    return screen


def _do_without_pandas() -> None:
    """Arrow looks for pandas once. Finding it would add a sixth to the time of a small run."""
    search_path, sys.path = sys.path, []
    try:
        pa.array([0])
    finally:
        sys.path = search_path
