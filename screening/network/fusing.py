"""Rewrites a network for inference, so that it passes over its memory fewer times."""

from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from screening.network.convnext import Expansion
from screening.network.lesion_network import Unit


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
            activation = "gelu" if isinstance(layer, Expansion) else "none"
            setattr(block, name, FusedConvolution(layer, activation))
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
        # Without a typical input, oneDNN picks a layout that only its slow kernels take.
        typical = [1, layer.in_channels, 64, 64]
        reorder = torch.ops.mkldnn._reorder_convolution_weight
        weight = reorder(layer.weight.detach(), *shape, typical)
        self._layer = (weight, None if layer.bias is None else layer.bias.detach(), *shape)
        self._activation: tuple[object, ...] = (
            activation,
            [],
            "none" if activation == "gelu" else "",
        )

    def forward(self, features: Tensor, shortcut: Tensor | None = None) -> Tensor:
        convolve = torch.ops.mkldnn._convolution_pointwise
        if shortcut is None:
            result = convolve.default(features, *self._layer, *self._activation)
        else:
            result = convolve.binary(features, shortcut, *self._layer, "add", 1, *self._activation)
        return cast(Tensor, result)
