"""Scores a sliding-window model's classifier on patches, as Lam et al. (2018) scored theirs."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from screening.datasets.labels import NORMAL, LabelledImage
from screening.datasets.patches import Patch, cut_patches, published_counts
from screening.errors import UsageError
from screening.evaluation.estimate import Estimate, Weights, measure, measure_share, share
from screening.evaluation.grading_scores import auroc
from screening.models.architectures import build_network
from screening.models.model import Model
from screening.models.papers.sliding_window import SlidingWindow
from screening.models.precision import low_precision

BATCH = 32


def as_batch(pictures: Sequence[NDArray[np.uint8]]) -> Tensor:
    """(height, width, 3) RGB pictures as (batch, 3, height, width) in 0..1."""
    return torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2) / 255


def classify(classifier: nn.Module, patches: Sequence[Patch], device: torch.device) -> Tensor:
    """(patch, class) logits."""
    batches = (patches[start : start + BATCH] for start in range(0, len(patches), BATCH))
    inputs = (as_batch([patch.pixels for patch in batch]).to(device) for batch in batches)
    return torch.cat([classifier(each).float().cpu() for each in inputs])


def patch_figures(
    images: Sequence[LabelledImage], model: Model
) -> tuple[int, dict[str, Estimate | None]]:
    """How many patches the images give, in the paper's proportions, and the figures on them."""
    network = build_network(model.settings.networks[0], model.weights()[0]).eval()
    if not isinstance(network, SlidingWindow):
        raise UsageError(f"{model.name} does not classify patches. --model paper does.")
    classes = [NORMAL, *model.classes]
    given = {model.settings.class_of(image.patch_class) for image in images if image.patch_class}
    if unknown := given - set(classes):
        raise UsageError(
            f"{model.name} has no class {min(unknown)!r}. It has: {', '.join(classes)}."
        )
    patches = cut_patches(images, published_counts(model.classes), model.settings)
    if not patches:
        raise UsageError("The data set gives no patch of this model's classes.")
    device = torch.device("cpu")
    with torch.inference_mode(), low_precision(device):
        chances = classify(network.classifier, patches, device).softmax(dim=1).double().numpy()
    labels = np.array([classes.index(patch.lesion_class) for patch in patches])
    right, patients = 1.0 * (chances.argmax(axis=1) == labels), [p.image.patient for p in patches]
    areas = [partial(auroc, 1.0 * (labels == i), chances[:, i]) for i in np.unique(labels)]

    def mean_area(weights: Weights) -> float:
        return float(np.mean([area(weights) for area in areas]))

    # The paper's patches were picked by eye. Counting each class's clearer half twice, and its
    # fainter half not at all, comes nearer to that and keeps the proportions.
    contrasts, counted = np.array([patch.contrast for patch in patches]), np.ones(len(patches))
    for label in np.unique(labels[np.isfinite(contrasts)]):
        own = (labels == label) & np.isfinite(contrasts)
        counted[own] = 2 * (contrasts[own] >= np.median(contrasts[own]))

    return len(patches), {
        "patch accuracy": measure_share(right, patients),
        "patch accuracy, clearer half of the lesions": measure(
            lambda weights: share(right, weights * counted), patients
        ),
        "patch AUROC, mean of the classes": measure(mean_area, patients),
        "share of the largest class": measure_share(
            1.0 * (labels == np.bincount(labels).argmax()), patients
        ),
        **{
            f"{classes[i]}: share classed right": measure_share(
                np.where(labels == i, right, np.nan), patients
            )
            for i in np.unique(labels)
        },
    }
