"""Teaches a network where the disc and the fovea are, at any scale, and when neither is in view.

Only one camera has labels. So once the network has learned that one, it labels the other cameras'
images itself, and goes on with those on which two views of it agree.
"""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from screening.datasets.labels import LabelledImage, evenly_by_camera
from screening.findings.anatomy import FOVEA_TO_DISC, find_anatomy
from screening.models.architectures import build_network
from screening.models.classifier import REDUCTION
from screening.models.prediction import LANDMARK_STRIDE
from screening.models.settings import ModelSettings, NetworkSettings
from screening.retina.colors import COLOR_STRIDE, relative_colors
from screening.training.augmentation.fields import SIDE, any_field
from screening.training.augmentation.non_retinas import draw_non_retina
from screening.training.examples.lesions import DISC
from screening.training.examples.retinas import Retina, Retinas
from screening.training.examples.teacher import places_of
from screening.training.loop import TrainingTask
from screening.training.recipe import AnatomyRecipe

LABELLING_STARTS = 0.3
"""The share of training from which it labels other cameras' images."""
LABELLED_EACH_ROUND = 600
OWN_LABELS_SHARE = 0.6
LEAST_SURENESS = 0.6
MOST_DISAGREEMENT = 0.25
"""Between the two views, in disc diameters."""
NON_RETINA_SHARE = 0.05
USUAL_DISC = 78.0
"""Pixels of a `Retina`, for a disc of which only the center is marked. IDRiD's masks give it."""
UNSURE_RING = (0.8, 1.25)
"""Radii between which such a disc may end."""
FOVEA_RADIUS = 0.4
"""Of its spot, in disc diameters."""
MAP_SHRINK = LANDMARK_STRIDE // COLOR_STRIDE


def has_landmarks(image: LabelledImage) -> bool:
    return image.disc is not None or DISC in (image.masks or {})


class AnatomyTask(TrainingTask):
    def __init__(self, recipe: AnatomyRecipe, images: Sequence[LabelledImage]) -> None:
        network = NetworkSettings(architecture="anatomy")
        self.settings = ModelSettings(name=recipe.name, networks=(network,), notes=recipe.notes)
        self.network = build_network(network)
        folds = recipe.validation_folds
        others = [i for i in images if not has_landmarks(i) and i.fold not in folds]
        others = evenly_by_camera(others, recipe.most_per_camera)
        self.retinas = Retinas([*filter(has_landmarks, images), *others], recipe.cache)
        self.remark = self.retinas.remark
        marked = list(filter(has_landmarks, self.retinas.images))
        self.training = [image for image in marked if image.fold not in folds]
        self.validation = [image for image in marked if image.fold in folds and image.fovea]
        self.unmarked = [image for image in self.retinas.images if not has_landmarks(image)]
        self.own_labels: list[tuple[LabelledImage, NDArray[np.float64]]] = []
        self.examples = len(self.training)

    def start_round(self, done: float, device: torch.device) -> None:
        if done < LABELLING_STARTS:
            return
        order = np.random.default_rng(round(done * 1000)).permutation(len(self.unmarked))
        self.own_labels = []
        for image in (self.unmarked[index] for index in order[:LABELLED_EACH_ROUND]):
            retina = self.retinas.read(image)
            (one, sure), (other, _) = (self._find(retina, device, axes) for axes in ((), (2, 3)))
            # Where the disc is plain, what it finds of the fovea is kept, or else nothing of it.
            agreed = np.abs(one - other) < MOST_DISAGREEMENT * one[2]
            if agreed[:3].all() and sure[0] > LEAST_SURENESS:
                places = (one + other) / 2
                distance = np.linalg.norm(places[:2] - places[3:]) / places[2]
                if not (agreed[3:].all() and 0.65 < distance / FOVEA_TO_DISC < 1.5):
                    places[3:] = np.nan
                self.own_labels.append((image, places))

    def _find(
        self, retina: Retina, device: torch.device, axes: tuple[int, ...] = ()
    ) -> tuple[NDArray[np.float64], tuple[float, float]]:
        planes = map(torch.from_numpy, (retina.pixels, retina.mask))
        colors = relative_colors(*planes, COLOR_STRIDE // REDUCTION)[None].to(device)  # type: ignore[call-arg, arg-type]
        anatomy = find_anatomy(self.network(colors.flip(axes)).flip(axes)[0].float().cpu().numpy())
        return (places_of(anatomy) - [0.5, 0.5, 0, 0.5, 0.5]) / REDUCTION, anatomy.sureness

    def batch(self, picks: NDArray[np.intp], random: Generator) -> tuple[Tensor, ...]:
        colors, targets = zip(*(self._sample(pick, random) for pick in picks), strict=True)
        return torch.stack(colors), torch.from_numpy(np.stack(targets))

    def _sample(self, pick: int, random: Generator) -> tuple[Tensor, NDArray[np.float32]]:
        measured = True
        if self.own_labels and random.random() < OWN_LABELS_SHARE:
            image, places = self.own_labels[random.integers(len(self.own_labels))]
            retina = replace(self.retinas.read(image), disc=places[:3], fovea=places[3:])
            measured = False
        else:
            retina = self.retinas.read(self.training[pick])
            if np.isnan(retina.disc[2]):
                retina = replace(retina, disc=np.array([*retina.disc[:2], USUAL_DISC]))
                measured = False
        shown = any_field(retina, random)
        pixels, targets = shown.pixels, _targets(shown, measured)
        if random.random() < NON_RETINA_SHARE:
            pixels, targets = draw_non_retina(SIDE, random), np.zeros_like(targets)
        return relative_colors(torch.from_numpy(pixels), torch.from_numpy(shown.mask), 1), targets

    def loss(self, output: Tensor, targets: list[Tensor]) -> Tensor:
        known, truth = targets[0].isfinite(), targets[0].nan_to_num()
        logits = output.float().contiguous()
        losses = functional.binary_cross_entropy_with_logits(logits, truth, reduction="none")
        found = logits.sigmoid() * known
        # Image by image, or a small disc would count for nothing beside a large one.
        overlap, areas = (found * truth).sum((2, 3)), (found + truth).sum((2, 3))
        return 10 * (losses * known).mean() + (1 - (2 * overlap + 5) / (areas + 5)).mean()

    def validate(self, device: torch.device) -> dict[str, float]:
        errors = []
        for retina in map(self.retinas.read, self.validation):
            found, _ = self._find(retina, device)
            offsets = np.array([found[:2] - retina.disc[:2], found[3:] - retina.fovea])
            errors.append(np.linalg.norm(offsets, axis=1) / USUAL_DISC)
        # One that is not found counts as a whole disc away.
        disc, fovea = np.nan_to_num(errors, nan=1).mean(axis=0).tolist()
        return {
            "loss": disc + fovea,
            "error of the disc, in disc diameters": disc,
            "error of the fovea": fovea,
        }


def _targets(retina: Retina, measured: bool) -> NDArray[np.float32]:
    """(2, height, width). Not a number where nobody knows."""
    cells = (np.arange(SIDE // MAP_SHRINK, dtype=np.float32) + 0.5) * MAP_SHRINK - 0.5
    from_disc, from_fovea = (
        np.hypot(cells - at[0], cells[:, None] - at[1]) for at in (retina.disc, retina.fovea)
    )
    radius = retina.disc[2] / 2
    disc = np.clip((radius - from_disc) / MAP_SHRINK + 0.5, 0, 1)
    if not measured:
        disc[(from_disc > UNSURE_RING[0] * radius) & (from_disc < UNSURE_RING[1] * radius)] = np.nan
    fovea = np.clip((2 * FOVEA_RADIUS * radius - from_fovea) / (2 * MAP_SHRINK) + 0.5, 0, 1)
    inside = cv2.resize(retina.mask, disc.shape, interpolation=cv2.INTER_NEAREST)
    return np.asarray(np.where(inside, np.stack([disc, fovea]), 0), np.float32)
