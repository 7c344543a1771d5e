"""The pictures that the whole-image network is shown, with their targets."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from screening.datasets.labels import LabelledImage
from screening.models.classifier import REDUCTION
from screening.models.prediction import DOUBT_STRIDE, NO_LESION
from screening.retina.colors import COLOR_STRIDE, relative_colors
from screening.retina.normalize import normalize
from screening.training.augmentation.degrade import degrade
from screening.training.augmentation.diseases import draw_disease
from screening.training.augmentation.non_retinas import draw_non_retina
from screening.training.augmentation.patches import add_dust, log_uniform, random_view, vary_camera
from screening.training.examples.retinas import Retina
from screening.training.examples.subject import PREPROCESSING
from screening.training.examples.teacher import TEACHER_STRIDE
from screening.training.methods.classifier_labels import labels_of
from screening.training.recipe import ClassifierRecipe

CROP = 448
CELL = DOUBT_STRIDE // REDUCTION
"""Pixels of a `Retina` to one cell of the network's maps."""
UNKNOWN = np.nan


class Sample(NamedTuple):
    """One picture's inputs and targets, or a batch of them. What is unknown is not a number."""

    pixels: Tensor
    """(height, width, 3). It and the colors travel as float16."""
    colors: Tensor
    lesions: Tensor
    labels: Tensor
    offsets: Tensor
    hints: Tensor
    """(class + 1, height, width): where lesions are, and last where a finding was drawn."""


def augmented(
    image: LabelledImage,
    retina: Retina,
    recipe: ClassifierRecipe,
    outputs: Sequence[str],
    offsets: Mapping[str, float],
    random: Generator,
) -> Sample:
    non_retina = random.random() < recipe.impostor_share
    # Some are zoomed until no rim shows, so that a rim is not what makes a fundus.
    tight = random.random() < (0.5 if non_retina else 0.04)
    zoom = random.uniform(1.3, 1.5) if tight else 0.94 * log_uniform(random, 1.12)
    retina = _turned(retina, zoom, random)
    picture, mask, lesions = retina.pixels, retina.mask, _peaks(retina)
    hints = torch.cat([lesions.sigmoid(), torch.zeros(1, *lesions.shape[1:])])
    hints[:-1] *= UNKNOWN if image.grade is None else image.grade > 0
    hints[-1] *= 1 if image.serious is False else UNKNOWN
    places = np.concatenate([retina.disc, retina.fovea])
    drawn = random.random() < recipe.drawn_share and np.isfinite(places).all()
    if non_retina:
        picture, labels = draw_non_retina(CROP, random), {"fundus": 0.0, "quality": 0.0}
        hints[:] = UNKNOWN
    elif drawn:
        picture, cover = draw_disease(picture, places, random)
        picture, sharpness = degrade(picture, mask, random)
        labels = {"fundus": 1.0, "other": 1.0 if sharpness else UNKNOWN}
        hints[:-1] = UNKNOWN
        hints[-1] = functional.avg_pool2d(torch.from_numpy(cover * mask)[None], CELL)
    else:
        picture, sharpness = degrade(picture, mask, random)
        labels = labels_of(image, sharpness)
    pixels, colors = _inputs(picture, mask)
    if random.random() < 0.6:
        pixels = vary_camera(pixels, random, blur=False)
    if random.random() < 0.3:
        add_dust(pixels, random, scale=1 / REDUCTION)
    return Sample(
        torch.from_numpy(cv2.copyTo(pixels, mask)).half(),
        (colors * torch.from_numpy(random.uniform(0.7, 1.3, (3, 1, 1))).float()).half(),
        lesions,
        torch.tensor([labels.get(name, UNKNOWN) for name in outputs]),
        torch.tensor([float(offsets.get(n, 0)) for n in outputs]),
        hints * torch.from_numpy(mask[CELL // 2 :: CELL, CELL // 2 :: CELL]),
    )


def plain(retina: Retina) -> tuple[Tensor, Tensor, Tensor]:
    """A sample's three inputs, as the network gets them in use."""
    pixels, colors = _inputs(retina.pixels, retina.mask)
    return torch.from_numpy(pixels).half(), colors.half(), _peaks(retina)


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
        normalized = normalize(pixels[None], inside[None], smaller)[0].permute(1, 2, 0).numpy()
        return normalized, relative_colors(pixels, inside, COLOR_STRIDE // REDUCTION)
