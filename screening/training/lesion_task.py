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
from screening.network.architectures import build_network
from screening.network.convnext import ConvNeXt
from screening.network.model import Weights
from screening.network.prediction import MAP_STRIDE, NO_LESION
from screening.network.settings import NetworkSettings, Settings
from screening.training.augment import cut_patch
from screening.training.canvas import PREPROCESSING, Canvas, centroids, make_canvas
from screening.training.imagenet import start_from_imagenet
from screening.training.lesion_examples import LesionExamples, Places
from screening.training.loop import Task
from screening.training.marks import around_lesions, widen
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


class LesionTask(Task):
    look_alike_share = 0.05
    """Of the patches, those centered on what is known to be something else."""

    def __init__(
        self, recipe: LesionRecipe, images: Sequence[LabelledImage], start: Weights | None
    ) -> None:
        self.recipe = recipe
        network = NetworkSettings(
            architecture="lesions", classes=tuple(recipe.classes), options=recipe.options
        )
        self.settings = Settings(name=recipe.name, networks=(network,), notes=recipe.notes)
        self.network = build_network(network, start)
        if start is None and isinstance(self.network.convnext, ConvNeXt):
            start_from_imagenet(self.network.convnext)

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
        self.healthy = [_canvas(image) for image in healthy if image.camera in cameras]
        # Healthy eyes from cameras with no masks would teach that such cameras show no lesions,
        # so only their false bright lesions are shown: reflections, which these cameras lack.
        others = [image for image in healthy if image.camera not in cameras]
        self.foreign = [_canvas(image) for image in others[::FOREIGN_EVERY]]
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

    def _mistakes(self, healthy: list[Canvas], classes: list[int], device: torch.device) -> Places:
        places = []
        for canvas in healthy:
            wrong = (self.network(canvas.tensor(device))[0, classes] > SUSPECT_LOGIT).any(dim=0)
            if len(points := centroids(wrong.cpu().numpy())):
                places.append((canvas, points * MAP_STRIDE))
        return places

    def _spare_the_unmarked(self, device: torch.device) -> None:
        """People mark only some lesions. The unmarked ones must not be taught as normal."""
        for canvas in self.training.labelled:
            if canvas.unsure is None or canvas.targets is None:
                continue
            found = (self._logits(canvas, device) > SUSPECT_LOGIT).any(dim=0).cpu().numpy()
            _, labels = cv2.connectedComponents(widen(found.view(np.uint8), SUSPECT_MARGIN))
            known = [0]
            for each, points in self.training.look_alikes:
                if each is canvas:
                    x, y = points.round().astype(int).clip(0, np.array(labels.shape[::-1]) - 1).T
                    known += list(labels[y, x])
            canvas.unsure = around_lesions(canvas.targets)
            canvas.unsure[~np.isin(labels, known) & ~canvas.targets.any(axis=2)] = 255

    def _logits(self, canvas: Canvas, device: torch.device) -> Tensor:
        """(class, height, width), at the canvas's own size."""
        logits = self.network(canvas.tensor(device)).float().contiguous()
        return functional.interpolate(logits, canvas.retina.shape, mode="bilinear")[0]

    def batch(self, picks: NDArray[np.intp], random: np.random.Generator) -> tuple[Tensor, ...]:
        size, classes = self.recipe.patch, len(self.recipe.classes)
        patches = [cut_patch(*self._place(random), size, classes, random) for _ in picks]
        pixels, targets, unsure = (
            torch.from_numpy(np.stack(part)).permute(0, 3, 1, 2)
            for part in zip(*patches, strict=True)
        )
        return pixels, targets.contiguous(), unsure

    def _place(self, random: np.random.Generator) -> tuple[Canvas, NDArray[np.float64]]:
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
            canvas, points = places[random.integers(len(places))]
            return canvas, points[random.integers(len(points))]
        anywhere = self.training.labelled + self.healthy
        canvas = anywhere[random.integers(len(anywhere))]
        return canvas, random.uniform(0.08, 0.92, 2) * canvas.retina.shape[::-1]

    def loss(self, output: Tensor, targets: list[Tensor]) -> Tensor:
        truth, unsure = targets[0] / 255, targets[1] > 127
        logits = functional.interpolate(
            output.float().contiguous(), truth.shape[2:], mode="bilinear"
        )
        if unsure.any():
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

    def _count_pixels(self, canvases: list[Canvas], device: torch.device) -> NDArray[np.int64]:
        """Each class's `Counts`, over the pixels whose target is known."""
        counts = np.zeros((len(self.recipe.classes), 2, BINS), np.int64)
        for canvas in canvases:
            assert canvas.targets is not None
            sure = np.s_[:] if canvas.unsure is None else canvas.unsure == 0
            for index, scores in enumerate(self._logits(canvas, device).sigmoid().cpu().numpy()):
                counts[index] += count_pixels(scores[sure], canvas.targets[..., index][sure] > 127)
        return counts


def _canvas(image: LabelledImage) -> Canvas:
    return make_canvas(image.frame(PREPROCESSING))
