"""Rewrites a network for inference, so that it passes over its memory fewer times."""

import math
from functools import reduce
from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval


def for_inference(network: nn.Module, device: torch.device, dtype: torch.dtype) -> nn.Module:
    _fold_norms(network.eval())
    network.to(device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
    if device.type == "cpu":
        _replace_pools(network)
    return network


def _fold_norms(network: nn.Module) -> None:
    """Merge each batch norm into the convolution that is declared before it."""
    for block in list(network.modules()):
        for (name, layer), (next_name, norm) in pairwise(list(block.named_children())):
            if isinstance(layer, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(block, name, fuse_conv_bn_eval(layer, norm))
                setattr(block, next_name, nn.Identity())


def _replace_pools(block: nn.Module) -> None:
    for name, layer in list(block.named_children()):
        if isinstance(layer, nn.MaxPool2d):
            setattr(block, name, PoolAfterRelu(layer))
        else:
            _replace_pools(layer)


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
