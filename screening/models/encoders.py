"""The encoders that a whole-image network can have.

Each takes normalized pixels and their broad colors, and gives features at 1/16 and 1/32.
"""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from screening.errors import UsageError
from screening.models.convnext import WIDTHS, ChannelNorm, ConvNeXt
from screening.models.efficientnet import EfficientNet


class WithColorBranch(nn.Module):
    """ConvNeXt-atto, whose features the colors join at 1/8."""

    def __init__(self, backbone: nn.Module, _: tuple[int, int]) -> None:
        super().__init__()
        self.backbone: Any = backbone
        self.colors = nn.Sequential(
            nn.Conv2d(3, 32, 3, padding=1), nn.GELU(), nn.Conv2d(32, WIDTHS[1], 3, padding=1)
        )
        for weight in self.colors[-1].parameters():
            nn.init.zeros_(weight)  # So that it starts as the pretrained encoder does.

    def forward(self, pixels: Tensor, colors: Tensor) -> list[Tensor]:
        first, (halve, second), third, fourth = self.backbone.stages
        features = halve(first(self.backbone.stem(pixels)))
        coarse = functional.adaptive_avg_pool2d(colors, features.shape[2:])
        fine = third(second(features + self.colors(coarse)))
        return [fine, fourth(fine)]


class Recolored(nn.Module):
    """With its broad colors back, a normalized retina looks like a photograph again."""

    def __init__(self, backbone: nn.Module, widths: tuple[int, int]) -> None:
        super().__init__()
        self.backbone = backbone
        self.norms = nn.ModuleList(ChannelNorm(width) for width in widths)

    def forward(self, pixels: Tensor, colors: Tensor) -> list[Tensor]:
        levels = self.backbone((pixels + functional.interpolate(colors, scale_factor=2.0)) * 0.7)
        return [norm(level) for norm, level in zip(self.norms, levels, strict=True)]


class TimmBackbone(nn.Module):
    """A large one, which only teaches. `file` holds its pretrained weights."""

    def __init__(self, name: str, file: str | None, **options: Any) -> None:
        super().__init__()
        if find_spec("timm") is None:
            raise UsageError('This model needs the extra for training: pip install ".[train]"')
        import timm

        self.timm: Any = timm.create_model(
            name,
            pretrained=file is not None,
            pretrained_cfg_overlay={"file": file},
            features_only=True,
            drop_path_rate=0.1,
            **options,
        )


class LargeConvNeXt(TimmBackbone):
    def __init__(self, file: str | None = None) -> None:
        super().__init__("convnext_tiny", file, out_indices=(2, 3))

    def forward(self, pixels: Tensor) -> list[Tensor]:
        return list(self.timm(pixels))


class VisionTransformer(TimmBackbone):
    def __init__(self, file: str | None = None) -> None:
        options = {"patch_size": 16, "img_size": 448, "dynamic_img_size": True}
        super().__init__("vit_base_patch14_reg4_dinov2", file, out_indices=1, **options)

    def forward(self, pixels: Tensor) -> list[Tensor]:
        (tokens,) = self.timm(pixels)
        return [tokens, functional.max_pool2d(tokens, 2)]


@dataclass(frozen=True)
class Encoder:
    backbone: Callable[..., nn.Module]
    widths: tuple[int, int]
    pretrained: str
    """timm's name for the weights that its backbone starts from."""
    shell: type[Recolored | WithColorBranch] = Recolored

    def build(self) -> nn.Module:
        return self.shell(self.backbone(), self.widths)


ENCODERS = {
    "convnext_atto": Encoder(ConvNeXt, (160, 320), "convnext_atto.d2_in1k", WithColorBranch),
    "efficientnet_lite0": Encoder(EfficientNet, (112, 320), "efficientnet_lite0.ra_in1k"),
    "convnext_tiny": Encoder(LargeConvNeXt, (384, 768), "convnext_tiny.in12k_ft_in1k"),
    "dinov2_base": Encoder(VisionTransformer, (768, 768), "vit_base_patch14_reg4_dinov2.lvd142m"),
}
