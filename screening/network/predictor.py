"""Runs a model's networks: frames in, class maps out."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from screening.network.architectures import build_network
from screening.network.fusing import for_inference
from screening.network.model import Model
from screening.network.precision import fast_dtype
from screening.network.prediction import MAP_STRIDE, NO_LESION, Prediction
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
        self._networks = [
            for_inference(build_network(settings, weights), torch.device(device), self._dtype)
            for settings, weights in zip(model.settings.networks, model.weights(), strict=True)
        ]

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
        for frame, place in zip(frames, pixels.split(1), strict=True):
            planes = on_device(frame.pixels), on_device(frame.mask)
            normalize(*planes, self._settings.preprocessing, out=place)
        around = on_device(np.stack([~frame.interior(MAP_STRIDE) for frame in frames]))[:, None]
        logits, outputs = self._average(pixels, around.shape[2:])
        logits = logits.masked_fill_(around, NO_LESION).cpu()
        values = {name: output.tolist() for name, output in outputs.items()}
        return [
            Prediction(logits[index].numpy(), {name: values[name][index] for name in values})
            for index in range(len(frames))
        ]

    def _average(self, pixels: Tensor, size: torch.Size) -> tuple[Tensor, dict[str, Tensor]]:
        """The (batch, class, *size) logits and the named outputs, each averaged over networks."""
        maps, outputs = defaultdict(list), defaultdict(list)
        for network, settings in zip(self._networks, self._settings.networks, strict=True):
            for axes, zoom in VIEWS[: settings.views]:
                result = network(_view(pixels, axes, zoom))
                logits, whole = result if isinstance(result, tuple) else (result, None)
                if logits is not None:
                    logits = logits.flip(axes) if axes else logits
                    if logits.shape[2:] != size:
                        logits = functional.interpolate(logits.float(), size, mode="bilinear")
                for index, name in enumerate(settings.classes):
                    maps[name].append(logits[:, index])
                for index, name in enumerate(settings.outputs):
                    assert whole is not None
                    outputs[name].append(whole[:, index].float())
        stacked = pixels.new_empty((len(pixels), len(maps), *size), dtype=torch.float32)
        for index, name in enumerate(self._settings.classes):
            stacked[:, index] = _mean(maps[name])
        return stacked, {name: _mean(values) for name, values in outputs.items()}


def _view(pixels: Tensor, axes: tuple[int, ...], zoom: float) -> Tensor:
    if zoom != 1:
        size = [round(side * zoom / FRAME_MULTIPLE) * FRAME_MULTIPLE for side in pixels.shape[2:]]
        pixels = functional.interpolate(pixels.float(), size, mode="bicubic").to(pixels.dtype)
    return pixels.flip(axes) if axes else pixels


def _mean(values: list[Tensor]) -> Tensor:
    return values[0] if len(values) == 1 else torch.stack([v.float() for v in values]).mean(dim=0)
