"""Teaches a network where lesions are, from masks, marks or patches, and healthy eyes."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from screening.datasets.labels import LabelledImage
from screening.errors import UsageError
from screening.evaluation.pixels import BINS, average_precision, count_pixels
from screening.models.architectures import build_network
from screening.models.convnext import ConvNeXt
from screening.models.model import Weights
from screening.models.prediction import MAP_STRIDE, NO_LESION
from screening.models.settings import ModelSettings, NetworkSettings
from screening.training.augmentation.patches import cut_patch
from screening.training.examples.lesions import LesionExamples, Places
from screening.training.examples.marks import around_lesions, widen
from screening.training.examples.subject import PREPROCESSING, Subject, centroids, make_subject
from screening.training.loop import TrainingTask
from screening.training.pretrained import load_pretrained
from screening.training.recipe import LesionRecipe

LESION_SHARE = 0.5
"""Of the patches, those centered on a lesion."""
MINING_STARTS = 0.25
"""Before this share of training, the network's mistakes are not yet the hard ones."""
FOREIGN_EVERY = 4
"""Of another camera's healthy images one in four is used, which is about one for each patient."""
BRIGHT_CLASSES = ("hard_exudate", "cotton_wool")
CROSS_ENTROPY_WEIGHT = 5.0
DICE_SMOOTHING = 50.0
SUSPECT_LOGIT = -1.0
SUSPECT_MARGIN = 5


class LesionTask(TrainingTask):
    look_alike_share = 0.05
    """Of the patches, those centered on what is known to be something else."""

    def __init__(
        self, recipe: LesionRecipe, images: Sequence[LabelledImage], start: Weights | None
    ) -> None:
        self.recipe = recipe
        network = NetworkSettings(
            architecture="lesions", classes=tuple(recipe.classes), options=recipe.options
        )
        self.settings = ModelSettings(name=recipe.name, networks=(network,), notes=recipe.notes)
        self.network = build_network(network, start)
        if start is None and isinstance(self.network.convnext, ConvNeXt):
            load_pretrained(self.network.convnext, "convnext_atto")

        held_out = [image for image in images if image.fold in recipe.validation_folds]
        kept = [image for image in images if image.fold not in recipe.validation_folds]
        self.training = LesionExamples.read(kept, recipe.classes, recipe.retina_width)
        self.validation = LesionExamples.read(held_out, recipe.classes, recipe.retina_width)
        self.lesions = [self.training.lesions(index) for index in range(len(recipe.classes))]
        for name, places in zip(recipe.classes, self.lesions, strict=True):
            if not places:
                raise UsageError(f"The class {name!r} is empty: its masks mark no lesion.")
        self.examples = sum(len(points) for places in self.lesions for _, points in places)

        cameras = {image.camera for image in images if image.masks is not None or image.classes}
        healthy = [i for i in images if i.grade == 0 and i.fold in recipe.healthy_folds]
        self.healthy = [_subject(image) for image in healthy if image.camera in cameras]
        # Healthy eyes from cameras with no masks would teach that such cameras show no lesions,
        # so only their false bright lesions are shown: reflections, which these cameras lack.
        others = [image for image in healthy if image.camera not in cameras]
        self.foreign = [_subject(image) for image in others[::FOREIGN_EVERY]]
        self.mistakes: Places = []

    def start_round(self, done: float, device: torch.device) -> None:
        """Find what the network takes for lesions on healthy eyes, to show it those more often."""
        mines = self.recipe.mined_share and (self.healthy or self.foreign)
        if mines and (done >= MINING_STARTS or self.recipe.start):
            classes = self.recipe.classes
            bright = [index for index, name in enumerate(classes) if name in BRIGHT_CLASSES]
            self.mistakes = self._mistakes(self.healthy, list(range(len(classes))), device)
            self.mistakes += self._mistakes(self.foreign, bright, device)
        if done > 0:
            self._spare_the_unmarked(device)

    def _mistakes(self, healthy: list[Subject], classes: list[int], device: torch.device) -> Places:
        places = []
        for subject in healthy:
            wrong = (self.network(subject.tensor(device))[0, classes] > SUSPECT_LOGIT).any(dim=0)
            if len(points := centroids(wrong.cpu().numpy())):
                places.append((subject, points * MAP_STRIDE))
        return places

    def _spare_the_unmarked(self, device: torch.device) -> None:
        """People mark only some lesions. The unmarked ones must not be taught as normal."""
        for subject in self.training.labelled:
            if subject.unsure is None or subject.targets is None:
                continue
            found = (self._logits(subject, device) > SUSPECT_LOGIT).any(dim=0).cpu().numpy()
            _, labels = cv2.connectedComponents(widen(found.view(np.uint8), SUSPECT_MARGIN))
            known = [0]
            for each, points in self.training.look_alikes:
                if each is subject:
                    x, y = points.round().astype(int).clip(0, np.array(labels.shape[::-1]) - 1).T
                    known += list(labels[y, x])
            subject.unsure = around_lesions(subject.targets)
            subject.unsure[~np.isin(labels, known) & ~subject.targets.any(axis=2)] = 255

    def _logits(self, subject: Subject, device: torch.device) -> Tensor:
        """(class, height, width), at the subject's own size."""
        logits = self.network(subject.tensor(device)).float().contiguous()
        return functional.interpolate(logits, subject.retina.shape, mode="bilinear")[0]

    def batch(self, picks: NDArray[np.intp], random: np.random.Generator) -> tuple[Tensor, ...]:
        size, classes = self.recipe.patch, len(self.recipe.classes)
        patches = [cut_patch(*self._place(random), size, classes, random) for _ in picks]
        pixels, targets, unsure = (
            torch.from_numpy(np.stack(part)).permute(0, 3, 1, 2)
            for part in zip(*patches, strict=True)
        )
        return pixels, targets.contiguous(), unsure

    def _place(self, random: np.random.Generator) -> tuple[Subject, NDArray[np.float64]]:
        draw = random.random()
        places: Places = []
        if draw < LESION_SHARE:
            # A class that fewer images show gets fewer patches, or they would be learned by heart.
            counts = np.sqrt([len(found) for found in self.lesions])
            places = self.lesions[random.choice(len(counts), p=counts / counts.sum())]
        elif draw < LESION_SHARE + self.look_alike_share:
            places = self.training.look_alikes
        elif draw < LESION_SHARE + self.look_alike_share + self.recipe.mined_share:
            places = self.mistakes
        if places:
            subject, points = places[random.integers(len(places))]
            return subject, points[random.integers(len(points))]
        anywhere = self.training.labelled + self.healthy
        subject = anywhere[random.integers(len(anywhere))]
        return subject, random.uniform(0.08, 0.92, 2) * subject.retina.shape[::-1]

    def loss(self, output: Tensor, targets: list[Tensor]) -> Tensor:
        truth, unsure = targets[0] / 255, targets[1] > 127
        logits = functional.interpolate(
            output.float().contiguous(), truth.shape[2:], mode="bilinear"
        )
        if unsure.is_cuda or unsure.any():  # Asking would stall a GPU.
            # There it counts as right, and no gradient flows.
            logits, truth = logits.masked_fill(unsure, NO_LESION), truth.masked_fill(unsure, 0)
        found = logits.sigmoid()
        # Spelled out, since PyTorch's own takes a fifth of a whole step on a CPU.
        cross_entropy = (logits * (1 - truth) - (found + 1e-30).log()).mean()
        overlap, *areas = (part.sum((0, 2, 3)) for part in (found * truth, found, truth))
        dice = (2 * overlap + DICE_SMOOTHING) / (areas[0] + areas[1] + DICE_SMOOTHING)
        return CROSS_ENTROPY_WEIGHT * cross_entropy + (1 - dice).mean()

    def validate(self, device: torch.device) -> dict[str, float]:
        if not self.validation.labelled:
            return {}
        counts = self._count_pixels(self.validation.labelled, device)
        mean = np.nanmean([average_precision(each) for each in counts])
        return {"pixel average precision": float(mean)}

    def _count_pixels(self, subjects: list[Subject], device: torch.device) -> NDArray[np.int64]:
        """Each class's `Counts`, over the pixels whose target is known."""
        counts = np.zeros((len(self.recipe.classes), 2, BINS), np.int64)
        for subject in subjects:
            assert subject.targets is not None
            sure = np.s_[:] if subject.unsure is None else subject.unsure == 0
            for index, scores in enumerate(self._logits(subject, device).sigmoid().cpu().numpy()):
                counts[index] += count_pixels(scores[sure], subject.targets[..., index][sure] > 127)
        return counts


def _subject(image: LabelledImage) -> Subject:
    return make_subject(image.frame(PREPROCESSING))
