"""Runs a model over labelled images, on all cores."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import cv2

from screening.cores import usable_cores
from screening.datasets.labels import LabelledImage
from screening.findings.findings import Findings
from screening.findings.stages import Prepared
from screening.inference.parity import best_backend
from screening.inference.pipeline import Pipeline
from screening.models.model import Model
from screening.models.prediction import Prediction

Result = TypeVar("Result")


@dataclass(frozen=True)
class Examined:
    """One image after every stage. The prediction is there even if the image was not judged."""

    image: LabelledImage
    prepared: Prepared
    prediction: Prediction | None
    findings: Findings


def examine(
    images: Sequence[LabelledImage], model: Model, keep: Callable[[Examined], Result]
) -> Iterator[Result]:
    """What `keep` makes of each image, in order. Maps are too large to hold for all images."""
    callers = max(1, usable_cores() // cv2.getNumThreads())
    pipeline = Pipeline(model, best_backend(model, callers if callers > 1 else None))

    def one(image: LabelledImage) -> Result:
        return keep(Examined(image, *pipeline.run(image.path.read_bytes())))

    pool = ThreadPoolExecutor(callers)
    try:
        yield from pool.map(one, images)
    finally:
        pool.shutdown(cancel_futures=True)
