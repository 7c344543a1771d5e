"""Teaches a network where lesions are, from masks and healthy eyes."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from screening.datasets.labels import LabelledImage
from screening.evaluation.pixels import BINS, average_precision, count_pixels
from screening.network.architectures import build_network
from screening.network.convnext import ConvNeXt
from screening.network.model import Model
from screening.network.prediction import MAP_STRIDE
from screening.network.settings import NetworkSettings, Settings
from screening.training.augment import cut_patch
from screening.training.canvas import Canvas, centroids, frame_mask, make_canvas, read_frame
from screening.training.imagenet import start_from_imagenet
from screening.training.loop import Task
from screening.training.recipe import LesionRecipe

LESION_SHARE = 0.5
"""Of the patches, those centered on a lesion."""
DISC_SHARE = 0.05
"""Those centered on the optic disc, which is as bright as an exudate."""
MINING_STARTS = 0.25
"""Before this share of training, the network's mistakes are not yet the hard ones."""
FOREIGN_EVERY = 4
"""Of another camera's healthy images one in four is used, which is about one for each patient."""
BRIGHT_CLASSES = ("hard_exudate", "cotton_wool")
CROSS_ENTROPY_WEIGHT = 5.0
DICE_SMOOTHING = 50.0

Places = list[tuple[Canvas, NDArray[np.float64]]]
"""Canvases, each with (n, 2) points to center a patch on."""


class LesionTask(Task):
    measure = "pixel average precision"

    def __init__(
        self, recipe: LesionRecipe, images: Sequence[LabelledImage], start: Model | None
    ) -> None:
        self.recipe = recipe
        self.settings = NetworkSettings(
            architecture="lesions", classes=tuple(recipe.classes), options=recipe.options
        )
        self.network = build_network(self.settings, start.weights()[0] if start else None)
        if start is None and isinstance(self.network.convnext, ConvNeXt):
            start_from_imagenet(self.network.convnext)
        self.masked: list[Canvas] = []
        self.healthy: list[Canvas] = []
        self.validation: list[Canvas] = []
        self.discs: Places = []
        self.mistakes: Places = []
        cameras = {image.camera for image in images if image.masks is not None}
        for image in images:
            if image.camera in cameras:
                self._add(image)
        # Healthy eyes from cameras with no masks would teach that such cameras show no lesions,
        # so only their false bright lesions are shown: reflections, which these cameras lack.
        others = [
            image
            for image in images
            if image.camera not in cameras
            and image.grade == 0
            and image.fold in recipe.healthy_folds
        ]
        self.foreign = [make_canvas(read_frame(image)) for image in others[::FOREIGN_EVERY]]
        self.lesions = [_lesion_places(self.masked, index) for index in range(len(recipe.classes))]

    def _add(self, image: LabelledImage) -> None:
        recipe, held_out = self.recipe, image.fold in self.recipe.validation_folds
        if image.masks is not None:
            frame = read_frame(image)
            canvas = make_canvas(frame, [frame_mask(image, name, frame) for name in recipe.classes])
            (self.validation if held_out else self.masked).append(canvas)
            if "optic_disc" in image.masks and not held_out:
                self.discs.append((canvas, centroids(frame_mask(image, "optic_disc", frame) > 127)))
        elif image.grade == 0 and image.fold in recipe.healthy_folds:
            self.healthy.append(make_canvas(read_frame(image)))

    def start_round(self, done: float, device: torch.device) -> None:
        """Find what the network takes for lesions on healthy eyes, to show it those more often."""
        if self.recipe.mined_share and (done >= MINING_STARTS or self.recipe.start):
            classes = self.recipe.classes
            bright = [index for index, name in enumerate(classes) if name in BRIGHT_CLASSES]
            self.mistakes = self._mistakes(self.healthy, list(range(len(classes))), device)
            self.mistakes += self._mistakes(self.foreign, bright, device)

    def _mistakes(self, healthy: list[Canvas], classes: list[int], device: torch.device) -> Places:
        places = []
        for canvas in healthy:
            wrong = (self.network(canvas.tensor(device))[0, classes] > -1).any(dim=0)
            if len(points := centroids(wrong.cpu().numpy())):
                places.append((canvas, points * MAP_STRIDE))
        return places

    def batch(self, size: int, random: np.random.Generator) -> tuple[Tensor, ...]:
        classes = len(self.recipe.classes)
        patches = [
            cut_patch(*self._place(random), self.recipe.patch, classes, random) for _ in range(size)
        ]
        pixels, targets = (torch.from_numpy(np.stack(part)) for part in zip(*patches, strict=True))
        return pixels.permute(0, 3, 1, 2), targets.permute(0, 3, 1, 2).contiguous()

    def _place(self, random: np.random.Generator) -> tuple[Canvas, NDArray[np.float64]]:
        draw = random.random()
        places: Places = []
        if draw < LESION_SHARE:
            # A class that fewer images show gets fewer patches, or they would be learned by heart.
            counts = np.sqrt([len(found) for found in self.lesions])
            places = self.lesions[random.choice(len(counts), p=counts / counts.sum())]
        elif draw < LESION_SHARE + DISC_SHARE:
            places = self.discs
        elif draw < LESION_SHARE + DISC_SHARE + self.recipe.mined_share:
            places = self.mistakes
        if places:
            canvas, points = places[random.integers(len(places))]
            return canvas, points[random.integers(len(points))]
        anywhere = self.masked + self.healthy
        canvas = anywhere[random.integers(len(anywhere))]
        return canvas, random.uniform(0.08, 0.92, 2) * canvas.retina.shape[::-1]

    def loss(self, output: Tensor, targets: list[Tensor]) -> Tensor:
        truth = targets[0] / 255
        logits = functional.interpolate(
            output.float().contiguous(), truth.shape[2:], mode="bilinear"
        )
        found = logits.sigmoid()
        # Spelled out, since PyTorch's own takes a fifth of a whole step on a CPU.
        cross_entropy = (logits * (1 - truth) - (found + 1e-30).log()).mean()
        overlap, *areas = (part.sum((0, 2, 3)) for part in (found * truth, found, truth))
        dice = (2 * overlap + DICE_SMOOTHING) / (areas[0] + areas[1] + DICE_SMOOTHING)
        return CROSS_ENTROPY_WEIGHT * cross_entropy + (1 - dice).mean()

    def validate(self, device: torch.device) -> float:
        counts = np.zeros((len(self.recipe.classes), 2, BINS), np.int64)
        for canvas in self.validation:
            assert canvas.targets is not None
            logits = self.network(canvas.tensor(device)).float()
            maps = functional.interpolate(logits, canvas.retina.shape, mode="bilinear").sigmoid()
            for index, scores in enumerate(maps[0].cpu().numpy()):
                counts[index] += count_pixels(scores, canvas.targets[..., index] > 127)
        return float(np.nanmean([average_precision(each) for each in counts]))

    def model(self, weights: dict[str, Tensor]) -> Model:
        settings = Settings(
            name=self.recipe.name, networks=(self.settings,), notes=self.recipe.notes
        )
        return Model.from_parts(settings, [{k: v.numpy() for k, v in weights.items()}])


def _lesion_places(canvases: Sequence[Canvas], index: int) -> Places:
    found = (
        (canvas, centroids(canvas.targets[..., index] > 127))
        for canvas in canvases
        if canvas.targets is not None
    )
    return [(canvas, points) for canvas, points in found if len(points)]
