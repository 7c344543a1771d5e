"""PyTorch on a CPU. In float32 it is the reference for every other back end."""

from collections.abc import Sequence

import torch

from screening.inference.backends.interface import ClassMap, Picture, Response
from screening.inference.backends.networks import Networks
from screening.models.model import Model
from screening.models.precision import fast_dtype


class CpuBackend:
    device = "cpu"

    def __init__(self, model: Model, dtype: torch.dtype | None = None) -> None:
        self._networks = Networks(model, "cpu", dtype or fast_dtype(torch.device("cpu")))
        self.precision = str(self._networks.dtype).removeprefix("torch.")

    def run(self, pictures: Sequence[Picture]) -> list[Response]:
        # A CPU is quickest with one frame at a time, which stays in its cache.
        return [self._run(picture) for picture in pictures]

    @torch.inference_mode()
    def _run(self, picture: Picture) -> Response:
        found = self._networks(*inputs_of(picture))
        return Response(
            [ClassMap(m.shape[1], m.shape[2], m.flatten().numpy()) for m in found.maps.values()],
            {name: output.item() for name, output in found.outputs.items()},
            None if found.landmarks is None else found.landmarks[0].numpy(),
            {name: doubts[0].numpy() for name, doubts in found.doubts.items()},
        )


def inputs_of(picture: Picture) -> tuple[torch.Tensor, ...]:
    return tuple(torch.from_numpy(plane)[None] for plane in picture.planes())
