"""Teaches the whole-image network: grades, other findings, and whether a picture can be judged."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from screening.datasets.labels import LabelledImage
from screening.evaluation.grading_scores import roc_area
from screening.network.classifier import CHECKED_OUTPUTS, Classifier
from screening.network.convnext import WIDTHS, Block
from screening.network.grader import REDUCTION
from screening.network.model import Model
from screening.network.prediction import DOUBT_STRIDE, NO_LESION
from screening.network.settings import NetworkSettings, Settings
from screening.retina.colors import relative_colors
from screening.retina.normalize import normalize
from screening.training.augment import add_dust, log_uniform, random_view, vary_camera
from screening.training.canvas import PREPROCESSING
from screening.training.classifier_labels import WEIGHTS, camera_offsets, chances_of, labels_of
from screening.training.drawing.diseases import draw_disease
from screening.training.drawing.impostors import draw_impostor
from screening.training.imagenet import start_from_imagenet
from screening.training.loop import Task
from screening.training.recipe import GraderRecipe
from screening.training.retinas import Retina, Retinas
from screening.training.spoil import spoil
from screening.training.teacher import TEACHER_STRIDE, Teacher

CROP = 448
CELL = DOUBT_STRIDE // REDUCTION
"""Pixels of a `Retina` to one cell of the network's maps."""
HIGH_RISK_CELLS = 6
"""A grade-4 image must have this many high cells on its map, and no other image may."""
HINT_WEIGHT = 6.0
DOUBT_WEIGHT = 4.0
MOST_VALIDATION = 150
"""Images of each camera."""
UNKNOWN = np.nan


class Sample(NamedTuple):
    """One picture's inputs and targets, or a batch of them. What is unknown is not a number."""

    pixels: Tensor
    colors: Tensor
    lesions: Tensor
    labels: Tensor
    offsets: Tensor
    hints: Tensor
    """(class + 1, height, width): where lesions are, and last where a finding was drawn."""


class HintedClassifier(nn.Module):
    """In training it also says where lesions are, which a grade alone teaches slowly."""

    def __init__(self, outputs: int, checks: int) -> None:
        super().__init__()
        self.classifier = Classifier(1, outputs, checks)
        self.hint = nn.Sequential(nn.GroupNorm(1, WIDTHS[2]), nn.Conv2d(WIDTHS[2], checks + 1, 1))

    def forward(self, pixels: Tensor, colors: Tensor, lesions: Tensor) -> tuple[Tensor, ...]:
        features = self.classifier.encode(pixels, colors)
        maps, outputs, doubts = self.classifier.classify(features, lesions)
        # Lesions are rare, so the hints start from a low logit.
        return maps, outputs, lesions - doubts, self.hint(features[2]) - 3


class ClassifierTask(Task):
    inputs = 3

    def __init__(
        self,
        recipe: GraderRecipe,
        images: Sequence[LabelledImage],
        teacher: Teacher | None,
        start: Model | None,
    ) -> None:
        self.recipe, checks = recipe, teacher.classes if teacher else ()
        self.outputs = tuple(name for name in WEIGHTS if checks or name not in CHECKED_OUTPUTS)
        network = NetworkSettings(
            architecture="classifier", classes=("high_risk",), outputs=self.outputs, checks=checks
        )
        self.settings = Settings(name=recipe.name, networks=(network,), notes=recipe.notes)
        self.network = HintedClassifier(len(self.outputs), len(checks))
        _start(self.network.classifier, network, start)

        folds = recipe.validation_folds
        known = [image for image in images if image.is_graded]
        wanted = [image for image in known if image.fold not in folds]
        for camera in sorted({image.camera for image in known}):
            own = [image for image in known if image.camera == camera and image.fold in folds]
            wanted += own[:: 1 + len(own) // MOST_VALIDATION]
        self.retinas = Retinas(wanted, recipe.cache, teacher)
        self.remark = self.retinas.remark
        self.training = [image for image in self.retinas.images if image.fold not in folds]
        self.validation = [image for image in self.retinas.images if image.fold in folds]
        self.examples = len(self.training)
        self.chances = chances_of(self.training, recipe.grade_4_weight)
        self.offsets = camera_offsets(self.training, self.chances)

    def batch(self, picks: NDArray[np.intp], random: Generator) -> tuple[Tensor, ...]:
        chosen = random.choice(len(self.training), len(picks), p=self.chances)
        samples = [self._sample(self.training[index], random) for index in chosen]
        pixels, *rest = map(torch.stack, zip(*samples, strict=True))
        return pixels.permute(0, 3, 1, 2), *rest

    def _sample(self, image: LabelledImage, random: Generator) -> Sample:
        impostor = random.random() < self.recipe.impostor_share
        # Some are zoomed until no rim shows, so that a rim is not what makes a fundus.
        tight = random.random() < (0.5 if impostor else 0.04)
        zoom = random.uniform(1.3, 1.5) if tight else 0.94 * log_uniform(random, 1.12)
        retina = _turned(self.retinas.read(image), zoom, random)
        picture, mask, lesions = retina.pixels, retina.mask, _peaks(retina)
        hints = torch.cat([lesions.sigmoid(), torch.zeros(1, *lesions.shape[1:])])
        hints[:-1] *= UNKNOWN if image.grade is None else image.grade > 0
        hints[-1] *= 1 if image.serious is False else UNKNOWN
        places = np.concatenate([retina.disc, retina.fovea])
        drawn = random.random() < self.recipe.drawn_share and np.isfinite(places).all()
        if impostor:
            picture, labels = draw_impostor(CROP, random), {"fundus": 0.0, "quality": 0.0}
            hints[:] = UNKNOWN
        elif drawn:
            picture, cover = draw_disease(picture, places, random)
            picture, sharpness = spoil(picture, mask, random)
            labels = {"fundus": 1.0, "other": 1.0 if sharpness else UNKNOWN}
            hints[:-1] = UNKNOWN
            hints[-1] = functional.avg_pool2d(torch.from_numpy(cover * mask)[None], CELL)
        else:
            picture, sharpness = spoil(picture, mask, random)
            labels = labels_of(image, sharpness)
        pixels, colors = _inputs(picture, mask)
        if random.random() < 0.6:
            pixels = vary_camera(pixels, random, blur=False)
        if random.random() < 0.3:
            add_dust(pixels, random, scale=1 / REDUCTION)
        return Sample(
            torch.from_numpy(cv2.copyTo(pixels, mask)),
            colors * torch.from_numpy(random.uniform(0.7, 1.3, (3, 1, 1))).float(),
            lesions,
            torch.tensor([labels.get(name, UNKNOWN) for name in self.outputs]),
            torch.tensor([float(self.offsets[image.camera].get(n, 0)) for n in self.outputs]),
            hints * torch.from_numpy(mask[CELL // 2 :: CELL, CELL // 2 :: CELL]),
        )

    def loss(self, output: tuple[Tensor, ...], targets: list[Tensor]) -> Tensor:
        maps, logits, checked, hints = (part.float() for part in output)
        labels, offsets, wanted = targets
        weights = logits.new_tensor([WEIGHTS[name] for name in self.outputs])
        worst = self.outputs.index("grade_4")
        high_risk = maps.flatten(1).topk(HIGH_RISK_CELLS).values.mean(dim=1) + offsets[:, worst]
        return (
            (_cross_entropy(logits + offsets, labels) * weights).sum(dim=1).mean()
            + 0.5 * _cross_entropy(high_risk, labels[:, worst]).mean()
            + HINT_WEIGHT * _cross_entropy(hints, wanted).mean()
            + DOUBT_WEIGHT * _cross_entropy(checked, wanted[:, :-1]).sum() / wanted.numel()
        )

    def validate(self, device: torch.device) -> dict[str, float]:
        rows = []
        for retina in map(self.retinas.read, self.validation):
            pixels, colors = _inputs(retina.pixels, retina.mask)
            inputs = torch.from_numpy(pixels).permute(2, 0, 1), colors, _peaks(retina)
            rows.append(self.network(*(each[None].to(device) for each in inputs))[1][0].tolist())
        scores = dict(zip(self.outputs, np.array(rows).T, strict=True))
        referral = scores["grade_2"] + scores.get("checked_2", 0)
        sick = np.array([i.referable if i.plainly_graded else UNKNOWN for i in self.validation])
        serious = np.array([image.serious for image in self.validation], np.float64)
        cameras = np.array([image.camera for image in self.validation])
        with np.errstate(invalid="ignore"):
            each = {
                str(c): roc_area(sick, referral, 1.0 * (cameras == c)) for c in np.unique(cameras)
            }
            other = roc_area(serious, scores["other"], np.ones(len(rows)))
        return {"referral AUROC": float(np.nanmean([*each.values()])), **each, "other": other}

    def model(self, weights: dict[str, Tensor]) -> Model:
        return super().model(_under("classifier.", weights))


def _start(network: Classifier, settings: NetworkSettings, start: Model | None) -> None:
    convnext = network.convnext
    if start is None:
        start_from_imagenet(convnext)
    else:
        whole = start.settings.networks[0] == settings
        part, prefix = (network, "") if whole else (convnext, "convnext.")
        part.load_state_dict(_under(prefix, start.weights()[0]))
        # Its first layers know retinas already, and are the slowest to train.
        convnext.stem.requires_grad_(False)
        convnext.stages[0].requires_grad_(False)
    for block in convnext.modules():
        if isinstance(block, Block):
            # On a CPU these filters' gradients would take a third of each step.
            block.conv_dw.requires_grad_(False)


def _turned(retina: Retina, zoom: float, random: Generator) -> Retina:
    """A `CROP` of it at any angle."""
    center = np.array(retina.mask.shape[::-1]) / 2 + random.uniform(-15, 15, 2)
    view, shape = random_view(center, CROP, zoom, random), (CROP, CROP)
    pixels = cv2.warpAffine(retina.pixels, view, shape, flags=cv2.INTER_CUBIC)
    lesions = retina.lesions
    if lesions.size:
        # Each cell is taken whole, and at twice the density, so that no peak is lowered or lost.
        step = TEACHER_STRIDE // REDUCTION
        shift = view[:, :2] @ np.full(2, (step - 1) / 2) + view[:, 2] - (step / 2 - 1) / 2
        cells = np.column_stack([2 * view[:, :2], shift * 2 / step])
        size, raised = (2 * CROP // step,) * 2, lesions.astype(np.float32) - NO_LESION
        turned = cv2.warpAffine(raised, cells, size, flags=cv2.INTER_NEAREST) + NO_LESION
        lesions = turned.reshape(*size, -1)
    disc, fovea = (view @ np.array([*at[:2], 1]) for at in (retina.disc, retina.fovea))
    mask = np.asarray(cv2.warpAffine(retina.mask, view, shape), np.uint8)
    disc = np.array([*disc, zoom * retina.disc[2]])
    return Retina(np.asarray(pixels, np.uint8), mask, lesions, disc, fovea)


def _peaks(retina: Retina) -> Tensor:
    """(class, height, width): the teacher's highest logit in each of the network's cells."""
    cells = [side // CELL for side in retina.mask.shape]
    if not retina.lesions.size:
        return torch.zeros(0, *cells)
    lesions = torch.from_numpy(retina.lesions).float().permute(2, 0, 1)
    return functional.max_pool2d(lesions, lesions.shape[1] // cells[0])


def _inputs(
    picture: NDArray[np.uint8], mask: NDArray[np.uint8]
) -> tuple[NDArray[np.float32], Tensor]:
    """The normalized (height, width, 3) pixels, and the colors."""
    smaller = replace(PREPROCESSING, background_sigma=PREPROCESSING.background_sigma / REDUCTION)
    pixels, inside = torch.from_numpy(picture), torch.from_numpy(mask)
    with torch.no_grad():
        normalized = normalize(pixels, inside, smaller)[0].permute(1, 2, 0).numpy()
        return normalized, relative_colors(pixels, inside)


def _cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """Zero where the label is unknown."""
    losses = functional.binary_cross_entropy_with_logits(
        logits, labels.nan_to_num(), reduction="none"
    )
    return losses * labels.isfinite()


def _under(prefix: str, weights: Mapping[str, Any]) -> dict[str, Tensor]:
    return {
        key.removeprefix(prefix): torch.as_tensor(value)
        for key, value in weights.items()
        if key.startswith(prefix)
    }
