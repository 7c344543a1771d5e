"""The patch CNN. It is fully convolutional, so one pass slides it over a whole retina."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

from screening.models.convnext import WIDTHS, ConvNeXt

LESION_PRIOR_LOGIT = -5.0
"""Under 1% of a retina is lesion. Starting there spares the first steps from learning it."""


class Unit(nn.Sequential):
    """A convolution, a batch norm and a ReLU. A shortcut joins before the ReLU."""

    def __init__(self, inputs: int, outputs: int, size: int = 3, stride: int = 1) -> None:
        super().__init__(
            nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False),
            nn.BatchNorm2d(outputs),
        )

    def forward(self, features: Tensor, shortcut: Tensor | None = None) -> Tensor:
        result: Tensor = super().forward(features)
        return (result if shortcut is None else result.add_(shortcut)).relu_()


class EncoderStage(nn.Module):
    """Halves the size, then refines with a plain convolution or a residual block."""

    def __init__(self, inputs: int, outputs: int, residual: bool) -> None:
        super().__init__()
        self.halve = Unit(inputs, outputs, stride=2)
        self.first = Unit(outputs, outputs)
        self.second = Unit(outputs, outputs) if residual else None

    def forward(self, features: Tensor) -> Tensor:
        halved = self.halve(features)
        refined: Tensor = self.first(halved)
        return refined if self.second is None else self.second(refined, halved)


class DecoderStage(nn.Module):
    """Doubles the size and mixes in the encoder's features of that size."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.narrow = Unit(inputs, outputs, size=1)
        self.mix = Unit(outputs, outputs)

    def forward(self, features: Tensor, skip: Tensor) -> Tensor:
        doubled = functional.interpolate(self.narrow(features), scale_factor=2.0)
        mixed: Tensor = self.mix(doubled.add_(skip))
        return mixed


class UNet(nn.Module):
    """Normalized RGB (batch, 3, height, width) to logits (batch, class, height / 2, width / 2).

    Height and width are multiples of 32. With `convnext`, that network follows the first stage
    of `widths` as the encoder: several times slower, but it can start from ImageNet.
    """

    def __init__(
        self, classes: int, widths: Sequence[int] = (16, 32, 64, 96, 128), convnext: bool = False
    ) -> None:
        super().__init__()
        self.encoder = nn.ModuleList(
            EncoderStage(inputs, outputs, residual=stage > 0)
            for stage, (inputs, outputs) in enumerate(pairwise([3, *widths]))
        )
        self.convnext = ConvNeXt() if convnext else None
        if convnext:
            widths = [widths[0], *WIDTHS]
        self.decoder = nn.ModuleList(DecoderStage(*pair) for pair in pairwise(widths[::-1]))
        self.classify = nn.Conv2d(widths[0], classes, 1)
        assert self.classify.bias is not None
        nn.init.constant_(self.classify.bias, LESION_PRIOR_LOGIT)

    def forward(self, pixels: Tensor) -> Tensor:
        features, skips = pixels, []
        for stage in self.encoder:
            features = stage(features)
            skips.append(features)
        if self.convnext is not None:
            skips[1:] = self.convnext(pixels)
        features = skips.pop()
        for stage in self.decoder:
            features = stage(features, skips.pop())
        logits: Tensor = self.classify(features)
        return logits
