"""All stages of one image, fused in one process."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import cv2
import torch

from screening.findings.findings import Findings
from screening.findings.stages import Prepared, describe, prepare
from screening.network.memory import reuse_freed_memory
from screening.network.model import Model
from screening.network.prediction import Prediction
from screening.network.predictor import Predictor
from screening.reading.photograph import Photograph


class Screener:
    def __init__(self, model: Model, device: str = "cpu") -> None:
        self.model = model
        self.predictor = Predictor(model, device)
        self._threads = torch.get_num_threads()
        self._pool = ThreadPoolExecutor(self._threads, initializer=_use_one_thread)

    def screen(self, data: bytes | Photograph) -> Findings:
        """Screen a file's bytes. What cannot be read or judged gets a row that says why."""
        prepared = prepare(data, self.model)
        return describe(prepared, self.predict(prepared), self.model)

    def screen_all(self, files: Sequence[bytes]) -> list[Findings]:
        """With enough files each thread takes its own, since decoding cannot be shared."""
        if 1 < self._threads <= len(files):
            return list(self._pool.map(self.screen, files))
        return [self.screen(data) for data in files]

    def predict(self, prepared: Prepared) -> Prediction | None:
        return None if prepared.frame is None else self.predictor.predict([prepared.frame])[0]


def _use_one_thread() -> None:
    torch.init_num_threads()  # Or its first use in this thread would undo the next line.
    torch.set_num_threads(1)


def dedicate_process(threads: int) -> None:
    """Tune a process that does nothing but this. Not for a caller's own process."""
    torch.set_num_threads(threads)
    cv2.setNumThreads(threads)
    reuse_freed_memory()
