"""All stages of one image, fused in one process."""

from collections.abc import Sequence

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

    def screen(self, data: bytes | Photograph) -> Findings:
        """Screen a file's bytes. What cannot be read or judged gets a row that says why."""
        prepared = prepare(data, self.model)
        return describe(prepared, self.predict(prepared), self.model)

    def screen_all(self, files: Sequence[bytes]) -> list[Findings]:
        return [self.screen(data) for data in files]

    def predict(self, prepared: Prepared) -> Prediction | None:
        return None if prepared.frame is None else self.predictor.predict([prepared.frame])[0]


def dedicate_process(threads: int) -> None:
    """Tune a process that does nothing but this. Not for a caller's own process."""
    torch.set_num_threads(threads)
    cv2.setNumThreads(threads)
    reuse_freed_memory()
