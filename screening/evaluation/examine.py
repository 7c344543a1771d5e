"""Runs a model over labelled images, on all cores."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from typing import TypeVar

import torch

from screening.cores import usable_cores
from screening.datasets.labels import LabelledImage
from screening.findings.findings import Findings
from screening.findings.stages import Prepared, describe, prepare
from screening.gpu.self_check import checked_screener
from screening.network.model import Model
from screening.network.prediction import Prediction
from screening.network.predictor import Predictor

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
    on_gpu = checked_screener(model, "cuda", 1)[0] if torch.cuda.is_available() else None
    predictor = on_gpu.predictor if on_gpu else Predictor(model)
    turn = threading.Lock() if on_gpu else nullcontext()

    def one(image: LabelledImage) -> Result:
        prepared = prepare(image.path.read_bytes(), model)
        with turn:
            prediction = predictor.predict([prepared.frame])[0] if prepared.frame else None
        return keep(Examined(image, prepared, prediction, describe(prepared, prediction, model)))

    pool = ThreadPoolExecutor(max(1, usable_cores() // torch.get_num_threads()))
    try:
        yield from pool.map(one, images)
    finally:
        pool.shutdown(cancel_futures=True)
