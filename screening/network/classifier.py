"""The whole-image network. It judges the retina, and takes a second look at each lesion."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from screening.network.convnext import WIDTHS
from screening.network.grader import Grader, reduce_frame

CHECKED_OUTPUTS = ("checked_1", "checked_2", "checked_3")
"""Its last outputs: that grade or worse, going by the lesions that pass its second look."""
STRONGEST = (1, 3, 10, 30)
"""A class's evidence is the mean of its strongest cells, for each of these counts."""
FLOOR = -6.0
"""A lesion's logit means nothing below this."""


class Classified(NamedTuple):
    maps: Tensor
    """(batch, class, height, width) logits, one cell for 32 frame pixels each way."""
    outputs: Tensor
    """(batch, output) logits."""
    doubts: Tensor
    """(batch, checked class, height, width): what to take off a lesion's logit in that cell."""


class Classifier(Grader):
    """It sees too few pixels to find a microaneurysm, but enough to tell what passes for one."""

    def __init__(self, classes: int, outputs: int, checks: int) -> None:
        super().__init__(classes, outputs - len(CHECKED_OUTPUTS) * bool(checks))
        self.colors = nn.Sequential(
            nn.Conv2d(3, 32, 3, padding=1), nn.GELU(), nn.Conv2d(32, WIDTHS[1], 3, padding=1)
        )
        # So that it starts as the pretrained encoder does.
        for weight in self.colors[-1].parameters():
            nn.init.zeros_(weight)
        self.checks = checks
        if checks:
            self.doubt = nn.ModuleList(nn.Conv2d(width, checks, 1) for width in WIDTHS[2:])
            self.weigh = nn.Linear(checks * len(STRONGEST), len(CHECKED_OUTPUTS))
            nn.init.constant_(self.weigh.weight, 0.5 / self.weigh.in_features)

    def forward(self, pixels: Tensor, colors: Tensor, lesions: Tensor) -> Classified:  # type: ignore[override]
        """`lesions` is the highest logit of each checked class in each cell of its maps."""
        return self.classify(self.encode(reduce_frame(pixels), colors), lesions)

    def encode(self, reduced: Tensor, colors: Tensor) -> list[Tensor]:
        coarse = functional.adaptive_avg_pool2d(
            colors, (reduced.shape[2] // 8, reduced.shape[3] // 8)
        )
        features: list[Tensor] = self.convnext(reduced, self.colors(coarse))
        return features

    def classify(self, features: list[Tensor], lesions: Tensor) -> Classified:
        maps, outputs = self.read(features)
        if not self.checks:
            return Classified(maps, outputs, lesions)
        doubts = functional.softplus(2 * self.map_with(self.doubt, features).float() - 2)
        checked = FLOOR + functional.softplus(lesions - doubts - FLOOR)
        ranked = functional.pad(checked.flatten(2), (0, STRONGEST[-1]), value=FLOOR)
        ranked = ranked.topk(STRONGEST[-1]).values
        evidence = torch.cat([ranked[..., :count].mean(2) for count in STRONGEST], dim=1)
        weighed = self.weigh(evidence.to(outputs.dtype))
        return Classified(maps, torch.cat([outputs, weighed], dim=1), doubts)
