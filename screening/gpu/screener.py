"""Screens batches of files on a GPU. Threads do what is left for the cores."""

import gc
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import repeat

import torch

from screening.errors import WorkerError
from screening.findings.findings import Findings
from screening.findings.stages import Prepared, describe, prepare
from screening.gpu.decoding import decode_on_device, is_out_of_memory, suits_device
from screening.network.model import Model
from screening.network.prediction import Prediction
from screening.network.predictor import Predictor

PATIENCE_SECONDS = (0.1, 0.5, 2, 5, 10, 20)
"""Pauses when not even one image fits. Another program may be holding the memory."""
RECOVERY_BATCHES = 50
"""After this many batches that fitted, twice the size is tried again."""


class GpuScreener:
    def __init__(
        self, model: Model, device: str, dtype: torch.dtype, nvjpeg: bool, threads: int
    ) -> None:
        """`device` may be the CPU, which runs the same code with libjpeg in nvJPEG's place."""
        self.model, self.nvjpeg = model, nvjpeg
        self.predictor = Predictor(model, device, dtype)
        self._pool = ThreadPoolExecutor(threads)
        self._most: int | None = None
        self._fitted = 0

    def screen_all(self, files: Sequence[bytes]) -> list[Findings]:
        prepared, predictions = zip(*self.predict(files), strict=True)
        return list(self._pool.map(describe, prepared, predictions, repeat(self.model)))

    def predict(self, files: Sequence[bytes]) -> list[tuple[Prepared, Prediction | None]]:
        """A batch that does not fit is halved."""
        suits = list(self._pool.map(suits_device, files)) if self.nvjpeg else [False] * len(files)
        results: list[tuple[Prepared, Prediction | None]] = []
        pauses = iter(PATIENCE_SECONDS)
        while len(results) < len(files):
            batch = slice(len(results), len(results) + (self._most or len(files)))
            try:
                results += self._predict(files[batch], suits[batch])
                self._fitted += 1
                if self._most and self._fitted % RECOVERY_BATCHES == 0:
                    self._most = min(2 * self._most, len(files))
                continue
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
            # Only here, outside the handler, has the error let go of the batch's tensors.
            gc.collect()
            torch.cuda.empty_cache()
            self._most, self._fitted = max(len(files[batch]) // 2, 1), 0
            if len(files[batch]) == 1:
                if (pause := next(pauses, None)) is None:
                    raise WorkerError("The GPU has no memory free. Free some, or pass --gpus 0.")
                time.sleep(pause)
        return results

    def _predict(
        self, files: Sequence[bytes], suits: Sequence[bool]
    ) -> list[tuple[Prepared, Prediction | None]]:
        chosen = [data for data, suited in zip(files, suits, strict=True) if suited]
        preprocessing = self.model.settings.preprocessing
        decoded = iter(decode_on_device(chosen, preprocessing, self.predictor.device))
        framing = [
            self._pool.submit(prepare, data, self.model, next(decoded) if suited else None)
            for data, suited in zip(files, suits, strict=True)
        ]
        wait(framing)
        prepared = [each.result() for each in framing]
        found = iter(self.predictor.predict([each.frame for each in prepared if each.frame]))
        return [(each, next(found) if each.frame else None) for each in prepared]
