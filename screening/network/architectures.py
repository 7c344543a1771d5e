"""Builds the network that a model file describes."""

import torch
from torch import nn

from screening.errors import UsageError
from screening.network.anatomy_network import AnatomyNetwork
from screening.network.classifier import Classifier
from screening.network.grader import Grader
from screening.network.lesion_network import LesionNetwork
from screening.network.model import Weights
from screening.network.settings import NetworkSettings
from screening.network.sliding_window import SlidingWindow
from screening.network.whole_image import WholeImageNetwork


def build_network(settings: NetworkSettings, weights: Weights | None = None) -> nn.Module:
    """In float32, on the CPU."""
    try:
        network: nn.Module
        match settings.architecture:
            case "lesions":
                network = LesionNetwork(len(settings.classes), **settings.options)
            case "grader":
                network = Grader(len(settings.classes), len(settings.outputs), **settings.options)
            case "classifier":
                counts = map(len, (settings.classes, settings.outputs, settings.checks))
                network = Classifier(*counts, **settings.options)
            case "anatomy":
                network = AnatomyNetwork(**settings.options)
            case "window":
                network = SlidingWindow(len(settings.classes), **settings.options)
            case "whole_image":
                network = WholeImageNetwork(**settings.options)
            case "trees":
                from screening.network.boosted_trees import BoostedTrees

                network = BoostedTrees(**settings.options)
        if weights is not None:
            network.load_state_dict({key: torch.tensor(value) for key, value in weights.items()})
    except (TypeError, ValueError, IndexError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise UsageError(
            f"The model's {settings.architecture} network is wrong: {cause}"
        ) from error
    return network
