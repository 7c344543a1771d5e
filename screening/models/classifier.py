"""The whole-image network. It judges the retina, and takes a second look at each lesion."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from screening.models.encoders import ENCODERS

REDUCTION = 2
"""It sees the frame this many times smaller."""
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


class Classifier(nn.Module):
    """It sees too few pixels to find a microaneurysm, but enough to tell what passes for one."""

    def __init__(self, classes: int, outputs: int, checks: int, encoder: str) -> None:
        super().__init__()
        self.checks, widths = checks, ENCODERS[encoder].widths
        self.encoder = ENCODERS[encoder].build()
        self.norms = nn.ModuleList(nn.GroupNorm(1, width) for width in widths)
        self.locate = nn.ModuleList(nn.Conv2d(width, classes, 1) for width in widths)
        self.pooled_norm = nn.LayerNorm(widths[1])
        judged = outputs - len(CHECKED_OUTPUTS) * bool(checks)
        self.judge = nn.Sequential(nn.Dropout(0.2), nn.Linear(2 * widths[1], judged))
        if checks:
            self.doubt = nn.ModuleList(nn.Conv2d(width, checks, 1) for width in widths)
            self.weigh = nn.Linear(checks * len(STRONGEST), len(CHECKED_OUTPUTS))
            nn.init.constant_(self.weigh.weight, 0.5 / self.weigh.in_features)

    def forward(self, pixels: Tensor, colors: Tensor, lesions: Tensor) -> Classified:
        """`lesions` is the highest logit of each checked class in each cell of its maps."""
        return self.classify(self.encoder(reduce_frame(pixels), colors), lesions)

    def classify(self, features: list[Tensor], lesions: Tensor) -> Classified:
        levels = [norm(level) for norm, level in zip(self.norms, features, strict=True)]
        maps = map_from(self.locate, levels)
        outputs = self.judge(pooled(features, self.pooled_norm))
        if not self.checks:
            return Classified(maps, outputs, lesions)
        doubts = functional.softplus(2 * map_from(self.doubt, levels).float() - 2)
        checked = FLOOR + functional.softplus(lesions - doubts - FLOOR)
        ranked = functional.pad(checked.flatten(2), (0, STRONGEST[-1]), value=FLOOR)
        ranked = ranked.topk(STRONGEST[-1]).values
        evidence = torch.cat([ranked[..., :count].mean(2) for count in STRONGEST], dim=1)
        weighed = self.weigh(evidence.to(outputs.dtype))
        return Classified(maps, torch.cat([outputs, weighed], dim=1), doubts)


def map_from(layers: nn.ModuleList, levels: list[Tensor]) -> Tensor:
    """From two levels of features, with one layer for each."""
    fine, coarse = (layer(level) for layer, level in zip(layers, levels, strict=True))
    maps: Tensor = fine + functional.interpolate(coarse, scale_factor=2.0, mode="bilinear")
    return maps


def pooled(features: list[Tensor], norm: nn.Module) -> Tensor:
    """The mean tells of the picture as a whole, and the maximum of its one worst place."""
    cells = features[-1].flatten(2)
    both: Tensor = norm(torch.stack([cells.mean(2), cells.amax(2)], dim=1))
    return both.flatten(1)


def reduce_frame(pixels: Tensor) -> Tensor:
    # Averaging by a convolution is many times faster than avg_pool2d on three channels.
    mean = torch.eye(3, dtype=pixels.dtype, device=pixels.device) / REDUCTION**2
    kernel = mean[..., None, None].repeat(1, 1, REDUCTION, REDUCTION)
    return functional.conv2d(pixels, kernel, stride=REDUCTION)
