"""Runs all of a model's networks on one batch, and averages those that say the same thing."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from screening.inference.backends.rewriting import for_inference
from screening.models.architectures import build_network
from screening.models.model import Model
from screening.models.prediction import DOUBT_STRIDE, MAP_STRIDE, NO_LESION
from screening.models.settings import NetworkSettings
from screening.retina.colors import relative_colors
from screening.retina.frame import FRAME_MULTIPLE
from screening.retina.normalize import normalize

TEST_TIME_AUGMENTATIONS = (((), 1.0), ((2, 3), 1.125), ((2,), 1.25), ((3,), 1.0))
"""The axes to mirror, and the zoom. Microaneurysms are found better a little enlarged."""


@dataclass(frozen=True)
class Results:
    """By name, on the device. The first axis of each is the batch."""

    maps: dict[str, Tensor]
    """Those with a cell for each `MAP_STRIDE` pixels are `NO_LESION` around the retina."""
    outputs: dict[str, Tensor]
    doubts: dict[str, Tensor]
    landmarks: Tensor | None


class Networks(nn.Module):
    def __init__(self, model: Model, device: str, dtype: torch.dtype) -> None:
        super().__init__()
        self._settings = model.settings
        # A tree's branches are steps, so rounding the pixels would change its answer.
        exact = any(network.architecture == "trees" for network in model.settings.networks)
        self.dtype = torch.float32 if exact else dtype
        networks = [
            (for_inference(build_network(each, weights), torch.device(device), self.dtype), each)
            for each, weights in zip(model.settings.networks, model.weights(), strict=True)
        ]
        self.normalized = nn.Identity()
        """A place for hooks."""
        self.each = nn.ModuleList(network for network, _ in networks)
        # A second look comes after the first.
        self._networks = sorted(networks, key=lambda network: bool(network[1].checks))
        self._needs_colors = any(s.architecture in ("anatomy", "classifier") for _, s in networks)

    def forward(self, pixels: Tensor, masks: Tensor, interiors: Tensor) -> Results:
        """(batch, height, width, 3) uint8 RGB, its masks, and `interior_of` each mask."""
        normalized = normalize(pixels, masks, self._settings.preprocessing, self.dtype)
        colors = None
        if self._needs_colors:
            colors = relative_colors(pixels, masks)
            colors = colors.to(self.dtype, memory_format=torch.channels_last)
        seen = _Seen(self.normalized(normalized), colors, ~interiors)
        for network, settings in self._networks:
            for augmentation in TEST_TIME_AUGMENTATIONS[: settings.views]:
                seen.add(network, settings, *augmentation)
        return seen.results(self._settings.classes)


class _Seen:
    """What the networks have made of one batch so far."""

    def __init__(self, pixels: Tensor, colors: Tensor | None, around: Tensor) -> None:
        self._pixels, self._colors, self._around = pixels, colors, around
        self._maps: dict[str, list[Tensor]] = defaultdict(list)
        self._outputs: dict[str, list[Tensor]] = defaultdict(list)
        self._doubts: dict[str, list[Tensor]] = defaultdict(list)
        self._landmarks: list[Tensor] = []
        self._merged: dict[str, Tensor] = {}

    def add(
        self, network: nn.Module, settings: NetworkSettings, axes: tuple[int, ...], zoom: float
    ) -> None:
        def mirror(planes: Tensor | None) -> Tensor:
            assert planes is not None
            return planes.flip(axes) if axes else planes

        if settings.architecture == "anatomy":
            self._landmarks.append(mirror(network(mirror(self._colors))))
            return
        if settings.architecture == "classifier":
            inputs = self._pixels, self._colors, self._peaks(settings.checks)
            logits, whole, doubts = network(*map(mirror, inputs))
            _file_under(self._doubts, settings.checks, mirror(doubts))
        else:
            result = network(mirror(_zoomed(self._pixels, zoom)))
            logits, whole = result if isinstance(result, tuple) else (result, None)
        if logits is not None:
            _file_under(self._maps, settings.classes, mirror(logits))
            self._merged = {k: v for k, v in self._merged.items() if k not in settings.classes}
        if whole is not None:
            _file_under(self._outputs, settings.outputs, whole)

    def results(self, classes: Sequence[str]) -> Results:
        return Results(
            {name: self._map(name) for name in classes},
            {name: _mean(each) for name, each in self._outputs.items()},
            {name: _mean(each) for name, each in self._doubts.items()},
            _mean(self._landmarks) if self._landmarks else None,
        )

    def _map(self, name: str) -> Tensor:
        """A coarse map stays coarse, unless it has to be averaged with others of another size."""
        if name not in self._merged:
            maps, size = self._maps[name], self._around.shape[1:]
            if any(each.shape != maps[0].shape for each in maps):
                maps = [_resized(each, size) for each in maps]
            merged = _mean(maps)
            fine = merged.shape[1:] == size
            self._merged[name] = merged.masked_fill_(self._around, NO_LESION) if fine else merged
        return self._merged[name]

    def _peaks(self, classes: Sequence[str]) -> Tensor:
        side, (batch, height, width) = DOUBT_STRIDE // MAP_STRIDE, self._around.shape
        shape = (batch, len(classes), height // side, width // side)
        peaks = self._around.new_empty(shape, dtype=torch.float32)
        for index, name in enumerate(classes):
            rows = self._map(name).unflatten(1, (-1, side)).amax(2)
            peaks[:, index] = torch.amax(rows.unflatten(2, (-1, side)), 3)
        return peaks


def _file_under(results: dict[str, list[Tensor]], names: Sequence[str], batch: Tensor) -> None:
    for index, name in enumerate(names):
        results[name].append(batch[:, index])


def _zoomed(pixels: Tensor, zoom: float) -> Tensor:
    if zoom != 1:
        size = [round(side * zoom / FRAME_MULTIPLE) * FRAME_MULTIPLE for side in pixels.shape[2:]]
        pixels = functional.interpolate(pixels.float(), size, mode="bicubic").to(pixels.dtype)
    return pixels


def _resized(maps: Tensor, size: Sequence[int]) -> Tensor:
    if maps.shape[1:] == size:
        return maps
    return functional.interpolate(maps[:, None].float(), size, mode="bilinear")[:, 0]


def _mean(values: list[Tensor]) -> Tensor:
    """In float32, and in memory of its own."""
    total = values[0].to(torch.float32, memory_format=torch.contiguous_format, copy=True)
    for value in values[1:]:
        total += value
    return total.div_(len(values)) if len(values) > 1 else total
