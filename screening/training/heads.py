"""Fits the logistic heads that weigh the lesions against the grader's opinion."""

from dataclasses import dataclass

from screening.datasets.labels import LabelledImage
from screening.retina.exposure import Exposure


@dataclass(frozen=True)
class Case:
    image: LabelledImage
    features: dict[str, float]
    exposure: Exposure
