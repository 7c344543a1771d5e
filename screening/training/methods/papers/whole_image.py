"""Teaches the whole-image paper's network to tell retinopathy from none."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from screening.datasets.labels import LabelledImage
from screening.evaluation.grading_scores import auroc
from screening.evaluation.patch_scores import BATCH, as_batch
from screening.models.papers.classical_features import SIZE
from screening.models.papers.whole_image import SIDE, WholeImageNetwork, shrink
from screening.models.settings import ModelSettings, NetworkSettings
from screening.retina.frame import Preprocessing
from screening.retina.normalize import normalize
from screening.training.augmentation.patches import log_uniform, random_view
from screening.training.examples.legible import read_legible
from screening.training.loop import TrainingTask
from screening.training.recipe import WholeImageRecipe

PREPROCESSING = Preprocessing(size=SIZE, rim=3, square=True, levels="range")
"""For the network and its baselines alike."""
OUTPUTS = ("retinopathy",)


def read_picture(image: LabelledImage) -> Tensor:
    """(1, 3, SIZE, SIZE) in 0..1."""
    frame = image.frame(PREPROCESSING)
    pixels, mask = torch.from_numpy(frame.pixels), torch.from_numpy(frame.mask)
    return normalize(pixels[None], mask[None], PREPROCESSING)


def _small_picture(image: LabelledImage) -> NDArray[np.uint8]:
    levels = shrink(read_picture(image))[0].permute(1, 2, 0)
    return (255 * levels).round().to(torch.uint8).numpy()


def retinopathy_measures(
    images: Sequence[LabelledImage], logits: NDArray[np.floating]
) -> dict[str, float]:
    truth = np.array([image.diseased for image in images], np.float64)
    return {
        "AUROC": auroc(truth, logits.astype(np.float64), np.ones(len(truth))),
        "accuracy": float(np.mean((logits >= 0) == truth)),
    }


class WholeImageTask(TrainingTask):
    def __init__(self, recipe: WholeImageRecipe, images: Sequence[LabelledImage]) -> None:
        self.recipe = recipe
        self.network = WholeImageNetwork()
        self.settings = ModelSettings(
            name=recipe.name,
            preprocessing=PREPROCESSING,
            networks=(NetworkSettings(architecture="whole_image", outputs=OUTPUTS),),
            notes=recipe.notes,
        )
        graded = [image for image in images if image.grade is not None]
        legible, self.remark = read_legible(graded, _small_picture)
        self.pictures = {image.path: picture for image, picture in legible}
        self.training = [i for i, _ in legible if i.fold not in recipe.validation_folds]
        self.validation = [i for i, _ in legible if i.fold in recipe.validation_folds]
        self.examples = len(self.training)

    def batch(self, picks: NDArray[np.intp], random: np.random.Generator) -> tuple[Tensor, ...]:
        images = [self.training[pick] for pick in picks]
        pictures = [self.pictures[image.path] for image in images]
        if self.recipe.augment:
            pictures = [augment(picture, random) for picture in pictures]
        return as_batch(pictures), torch.tensor([[float(image.diseased)] for image in images])

    def loss(self, output: tuple[None, Tensor], targets: list[Tensor]) -> Tensor:
        """The cross-entropy of a two-way softmax."""
        return functional.binary_cross_entropy_with_logits(output[1], targets[0])

    def validate(self, device: torch.device) -> dict[str, float]:
        pictures = [self.pictures[image.path] for image in self.validation]
        batches = (as_batch(pictures[at : at + BATCH]) for at in range(0, len(pictures), BATCH))
        logits = torch.cat([self.network(batch.to(device))[1][:, 0].cpu() for batch in batches])
        return retinopathy_measures(self.validation, logits.numpy())


def augment(picture: NDArray[np.uint8], random: np.random.Generator) -> NDArray[np.uint8]:
    """As published: any rotation, a flip, a scale within 1.6, a shear and a shift."""
    middle = np.full(2, (SIDE - 1) / 2)
    view = random_view(middle, SIDE, log_uniform(random, 1.6), random)
    shear = np.tan(np.radians(random.uniform(-15, 15)))
    view[0] += shear * (view[1] - [0, 0, middle[1]])
    view[:, 2] += random.uniform(-10, 10, 2)
    return np.asarray(cv2.warpAffine(picture, view, (SIDE, SIDE)), np.uint8)
