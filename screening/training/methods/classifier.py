"""Teaches the whole-image network: grades, other findings, and whether a picture can be judged."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from screening.datasets.labels import LabelledImage
from screening.evaluation.grading_scores import auroc
from screening.models.classifier import CHECKED_OUTPUTS, Classified, Classifier
from screening.models.convnext import ConvNeXt
from screening.models.encoders import ENCODERS
from screening.models.model import Model
from screening.models.settings import ModelSettings, NetworkSettings
from screening.training.examples.retinas import Retinas
from screening.training.examples.teacher import Teacher
from screening.training.loop import TrainingTask
from screening.training.methods.classifier_labels import WEIGHTS, camera_offsets, chances_of
from screening.training.methods.classifier_samples import UNKNOWN, augmented, plain
from screening.training.methods.distillation import Distillation
from screening.training.pretrained import load_pretrained
from screening.training.recipe import ClassifierRecipe

HIGH_RISK_CELLS = 6
"""A grade-4 image must have this many high cells on its map, and no other image may."""
HINT_WEIGHT = 6.0
DOUBT_WEIGHT = 4.0
MOST_VALIDATION = 400
"""Images of each camera."""
VALIDATION_BATCH = 16
DEPTH_SHARES = (0.15, 0.3, 0.55, 1.0)
"""Of `encoder_share`, from the first weights, which need the least change, to the last."""


class Answer(NamedTuple):
    classified: Classified
    hints: Tensor
    imitation: Tensor | None
    """Of the teachers' features."""


class Student(nn.Module):
    """In training it also says where lesions are, which a grade alone teaches slowly."""

    def __init__(self, outputs: int, checks: int, encoder: str, imitated: int) -> None:
        super().__init__()
        fine, coarse = ENCODERS[encoder].widths
        self.classifier = Classifier(1, outputs, checks, encoder)
        self.hint = nn.Sequential(nn.GroupNorm(1, fine), nn.Conv2d(fine, checks + 1, 1))
        self.imitate = nn.Conv2d(coarse, imitated, 1) if imitated else None

    def forward(self, pixels: Tensor, colors: Tensor, lesions: Tensor) -> Answer:
        features = self.classifier.encoder(pixels.float(), colors.float())
        return Answer(
            self.classifier.classify(features, lesions),
            self.hint(features[0]) - 3,  # Lesions are rare, so the hints start from a low logit.
            self.imitate(features[1]) if self.imitate else None,
        )


class ClassifierTask(TrainingTask):
    inputs = 3

    def __init__(
        self,
        recipe: ClassifierRecipe,
        images: Sequence[LabelledImage],
        teacher: Teacher | None,
        models: Mapping[str, Model],
        device: str,
    ) -> None:
        self.recipe, checks = recipe, teacher.classes if teacher else ()
        self.outputs = tuple(name for name in WEIGHTS if checks or name not in CHECKED_OUTPUTS)
        start, encoder = models.get(recipe.start or ""), recipe.encoder
        network = NetworkSettings(
            architecture="classifier",
            classes=("high_risk",),
            outputs=self.outputs,
            checks=checks,
            options={"encoder": encoder},
        )
        self.settings = ModelSettings(name=recipe.name, networks=(network,), notes=recipe.notes)
        self.distillation = Distillation([models[name] for name in recipe.distill], network, device)
        self.network = Student(len(self.outputs), len(checks), encoder, self.distillation.width)
        _start(self.network.classifier, network, start)
        for layer in self.network.modules():
            # On a CPU these filters' gradients would take a third of each step.
            if device == "cpu" and isinstance(layer, nn.Conv2d) and layer.groups > 1:
                layer.requires_grad_(False)
        self.weights = torch.tensor([WEIGHTS[name] for name in self.outputs], device=device)

        folds = recipe.validation_folds
        known = [image for image in images if image.is_graded]
        wanted = [image for image in known if image.fold not in folds]
        for camera in sorted({image.camera for image in known}):
            own = [image for image in known if image.camera == camera and image.fold in folds]
            wanted += own[:: 1 + len(own) // MOST_VALIDATION]
        self.retinas = Retinas(wanted, recipe.cache, teacher)
        self.remark = self.retinas.remark
        self.training = [image for image in self.retinas.images if image.fold not in folds]
        self.examples = len(self.training)
        self.chances = chances_of(self.training, recipe.grade_4_weight)
        self.offsets = camera_offsets(self.training, self.chances)
        self._read_validation([image for image in self.retinas.images if image.fold in folds])

    def _read_validation(self, images: Sequence[LabelledImage]) -> None:
        by_size = defaultdict(list)
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            read = pool.map(lambda image: plain(self.retinas.read(image)), images)
            for image, inputs in zip(images, read, strict=True):
                by_size[inputs[0].shape].append((image, inputs))
        self.validation = [image for alike in by_size.values() for image, _ in alike]
        self.validation_batches = [
            _stacked([inputs for _, inputs in alike[at : at + VALIDATION_BATCH]])
            for alike in by_size.values()
            for at in range(0, len(alike), VALIDATION_BATCH)
        ]

    def rate_shares(self) -> dict[Tensor, float]:
        if (share := self.recipe.encoder_share) is None:
            return {}
        weights = list(self.network.get_submodule("classifier.encoder.backbone").parameters())
        depths = np.arange(len(weights)) * len(DEPTH_SHARES) // len(weights)
        return {w: share * DEPTH_SHARES[depth] for w, depth in zip(weights, depths, strict=True)}

    def batch(self, picks: NDArray[np.intp], random: Generator) -> tuple[Tensor, ...]:
        samples = []
        for index in random.choice(len(self.training), len(picks), p=self.chances):
            image = self.training[index]
            retina, offsets = self.retinas.read(image), self.offsets[image.camera]
            samples.append(augmented(image, retina, self.recipe, self.outputs, offsets, random))
        return _stacked(samples)

    def complete(self, batch: list[Tensor]) -> list[Tensor]:
        pixels, colors, lesions, *_ = batch
        return [*batch, lesions, *self.distillation.targets(pixels, colors, lesions)]

    def loss(self, output: Answer, targets: list[Tensor]) -> Tensor:
        maps, logits, doubts = (part.float() for part in output.classified)
        labels, offsets, wanted, lesions, *taught = targets
        worst = self.outputs.index("grade_4")
        high_risk = maps.flatten(1).topk(HIGH_RISK_CELLS).values.mean(dim=1) + offsets[:, worst]
        by_labels = (
            (_cross_entropy(logits + offsets, labels) * self.weights).sum(dim=1).mean()
            + 0.5 * _cross_entropy(high_risk, labels[:, worst]).mean()
            + HINT_WEIGHT * _cross_entropy(output.hints.float(), wanted).mean()
            + DOUBT_WEIGHT * _cross_entropy(lesions - doubts, wanted[:, :-1]).sum() / wanted.numel()
        )
        if output.imitation is None:
            return by_labels
        found = Classified(maps, logits, doubts)
        return self.distillation.loss(by_labels, found, output.imitation, taught, self.weights)

    def validate(self, device: torch.device) -> dict[str, float]:
        rows = [
            self.network(*(each.to(device) for each in batch)).classified.outputs
            for batch in self.validation_batches
        ]
        scores = dict(zip(self.outputs, torch.cat(rows).float().cpu().numpy().T, strict=True))
        referral = scores["grade_2"] + scores.get("checked_2", 0)
        sick = np.array([i.referable if i.plainly_graded else UNKNOWN for i in self.validation])
        serious = np.array([image.serious for image in self.validation], np.float64)
        cameras = np.array([image.camera for image in self.validation])
        with np.errstate(invalid="ignore"):
            each = {str(c): auroc(sick, referral, 1.0 * (cameras == c)) for c in np.unique(cameras)}
            other = auroc(serious, scores["other"], np.ones(len(serious)))
        return {"referral AUROC": float(np.nanmean([*each.values()])), **each, "other": other}

    def model(self, weights: dict[str, Tensor]) -> Model:
        return super().model(_under("classifier.", weights))


def _start(network: Classifier, settings: NetworkSettings, start: Model | None) -> None:
    backbone = network.get_submodule("encoder.backbone")
    if start is None:
        load_pretrained(backbone, settings.options["encoder"])
        return
    if start.settings.networks[0] == settings:
        network.load_state_dict(_under("", start.weights()[0]))
    else:
        own = start.settings.networks[0].architecture == "classifier"
        prefix = "encoder.backbone." if own else "convnext."
        backbone.load_state_dict(_under(prefix, start.weights()[0]))
    if isinstance(backbone, ConvNeXt):
        # Its first layers know retinas already, and are the slowest to train.
        backbone.stem.requires_grad_(False)
        backbone.stages[0].requires_grad_(False)


def _stacked(samples: Sequence[Sequence[Tensor]]) -> tuple[Tensor, ...]:
    pixels, *rest = map(torch.stack, zip(*samples, strict=True))
    return pixels.permute(0, 3, 1, 2), *rest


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
