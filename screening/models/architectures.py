"""Builds the network that a model file describes."""

import torch
from torch import nn

from screening.errors import UsageError
from screening.models.anatomy_network import AnatomyNetwork
from screening.models.classifier import Classifier
from screening.models.model import Weights
from screening.models.papers.sliding_window import SlidingWindow
from screening.models.papers.whole_image import WholeImageNetwork
from screening.models.plain_classifier import PlainClassifier
from screening.models.settings import NetworkSettings
from screening.models.unet import UNet


def build_network(settings: NetworkSettings, weights: Weights | None = None) -> nn.Module:
    """In float32, on the CPU."""
    try:
        network: nn.Module
        match settings.architecture:
            case "lesions":
                network = UNet(len(settings.classes), **settings.options)
            case "grader":
                network = PlainClassifier(
                    len(settings.classes), len(settings.outputs), **settings.options
                )
            case "classifier":
                counts = len(settings.classes), len(settings.outputs), len(settings.checks)
                network = Classifier(*counts, **settings.options)
            case "anatomy":
                network = AnatomyNetwork(**settings.options)
            case "window":
                network = SlidingWindow(len(settings.classes), **settings.options)
            case "whole_image":
                network = WholeImageNetwork(**settings.options)
            case "trees":
                from screening.models.papers.boosted_trees import BoostedTrees

                network = BoostedTrees(**settings.options)
        if weights is not None:
            network.load_state_dict({key: torch.tensor(value) for key, value in weights.items()})
    except (TypeError, ValueError, LookupError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise UsageError(
            f"The model's {settings.architecture} network is wrong: {cause}"
        ) from error
    return network
