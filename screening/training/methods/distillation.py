"""Has large whole-image networks teach a small one what they see in each picture.

Five thousand grades are too few for a small network, which learns them by heart. The teachers'
features give it a target for every part of every picture.
"""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor
from torch.nn import functional

from screening.errors import UsageError
from screening.models.architectures import build_network
from screening.models.classifier import Classified, Classifier
from screening.models.encoders import ENCODERS
from screening.models.model import Model
from screening.models.precision import training_dtype
from screening.models.settings import NetworkSettings

LABEL_WEIGHT = 0.4
TEMPERATURE = 2.0
"""Softens the teachers' probabilities, so that how they rank unlikely eyes counts too."""
FEATURE_WEIGHT = 4.0
MAP_WEIGHT = 0.15


class Distillation:
    def __init__(self, models: Sequence[Model], student: NetworkSettings, device: str) -> None:
        self._dtype = training_dtype(torch.device(device))
        self._teachers: list[Classifier] = []
        self.width = 0
        """Of all the teachers' features together."""
        for model in models:
            settings = model.settings.networks[0]
            if settings.model_copy(update={"options": student.options}) != student:
                raise UsageError(
                    f"{model.name} cannot be distilled here. It must come from a recipe with the "
                    "same method and teacher."
                )
            network = build_network(settings, model.weights()[0]).eval()
            network.to(device, self._dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
            self._teachers.append(cast(Classifier, network))
            self.width += ENCODERS[settings.options["encoder"]].widths[1]

    @torch.no_grad()
    def targets(self, pixels: Tensor, colors: Tensor, lesions: Tensor) -> list[Tensor]:
        """The teachers' features side by side, then the means of what they make of them."""
        if not self._teachers:
            return []
        seen = [t.encoder(pixels.to(self._dtype), colors.to(self._dtype)) for t in self._teachers]
        said = [t.classify(each, lesions) for t, each in zip(self._teachers, seen, strict=True)]
        # Each channel is scaled alone, or a few large and constant ones would be all that counts.
        features = torch.cat([each[1] for each in seen], dim=1).float()
        features = functional.batch_norm(features, None, None, training=True)
        return [
            features,
            *(torch.stack(parts).float().mean(0) for parts in zip(*said, strict=True)),
        ]

    @staticmethod
    def loss(
        by_labels: Tensor,
        found: Classified,
        imitation: Tensor,
        targets: Sequence[Tensor],
        weights: Tensor,
    ) -> Tensor:
        features, maps, outputs, doubts = targets
        softened = functional.binary_cross_entropy_with_logits(
            found.outputs / TEMPERATURE, (outputs / TEMPERATURE).sigmoid(), reduction="none"
        )
        by_maps = functional.smooth_l1_loss(found.maps, maps)
        if doubts.numel():
            by_maps = by_maps + functional.smooth_l1_loss(found.doubts, doubts)
        return (
            LABEL_WEIGHT * by_labels
            + TEMPERATURE * (softened * weights).sum(dim=1).mean()
            + FEATURE_WEIGHT * functional.smooth_l1_loss(imitation.float(), features)
            + MAP_WEIGHT * by_maps
        )
