"""Teaches a classifier the class of a patch, as Lam et al. (2018) did."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from skimage.feature import peak_local_max
from torch import Tensor
from torch.nn import functional

from screening.datasets.labels import NORMAL, LabelledImage, Mark
from screening.datasets.patches import Patch, cut_patches, published_counts
from screening.errors import UsageError
from screening.evaluation.patch_scores import as_batch, classify
from screening.inference.pipeline import Pipeline
from screening.models.architectures import build_network
from screening.models.model import Model, Weights
from screening.models.papers.sliding_window import PATCH
from screening.models.settings import ModelSettings, NetworkSettings
from screening.retina.frame import Preprocessing
from screening.training.augmentation.patches import log_uniform
from screening.training.loop import TrainingTask
from screening.training.recipe import PatchRecipe

PREPROCESSING = Preprocessing(size=2048, rim=12, square=True, levels="range")
TRAINING_SHARE = 1050 / 1324
HIGH_RISK = "high_risk"
MARKS_PER_IMAGE = 5
MARK_DISTANCE = 24
"""Cells of the labeller's map between two marks."""


def patch_settings(recipe: PatchRecipe) -> ModelSettings:
    options = {"backbone": recipe.backbone, "window": recipe.window, "stride": recipe.stride}
    network = NetworkSettings(architecture="window", classes=tuple(recipe.classes), options=options)
    return ModelSettings(
        name=recipe.name,
        preprocessing=PREPROCESSING,
        networks=(network,),
        merged={name: each for name, each in recipe.merged.items() if name in recipe.classes},
        notes=recipe.notes,
    )


class PatchTask(TrainingTask):
    def __init__(
        self,
        recipe: PatchRecipe,
        images: Sequence[LabelledImage],
        labeller: Pipeline | None,
        start: Weights | None,
    ) -> None:
        self.recipe, self.settings = recipe, patch_settings(recipe)
        self.classes = [NORMAL, *recipe.classes]
        self.network = build_network(self.settings.networks[0], start).get_submodule("classifier")
        if labeller is not None and HIGH_RISK in recipe.classes:
            images = [_mark_high_risk(i, labeller) if i.grade == 4 else i for i in images]
        folds = recipe.validation_folds
        self.training = self._cut([i for i in images if i.fold not in folds], TRAINING_SHARE)
        self.validation = self._cut([i for i in images if i.fold in folds], 1 - TRAINING_SHARE)
        self.examples = len(self.training)
        if not self.validation:
            raise UsageError("The validation folds give no patch. Change validation_folds.")
        for name in self.classes:
            if not any(patch.lesion_class == name for patch in self.training):
                raise UsageError(f"The training images give no patch of the class {name!r}.")

    def _cut(self, images: Sequence[LabelledImage], share: float) -> list[Patch]:
        counts = published_counts(self.recipe.classes, share * self.recipe.patch_factor)
        return cut_patches(images, counts, self.settings, self.recipe.wide_share)

    def _labels(self, patches: Sequence[Patch]) -> Tensor:
        return torch.tensor([self.classes.index(patch.lesion_class) for patch in patches])

    def batch(self, picks: NDArray[np.intp], random: np.random.Generator) -> tuple[Tensor, ...]:
        patches = [self.training[pick] for pick in picks]
        pictures = [augment(patch.pixels, random) for patch in patches]
        if self.recipe.turn:
            pictures = [np.rot90(p[:: random.choice([-1, 1])], random.choice(4)) for p in pictures]
        return as_batch(pictures), self._labels(patches)

    def loss(self, output: Tensor, targets: list[Tensor]) -> Tensor:
        return functional.cross_entropy(output.float(), targets[0])

    def validate(self, device: torch.device) -> dict[str, float]:
        logits = classify(self.network, self.validation, device)
        labels = self._labels(self.validation)
        return {
            "loss": self.loss(logits, [labels]).item(),
            "patch accuracy": (logits.argmax(dim=1) == labels).float().mean().item(),
        }

    def model(self, weights: dict[str, Tensor]) -> Model:
        return super().model({f"classifier.{key}": value for key, value in weights.items()})


def augment(pixels: NDArray[np.uint8], random: np.random.Generator) -> NDArray[np.uint8]:
    """The paper's changes. It does not say how often each is made, so each has even odds."""
    if random.random() < 0.5:
        middle = np.median(pixels[::4, ::4], axis=(0, 1))
        brightness, contrast = random.uniform(0.5, 1.5, 2)
        change = brightness * np.column_stack([contrast * np.eye(3), (1 - contrast) * middle])
        pixels = np.asarray(cv2.transform(pixels, change), np.uint8)
    zoom = log_uniform(random, 2) if random.random() < 0.5 else 1.0
    offset = random.integers(-PATCH // 2, PATCH // 2, 2, endpoint=True) * (random.random() < 0.5)
    rolls = random.random() < 0.5
    view = cv2.getRotationMatrix2D(((PATCH - 1) / 2,) * 2, 0, zoom)
    view[:, 2] += 0 if rolls else offset
    pixels = np.asarray(cv2.warpAffine(pixels, view, (PATCH, PATCH)), np.uint8)
    return np.roll(pixels, offset, (0, 1)) if rolls else pixels


def _mark_high_risk(image: LabelledImage, labeller: Pipeline) -> LabelledImage:
    """Model-labelled points: the highest peaks of the labeller's map, where it is above 0."""
    findings = labeller.screen(image.open())
    if findings.geometry is None:
        return image
    peaks = peak_local_max(
        findings.logits[HIGH_RISK],
        min_distance=MARK_DISTANCE,
        threshold_abs=0,
        num_peaks=MARKS_PER_IMAGE,
    )
    points = findings.geometry.to_photograph(peaks[:, ::-1])
    return replace(image, marks=image.marks + tuple(Mark(HIGH_RISK, x, y) for x, y in points))
