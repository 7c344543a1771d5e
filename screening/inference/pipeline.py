"""The three steps of an image, wired once: prepare, predict, describe."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from screening.findings.findings import Findings
from screening.findings.stages import Prepared, Room, describe, prepare
from screening.inference.backends.choice import cpu_backend
from screening.inference.backends.interface import Backend, Picture, Response
from screening.models.model import Model
from screening.models.prediction import Prediction
from screening.reading.photograph import Photograph
from screening.retina.frame import Frame


class Outcome(NamedTuple):
    """One image after each step. The prediction is there even if the image was not judged."""

    prepared: Prepared
    prediction: Prediction | None
    findings: Findings


class Pipeline:
    """Threads may share one. Only `predict` needs a back end, so the other steps run anywhere."""

    def __init__(
        self, model: Model, backend: Backend | None = None, room: Room | None = None
    ) -> None:
        """Without a `backend`, the networks run on the CPU."""
        self.model, self._room = model, room
        if backend is not None:
            self.backend = backend

    @cached_property
    def backend(self) -> Backend:
        return cpu_backend(self.model)

    def prepare(self, data: bytes | Photograph) -> Prepared:
        return prepare(data, self.model, self._room)

    def predict(self, pictures: Sequence[Picture | None]) -> list[Response | None]:
        responses = iter(self.backend.run([each for each in pictures if each is not None]))
        return [None if each is None else next(responses) for each in pictures]

    def describe(self, prepared: Prepared, response: Response | None) -> Outcome:
        prediction = response.expand(prepared.frame.mask) if response and prepared.frame else None
        return Outcome(prepared, prediction, describe(prepared, prediction, self.model))

    def run(self, data: bytes | Photograph) -> Outcome:
        prepared = self.prepare(data)
        (response,) = self.predict([picture_of(prepared.frame) if prepared.frame else None])
        return self.describe(prepared, response)

    def screen(self, data: bytes | Photograph) -> Findings:
        """What cannot be read or judged gets a row that says why."""
        return self.run(data).findings

    def look(self, frame: Frame) -> Prediction:
        """For a frame that was cut elsewhere."""
        return self.backend.run([picture_of(frame)])[0].expand(frame.mask)


def picture_of(frame: Frame) -> Picture:
    return Picture(frame.pixels, np.packbits(frame.mask, axis=1))
