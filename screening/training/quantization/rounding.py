"""Finds the range of each activation, and rounds activations and weights to 8 bits."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.utils import parametrize
from torch.onnx.ops import symbolic

from screening.inference.backends.networks import Networks
from screening.models.settings import Ranges
from screening.models.unet import Unit

WEIGHT_STEPS = 63
"""Seven bits. With eight, sums overflow on processors without VNNI."""
PIXEL_RANGE = (-10.0, 10.0)
"""Of the normalized frame, which all networks share. Its rounding costs more than any other."""
COVERED, HEADROOM = 0.9, 1.2
"""A range is that of this share of the images, widened by this factor."""
LEAST_OUTPUTS = 16
"""Narrower layers give a network's answer. They cost little, and keep their floats."""


def measure_ranges(networks: Networks, inputs: Iterable[tuple[Tensor, ...]]) -> list[Ranges]:
    """For each network: of what its convolutions take, and of what its units give."""
    seen: list[dict[str, list[Tensor]]] = [defaultdict(list) for _ in networks.each]

    def note(found: list[Tensor], _: nn.Module, given: tuple[Tensor], *result: Tensor) -> None:
        found.append(torch.stack((result or given)[0].aminmax()))

    hooks = [
        layer.register_forward_hook(hook)
        if isinstance(layer, Unit)
        else layer.register_forward_pre_hook(hook)
        for network, own in zip(networks.each, seen, strict=True)
        for name, layer in _rounded_layers(network)
        for hook in [partial(note, own[name])]
    ]
    with torch.no_grad():
        for each in inputs:
            networks(*each)
    for hook in hooks:
        hook.remove()
    return [{name: _range(np.array(found)) for name, found in own.items()} for own in seen]


def add_rounding(networks: Networks, ranges: Iterable[Ranges]) -> None:
    """In ONNX's operators, so the networks can then only be exported."""
    networks.normalized.register_forward_hook(partial(_round_result, PIXEL_RANGE))
    for network, own in zip(networks.each, ranges, strict=True):
        for name, layer in _rounded_layers(network):
            if isinstance(layer, Unit):
                layer.register_forward_hook(partial(_round_result, own[name]))
            else:
                layer.register_forward_pre_hook(partial(_round_given, own[name]))
                parametrize.register_parametrization(
                    layer, "weight", _RoundedWeight(layer.weight.data), unsafe=True
                )


def _rounded_layers(network: nn.Module) -> list[tuple[str, Unit | nn.Conv2d]]:
    """A depthwise convolution is left out: a few of its channels are ten times the others."""
    return [
        (name, layer)
        for name, layer in network.named_modules()
        if isinstance(layer, Unit)
        or (
            isinstance(layer, nn.Conv2d)
            and layer.groups == 1
            and layer.out_channels >= LEAST_OUTPUTS
        )
    ]


def _range(extremes: NDArray[np.float32]) -> tuple[float, float]:
    low, high = HEADROOM * np.quantile(extremes * [-1, 1], COVERED, axis=0)
    return round(float(-low), 3), round(max(float(high), 0.01), 3)


class _RoundedWeight(nn.Module):
    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        scales = weight.abs().amax((1, 2, 3), keepdim=True).clamp_min(1e-8) / WEIGHT_STEPS
        self.steps = nn.Buffer((weight / scales).round().to(torch.int8).contiguous())
        self.scales = nn.Buffer(scales.flatten())

    def forward(self, weight: Tensor) -> Tensor:
        given = (self.steps, self.scales)
        return symbolic(
            "DequantizeLinear", given, {"axis": 0}, dtype=weight.dtype, shape=weight.shape
        )


def _round_given(limits: tuple[float, float], _: nn.Module, given: tuple[Tensor]) -> Tensor:
    return given[0] if hasattr(given[0], "rounded") else _rounded(given[0], *limits)


def _round_result(limits: tuple[float, float], _: nn.Module, __: object, result: Tensor) -> Tensor:
    return _rounded(result, *limits)


def _rounded(values: Tensor, low: float, high: float) -> Tensor:
    if -low > high / 4:
        kind, step, zero = torch.int8, max(high, -low) / 127, 0
    else:
        kind, step = torch.uint8, (high - min(low, 0)) / 255
        zero = round(-min(low, 0) / step)
    grid = torch.tensor(step), torch.tensor(zero, dtype=kind)
    steps = symbolic("QuantizeLinear", (values, *grid), dtype=kind, shape=values.shape)
    result = symbolic("DequantizeLinear", (steps, *grid), dtype=values.dtype, shape=values.shape)
    result.rounded = True  # type: ignore[attr-defined]
    return result
