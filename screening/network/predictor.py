"""Runs a model's networks: frames in, class maps out."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from screening.network.architectures import build_network
from screening.network.fusing import for_inference
from screening.network.model import Model
from screening.network.precision import fast_dtype
from screening.network.prediction import DOUBT_STRIDE, MAP_STRIDE, NO_LESION, Prediction
from screening.network.settings import NetworkSettings
from screening.retina.colors import relative_colors
from screening.retina.frame import FRAME_MULTIPLE, Frame
from screening.retina.normalize import normalize

VIEWS = (((), 1.0), ((2, 3), 1.125), ((2,), 1.25), ((3,), 1.0))
"""The axes to mirror, and the zoom. Microaneurysms are found better a little enlarged."""


class Predictor:
    """Holds the networks on one device, in the fastest form that it has."""

    def __init__(self, model: Model, device: str = "cpu", dtype: torch.dtype | None = None) -> None:
        self.device = device
        self._settings = model.settings
        # A tree's branches are steps, so rounding the pixels would change its answer.
        exact = any(network.architecture == "trees" for network in model.settings.networks)
        self._dtype = torch.float32 if exact else dtype or fast_dtype(torch.device(device))
        networks = [
            (for_inference(build_network(each, weights), torch.device(device), self._dtype), each)
            for each, weights in zip(model.settings.networks, model.weights(), strict=True)
        ]
        # A second look comes after the first.
        self._networks = sorted(networks, key=lambda network: bool(network[1].checks))
        self._needs_colors = any(s.architecture in ("anatomy", "classifier") for _, s in networks)

    @property
    def precision(self) -> str:
        return str(self._dtype).removeprefix("torch.")

    def predict(self, frames: Sequence[Frame]) -> list[Prediction]:
        """Only frames of one size share a batch: padding would let neighbors change a result."""
        batches = defaultdict(list)
        for index, frame in enumerate(frames):
            # A CPU is quickest with one frame at a time, which stays in its cache.
            batches[index if self.device == "cpu" else frame.mask.shape].append(index)
        predictions: dict[int, Prediction] = {}
        for batch in batches.values():
            predictions.update(zip(batch, self._predict([frames[i] for i in batch]), strict=True))
        return [predictions[index] for index in range(len(frames))]

    @torch.inference_mode()
    def _predict(self, frames: Sequence[Frame]) -> list[Prediction]:
        on_device = partial(torch.as_tensor, device=self.device)
        shape = (len(frames), 3, *frames[0].mask.shape)
        pixels = torch.empty(
            shape, dtype=self._dtype, device=self.device, memory_format=torch.channels_last
        )
        planes = [(on_device(frame.pixels), on_device(frame.mask)) for frame in frames]
        for each, place in zip(planes, pixels.split(1), strict=True):
            normalize(*each, self._settings.preprocessing, out=place)
        around = on_device(np.stack([~frame.interior(MAP_STRIDE) for frame in frames]))[:, None]
        colors = None
        if self._needs_colors:
            colors = torch.stack([relative_colors(*each) for each in planes])
            colors = colors.to(self._dtype, memory_format=torch.channels_last)
        seen = _Seen(pixels, colors, around)
        for network, settings in self._networks:
            for view in VIEWS[: settings.views]:
                seen.add(network, settings, *view)
        return seen.predictions(self._settings.classes)


class _Seen:
    """What the networks have made of one batch so far. Like results are averaged."""

    def __init__(self, pixels: Tensor, colors: Tensor | None, around: Tensor) -> None:
        self._pixels, self._colors, self._around = pixels, colors, around
        self._maps: dict[str, list[Tensor]] = defaultdict(list)
        self._outputs: dict[str, list[Tensor]] = defaultdict(list)
        self._doubts: dict[str, list[Tensor]] = defaultdict(list)
        self._landmarks: list[Tensor] = []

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
            logits, size = mirror(logits), self._around.shape[2:]
            if logits.shape[2:] != size:
                logits = functional.interpolate(logits.float(), size, mode="bilinear")
            _file_under(self._maps, settings.classes, logits)
        if whole is not None:
            _file_under(self._outputs, settings.outputs, whole)

    def predictions(self, classes: Sequence[str]) -> list[Prediction]:
        logits = self._logits(classes).cpu().numpy()
        outputs = {name: _mean(each).tolist() for name, each in self._outputs.items()}
        doubts = {name: _mean(each).cpu().numpy() for name, each in self._doubts.items()}
        landmarks = _mean(self._landmarks).float().cpu().numpy() if self._landmarks else None
        return [
            Prediction(
                logits[index],
                {name: values[index] for name, values in outputs.items()},
                None if landmarks is None else landmarks[index],
                {name: planes[index] for name, planes in doubts.items()},
            )
            for index in range(len(logits))
        ]

    def _logits(self, classes: Sequence[str]) -> Tensor:
        shape = (len(self._around), len(classes), *self._around.shape[2:])
        stacked = self._around.new_empty(shape, dtype=torch.float32)
        for index, name in enumerate(classes):
            stacked[:, index] = _mean(self._maps[name])
        return stacked.masked_fill_(self._around, NO_LESION)

    def _peaks(self, classes: Sequence[str]) -> Tensor:
        side = DOUBT_STRIDE // MAP_STRIDE
        rows = self._logits(classes).unflatten(2, (-1, side)).amax(3)
        return torch.amax(rows.unflatten(3, (-1, side)), 4)


def _file_under(results: dict[str, list[Tensor]], names: Sequence[str], batch: Tensor) -> None:
    for index, name in enumerate(names):
        results[name].append(batch[:, index])


def _zoomed(pixels: Tensor, zoom: float) -> Tensor:
    if zoom != 1:
        size = [round(side * zoom / FRAME_MULTIPLE) * FRAME_MULTIPLE for side in pixels.shape[2:]]
        pixels = functional.interpolate(pixels.float(), size, mode="bicubic").to(pixels.dtype)
    return pixels


def _mean(values: list[Tensor]) -> Tensor:
    return values[0] if len(values) == 1 else torch.stack([v.float() for v in values]).mean(dim=0)
