"""ConvNeXt-atto (Liu et al., 2022; size and weights from timm), as an encoder.

It is spelled out because importing timm or torchvision would double every worker's start-up.
The attribute names are timm's, so that its ImageNet weights load.
"""

from collections import OrderedDict

import torch
from torch import Tensor, nn
from torch.nn import functional

WIDTHS = (40, 80, 160, 320)
DEPTHS = (2, 2, 6, 2)


class ChannelNorm(nn.LayerNorm):
    def __init__(self, width: int) -> None:
        super().__init__(width, eps=1e-6)

    def forward(self, features: Tensor) -> Tensor:
        if torch.compiler.is_exporting():
            # OpenVINO would copy the features for each permutation, at four times the norm's cost.
            centered = features - features.mean(1, keepdim=True)
            scaled = centered * (centered.square().mean(1, keepdim=True) + self.eps).rsqrt()
            return scaled * self.weight[:, None, None] + self.bias[:, None, None]
        return super().forward(features.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv_dw = nn.Conv2d(width, width, 7, padding=3, groups=width)
        self.norm = ChannelNorm(width)
        self.mlp = nn.ModuleDict(
            {"fc1": nn.Conv2d(width, 4 * width, 1), "fc2": nn.Conv2d(4 * width, width, 1)}
        )
        self.gamma = nn.Parameter(torch.full((width,), 1e-6))

    def forward(self, features: Tensor) -> Tensor:
        hidden = self.mlp["fc1"](self.norm(self.conv_dw(features)))
        change = self.mlp["fc2"](functional.gelu(hidden))
        return torch.addcmul(features, change, self.gamma.to(change.dtype)[:, None, None])


class ConvNeXt(nn.Module):
    """Pixels to features at 1/4, 1/8, 1/16 and 1/32 of their size."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, WIDTHS[0], 4, 4), ChannelNorm(WIDTHS[0]))
        self.stages = nn.ModuleList()
        for index, (width, depth) in enumerate(zip(WIDTHS, DEPTHS, strict=True)):
            layers: OrderedDict[str, nn.Module] = OrderedDict()
            if index:
                before = WIDTHS[index - 1]
                halve = nn.Conv2d(before, width, 2, 2)
                layers["downsample"] = nn.Sequential(ChannelNorm(before), halve)
            layers["blocks"] = nn.Sequential(*(Block(width) for _ in range(depth)))
            self.stages.append(nn.Sequential(layers))

    def forward(self, pixels: Tensor) -> list[Tensor]:
        features = [self.stem(pixels)]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return features[1:]
