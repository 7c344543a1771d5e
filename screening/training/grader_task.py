"""Teaches the grader: grades, edema, high-risk places, and whether a picture can be judged."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn
from torch.nn import functional

from screening.datasets.labels import LabelledImage
from screening.network.convnext import WIDTHS
from screening.network.grader import REDUCTION, Grader
from screening.network.model import Model
from screening.network.settings import NetworkSettings, Settings
from screening.retina.normalize import normalize
from screening.training.augment import add_dust, log_uniform, random_view, vary_camera
from screening.training.canvas import PREPROCESSING
from screening.training.imagenet import start_from_imagenet
from screening.training.impostors import draw_impostor
from screening.training.legible import read_legible
from screening.training.loop import Task
from screening.training.recipe import GraderRecipe
from screening.training.spoil import spoil
from screening.training.teacher import Teacher

OUTPUT_WEIGHTS = {
    "grade_1": 1.0,
    "grade_2": 1.5,
    "grade_3": 0.7,
    "grade_4": 0.5,
    "edema": 1.0,
    "quality": 0.5,
    "sharp": 0.7,
    "fundus": 0.7,
}
"""Each output and its weight in the loss. `grade_2` stands for grade 2 or worse."""

CROP = 448
HINT_STRIDE = 4
HIGH_RISK_CELLS = 6
"""A grade-4 image must have this many high cells on its map, and no other image may."""
HINT_WEIGHT = 6.0
UNKNOWN = np.nan


@dataclass(frozen=True)
class Example:
    image: LabelledImage
    pixels: NDArray[np.uint8]
    """(height, width, 3), at the grader's size."""
    retina: NDArray[np.uint8]
    hints: NDArray[np.uint8]
    """The teacher's lesion maps, with one cell for `HINT_STRIDE` pixels each way."""


class HintedGrader(nn.Module):
    """In training the grader also says where lesions are, which a grade alone teaches slowly."""

    def __init__(self, hints: int) -> None:
        super().__init__()
        self.grader = Grader(1, len(OUTPUT_WEIGHTS))
        self.hint = nn.Sequential(nn.GroupNorm(1, WIDTHS[2]), nn.Conv2d(WIDTHS[2], hints, 1))

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features = self.grader.convnext(pixels)
        # Lesions are rare, so the hints start from a low logit.
        return *self.grader.read(features), self.hint(features[2]) - 3


class GraderTask(Task):
    def __init__(
        self,
        recipe: GraderRecipe,
        images: Sequence[LabelledImage],
        teacher: Teacher | None,
        start: Model | None,
    ) -> None:
        self.recipe, self.teacher = recipe, teacher
        judge = NetworkSettings(
            architecture="grader", classes=("high_risk",), outputs=tuple(OUTPUT_WEIGHTS)
        )
        self.settings = Settings(name=recipe.name, networks=(judge,), notes=recipe.notes)
        self.hints = len(teacher.classes) if teacher else 1
        self.network = network = HintedGrader(self.hints)
        convnext = network.grader.convnext
        if start is None:
            start_from_imagenet(convnext)
        else:
            is_grader = start.settings.networks[0].architecture == "grader"
            part, prefix = (network.grader, "") if is_grader else (convnext, "convnext.")
            part.load_state_dict(_under(prefix, start.weights()[0]))
            # Its first layers know retinas already, and are the slowest to train.
            convnext.stem.requires_grad_(False)
            convnext.stages[0].requires_grad_(False)
        graded = [image for image in images if image.grade is not None]
        folds = recipe.validation_folds
        legible, self.remark = read_legible(
            graded, lambda image: self._example(image, None if image.fold in folds else teacher)
        )
        self.training = [example for image, example in legible if image.fold not in folds]
        self.validation = [example for image, example in legible if image.fold in folds]
        self.examples = len(self.training)
        # A camera with few images is drawn more often, though less than its equal share.
        cameras = Counter(example.image.camera for example in self.training)
        chances = np.array([cameras[example.image.camera] ** -0.5 for example in self.training])
        chances[[example.image.grade == 4 for example in self.training]] *= recipe.grade_4_weight
        self.chances = chances / chances.sum()

    def _example(self, image: LabelledImage, teacher: Teacher | None) -> Example:
        frame = image.frame(PREPROCESSING)
        retina = np.ascontiguousarray(frame.mask[::REDUCTION, ::REDUCTION])
        pixels = cv2.resize(frame.pixels, retina.shape[::-1], interpolation=cv2.INTER_AREA)
        hints = np.zeros((*retina[::HINT_STRIDE, ::HINT_STRIDE].shape, self.hints), np.uint8)
        if teacher is not None and image.grade:
            hints[:] = teacher.hints(frame, REDUCTION * HINT_STRIDE)
        return Example(image, np.asarray(pixels, np.uint8), retina, hints)

    def batch(self, picks: NDArray[np.intp], random: np.random.Generator) -> tuple[Tensor, ...]:
        pixels, labels, hints = zip(*(self._sample(random) for _ in picks), strict=True)
        return (
            torch.from_numpy(np.stack(pixels)).permute(0, 3, 1, 2),
            torch.tensor([[row.get(name, UNKNOWN) for name in OUTPUT_WEIGHTS] for row in labels]),
            torch.from_numpy(np.stack(hints)).permute(0, 3, 1, 2),
        )

    def _sample(
        self, random: np.random.Generator
    ) -> tuple[NDArray[np.float32], dict[str, float], NDArray[np.uint8]]:
        example = self.training[random.choice(len(self.training), p=self.chances)]
        impostor = random.random() < self.recipe.impostor_share
        # Some are zoomed until no rim shows, so that a rim is not what makes a fundus.
        tight = random.random() < (0.5 if impostor else 0.06)
        zoom = random.uniform(1.3, 1.5) if tight else 0.97 * log_uniform(random, 1.12)
        center = np.array(example.retina.shape[::-1]) / 2 + random.uniform(-20, 20, 2)
        view = random_view(center, CROP, zoom, random)
        retina = np.asarray(cv2.warpAffine(example.retina, view, (CROP, CROP)), np.uint8)
        cells = (CROP // HINT_STRIDE,) * 2
        hints = cv2.warpAffine(example.hints, view / np.array([1, 1, HINT_STRIDE]), cells)
        hints = hints.reshape(*cells, -1)
        if impostor:
            picture, labels = draw_impostor(CROP, random), {"fundus": 0.0, "quality": 0.0}
            hints[:] = 0
        else:
            warped = cv2.warpAffine(example.pixels, view, (CROP, CROP), flags=cv2.INTER_CUBIC)
            picture, sharpness = spoil(np.asarray(warped, np.uint8), retina, random)
            labels = _labels(example.image, sharpness)
        pixels = _normalized(picture, retina)[0].permute(1, 2, 0).numpy()
        if random.random() < 0.6:
            pixels = vary_camera(pixels, random, blur=False)
        if random.random() < 0.3:
            add_dust(pixels, random, scale=1 / REDUCTION)
        shown = retina[::HINT_STRIDE, ::HINT_STRIDE, None]
        return pixels * retina[..., None], labels, np.asarray(hints * shown, np.uint8)

    def loss(self, output: tuple[Tensor, Tensor, Tensor], targets: list[Tensor]) -> Tensor:
        maps, logits, hints = (part.float() for part in output)
        labels = targets[0]
        weights = logits.new_tensor(list(OUTPUT_WEIGHTS.values()))
        high_risk = maps.flatten(1).topk(HIGH_RISK_CELLS).values.mean(dim=1)
        proliferative = labels[:, list(OUTPUT_WEIGHTS).index("grade_4")]
        wanted = functional.adaptive_max_pool2d(targets[1] / 255, hints.shape[2:])
        hint_weight = HINT_WEIGHT if self.teacher else 0.0
        return (
            (_cross_entropy(logits, labels) * weights).sum(dim=1).mean()
            + _cross_entropy(high_risk, proliferative).mean()
            + hint_weight * _cross_entropy(hints, wanted).mean()
        )

    def validate(self, device: torch.device) -> dict[str, float]:
        referral = list(OUTPUT_WEIGHTS).index("grade_2")
        scores = [
            self.network(_normalized(each.pixels, each.retina).to(device))[1][0, referral].item()
            for each in self.validation
        ]
        truth = [each.image.referable for each in self.validation]
        return {"referral ROC area": float(roc_auc_score(truth, scores))}

    def model(self, weights: dict[str, Tensor]) -> Model:
        return super().model(_under("grader.", weights))


def _labels(image: LabelledImage, sharpness: float) -> dict[str, float]:
    labels = {
        "fundus": 1.0,
        "sharp": sharpness * (0.97 if image.clarity is None else image.clarity),
    }
    if image.clarity == 0:
        del labels["fundus"]  # With no vessel in sight it looks like a blank disc.
    if sharpness > 0:
        labels |= {f"grade_{step}": float((image.grade or 0) >= step) for step in range(1, 5)}
        if image.edema is not None or image.grade == 0:
            labels["edema"] = float(bool(image.edema))
    if image.good_quality is not None or sharpness == 0:
        labels["quality"] = sharpness * bool(image.good_quality)
    return labels


def _normalized(picture: NDArray[np.uint8], retina: NDArray[np.uint8]) -> Tensor:
    smaller = replace(PREPROCESSING, background_sigma=PREPROCESSING.background_sigma / REDUCTION)
    with torch.no_grad():
        return normalize(torch.from_numpy(picture), torch.from_numpy(retina), smaller)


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
