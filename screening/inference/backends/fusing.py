"""Rewrites a network for inference, so that it passes over its memory fewer times."""

import math
from functools import lru_cache, partial, reduce
from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from screening.models.convnext import Expansion
from screening.models.efficientnet import Clipped
from screening.models.unet import Unit

SIZES_KEPT = 8
"""A camera gives frames of one or two sizes."""
ACTIVATIONS = {Expansion: "gelu", Clipped: "hardtanh"}


def for_inference(network: nn.Module, device: torch.device, dtype: torch.dtype) -> nn.Module:
    _fold_norms(network.eval())
    network.to(device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
    on_x86 = device.type == "cpu" and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    if on_x86 and torch.backends.mkldnn.is_available() and dtype != torch.float16:
        _fuse_convolutions(network)
    return network


def _fold_norms(network: nn.Module) -> None:
    """Merge each batch norm into the convolution that is declared before it."""
    for block in list(network.modules()):
        for (name, layer), (next_name, norm) in pairwise(list(block.named_children())):
            if isinstance(layer, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(block, name, fuse_conv_bn_eval(layer, norm))
                setattr(block, next_name, nn.Identity())


def _fuse_convolutions(block: nn.Module) -> None:
    for name, layer in list(block.named_children()):
        # torchvision's BasicConv2d is a Unit under other names.
        if isinstance(layer, Unit) or type(layer).__name__ == "BasicConv2d":
            setattr(block, name, FusedConvolution(next(layer.children()), "relu"))
        elif isinstance(layer, nn.Conv2d):
            setattr(block, name, FusedConvolution(layer, ACTIVATIONS.get(type(layer), "none")))
        elif isinstance(layer, nn.MaxPool2d):
            setattr(block, name, PoolAfterRelu(layer))
        else:
            _fuse_convolutions(layer)


class FusedConvolution(nn.Module):
    """A convolution and its activation as one oneDNN call, on weights laid out beforehand.

    `torch.compile` emits these same calls, but needs a C++ compiler and a minute in each worker.
    """

    def __init__(self, layer: nn.Module, activation: str) -> None:
        super().__init__()
        assert isinstance(layer, nn.Conv2d)
        shape = (layer.padding, layer.stride, layer.dilation, layer.groups)
        lay_out = partial(torch.ops.mkldnn._reorder_convolution_weight, layer.weight.data, *shape)
        # oneDNN wants another layout for another size of input, and is slow to convert between two.
        self._weight = lru_cache(SIZES_KEPT)(lay_out)
        self._rest = (None if layer.bias is None else layer.bias.data, *shape)
        limits = [0.0, 6.0] if activation == "hardtanh" else []
        self._activation: tuple[object, ...] = (activation, limits, "none" * (activation == "gelu"))

    def forward(self, features: Tensor, shortcut: Tensor | None = None) -> Tensor:
        convolve = torch.ops.mkldnn._convolution_pointwise
        layer = (self._weight(features.shape), *self._rest)
        if shortcut is None:
            result = convolve.default(features, *layer, *self._activation)
        else:
            result = convolve.binary(features, shortcut, *layer, "add", 1, *self._activation)
        return cast(Tensor, result)


class PoolAfterRelu(nn.Module):
    """PyTorch's pooling also notes where each maximum was, which takes most of its time."""

    def __init__(self, pool: nn.MaxPool2d) -> None:
        super().__init__()
        self._shape = cast(tuple[int, int, int], (pool.kernel_size, pool.stride, pool.padding))
        self._round = math.ceil if pool.ceil_mode else math.floor

    def forward(self, features: Tensor) -> Tensor:
        side, stride, margin = self._shape
        spans = [
            stride * self._round((n + 2 * margin - side) / stride) + 1 for n in features.shape[2:]
        ]
        # Values are not negative here: so zero is neutral, and they sort as their bits do.
        bits = features.view(torch.int16 if features.itemsize == 2 else torch.int32)
        bits = functional.pad(bits, (margin, stride) * 2)
        bits = reduce(
            torch.maximum, (bits[:, :, at : at + spans[0] : stride] for at in range(side))
        )
        bits = reduce(torch.maximum, (bits[..., at : at + spans[1] : stride] for at in range(side)))
        return bits.view(features.dtype)
