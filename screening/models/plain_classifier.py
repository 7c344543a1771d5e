"""The whole-image network in model files of formats 1 and 2."""

from torch import Tensor, nn

from screening.models.classifier import map_from, pooled, reduce_frame
from screening.models.convnext import WIDTHS, ConvNeXt


class PlainClassifier(nn.Module):
    """Normalized RGB to coarse class maps and to (batch, output) logits for the whole image."""

    def __init__(self, classes: int, outputs: int) -> None:
        super().__init__()
        self.convnext = ConvNeXt()
        self.locate = nn.ModuleList(nn.Conv2d(width, classes, 1) for width in WIDTHS[2:])
        self.norms = nn.ModuleList(nn.GroupNorm(1, width) for width in WIDTHS[2:])
        self.judge = nn.Sequential(nn.Dropout(0.2), nn.Linear(2 * WIDTHS[-1], outputs))
        self.pooled_norm = nn.LayerNorm(WIDTHS[-1])

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        features = self.convnext(reduce_frame(pixels))[2:]
        levels = [norm(level) for norm, level in zip(self.norms, features, strict=True)]
        return map_from(self.locate, levels), self.judge(pooled(features, self.pooled_norm))
