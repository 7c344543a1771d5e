"""Gives a model its 8-bit graph, if that agrees with float32."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import torch

from screening.datasets.labels import LabelledImage, evenly_by_camera
from screening.errors import UsageError
from screening.inference.backends.cpu import inputs_of
from screening.inference.backends.networks import Networks
from screening.inference.parity import int8_problem, samples_for
from screening.inference.pipeline import Pipeline, picture_of
from screening.models.model import Model
from screening.retina.frame import Frame
from screening.training.quantization.graph import export_graph
from screening.training.quantization.rounding import add_rounding, measure_ranges

ARCHITECTURES = {"lesions", "classifier", "anatomy", "grader"}
"""The published methods stay as they were published."""
IMAGES_PER_CAMERA = 12


def with_int8(model: Model, images: Sequence[LabelledImage], say: Callable[[str], None]) -> Model:
    """Networks whose ranges are known keep them, so teaching changes no earlier class."""
    settings = model.settings
    if not ARCHITECTURES.issuperset(each.architecture for each in settings.networks):
        return model
    say("Rounding the networks to 8 bits")
    networks, ranges = Networks(model, "cpu", torch.float32), settings.ranges
    if len(ranges) < len(settings.networks):
        inputs = (inputs_of(picture_of(frame)) for frame in _frames(model, images))
        ranges += tuple(measure_ranges(networks, inputs)[len(ranges) :])
    add_rounding(networks, ranges)
    rounded = Model.from_parts(
        settings.model_copy(update={"ranges": ranges}),
        model.weights(),
        export_graph(networks, settings.preprocessing.size),
    )
    if problem := int8_problem(rounded):
        say(f"In 8 bits {problem}, so the model keeps its floats, and is slower on a CPU.")
        return model
    return rounded


def _frames(model: Model, images: Sequence[LabelledImage]) -> list[Frame]:
    frames = []
    for image in evenly_by_camera([i for i in images if not i.patch_class], IMAGES_PER_CAMERA):
        with suppress(UsageError):
            frames.append(image.frame(model.settings.preprocessing))
    return frames or [each.frame for each in samples_for(Pipeline(model)) if each.frame]
