"""EfficientNet-Lite0 (Tan and Le, 2019; Liu, 2020), which was made to be rounded to 8 bits.

It is spelled out because importing timm would double every worker's start-up.
The attribute names are timm's, so that its ImageNet weights load.
"""

from torch import Tensor, nn
from torch.nn import functional

STEM = 32
STAGES = (
    (24, 2, 3, 2),
    (40, 2, 5, 2),
    (80, 3, 3, 2),
    (112, 3, 5, 1),
    (192, 4, 5, 2),
    (320, 1, 3, 1),
)
"""Each stage's width, blocks, filter size and stride."""
EXPANSION = 6


def _convolution(
    inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1
) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)


class FirstBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv_dw, self.bn1 = _convolution(STEM, STEM, 3, groups=STEM), nn.BatchNorm2d(STEM)
        self.conv_pw, self.bn2 = nn.Conv2d(STEM, 16, 1, bias=False), nn.BatchNorm2d(16)

    def forward(self, features: Tensor) -> Tensor:
        result: Tensor = self.bn2(self.conv_pw(_clip(self.conv_dw, self.bn1, features)))
        return result


class InvertedResidual(nn.Module):
    def __init__(self, inputs: int, outputs: int, size: int, stride: int) -> None:
        super().__init__()
        wide = EXPANSION * inputs
        self.conv_pw, self.bn1 = _convolution(inputs, wide, 1), nn.BatchNorm2d(wide)
        self.conv_dw, self.bn2 = _convolution(wide, wide, size, stride, wide), nn.BatchNorm2d(wide)
        self.conv_pwl, self.bn3 = nn.Conv2d(wide, outputs, 1, bias=False), nn.BatchNorm2d(outputs)

    def forward(self, features: Tensor) -> Tensor:
        hidden = _clip(self.conv_dw, self.bn2, _clip(self.conv_pw, self.bn1, features))
        result: Tensor = self.bn3(self.conv_pwl(hidden))
        return result + features if result.shape == features.shape else result


class EfficientNet(nn.Module):
    """Pixels to features at 1/16 and 1/32 of their size."""

    def __init__(self) -> None:
        super().__init__()
        self.conv_stem, self.bn1 = _convolution(3, STEM, 3, 2), nn.BatchNorm2d(STEM)
        self.blocks, inputs = nn.ModuleList([nn.Sequential(FirstBlock())]), 16
        for width, depth, size, stride in STAGES:
            rest = (InvertedResidual(width, width, size, 1) for _ in range(depth - 1))
            self.blocks.append(nn.Sequential(InvertedResidual(inputs, width, size, stride), *rest))
            inputs = width

    def forward(self, pixels: Tensor) -> list[Tensor]:
        features = [_clip(self.conv_stem, self.bn1, pixels)]
        for stage in self.blocks:
            features.append(stage(features[-1]))
        return [features[-3], features[-1]]


def _clip(convolution: nn.Module, norm: nn.Module, features: Tensor) -> Tensor:
    return functional.relu6(norm(convolution(features)), inplace=True)
