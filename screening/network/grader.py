"""A network that looks at the whole retina, for what no patch can tell."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from screening.network.convnext import WIDTHS, ConvNeXt

REDUCTION = 2
"""It sees the frame this many times smaller."""


class Grader(nn.Module):
    """Normalized RGB to coarse class maps and to (batch, output) logits for the whole image."""

    def __init__(self, classes: int, outputs: int) -> None:
        super().__init__()
        self.convnext = ConvNeXt()
        self.locate = nn.ModuleList(nn.Conv2d(width, classes, 1) for width in WIDTHS[2:])
        self.norms = nn.ModuleList(nn.GroupNorm(1, width) for width in WIDTHS[2:])
        self.judge = nn.Sequential(nn.Dropout(0.2), nn.Linear(2 * WIDTHS[-1], outputs))
        self.pooled_norm = nn.LayerNorm(WIDTHS[-1])

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        return self.read(self.convnext(reduce_frame(pixels)))

    def read(self, features: list[Tensor]) -> tuple[Tensor, Tensor]:
        """The maps and outputs, from the encoder's features."""
        # The mean tells of the picture as a whole, and the maximum of its one worst place.
        cells = features[-1].flatten(2)
        pooled = self.pooled_norm(torch.stack([cells.mean(2), cells.amax(2)], dim=1))
        return self.map_with(self.locate, features), self.judge(pooled.flatten(1))

    def map_with(self, layers: nn.ModuleList, features: list[Tensor]) -> Tensor:
        """Maps from the last two levels of features, with one layer for each."""
        fine, coarse = (
            layer(norm(level))
            for layer, norm, level in zip(layers, self.norms, features[2:], strict=True)
        )
        maps: Tensor = fine + functional.interpolate(coarse, scale_factor=2.0, mode="bilinear")
        return maps


def reduce_frame(pixels: Tensor) -> Tensor:
    # Averaging by a convolution is many times faster than avg_pool2d on three channels.
    mean = torch.eye(3).to(pixels)[..., None, None].repeat(1, 1, REDUCTION, REDUCTION)
    return functional.conv2d(pixels, mean / REDUCTION**2, stride=REDUCTION)
