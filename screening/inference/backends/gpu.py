"""PyTorch on a GPU: 8-bit frames in, in batches, and only what matters of the maps out."""

import gc
import re
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from screening.errors import WorkerError
from screening.findings.features import FLOOR
from screening.inference.backends.interface import ClassMap, Picture, Response
from screening.inference.backends.networks import Networks, Results
from screening.models.model import Model
from screening.models.precision import fast_dtype
from screening.models.prediction import MAP_STRIDE
from screening.retina.frame import EDGE

BATCH = 32
PATIENCE_SECONDS = (0.1, 0.5, 2, 5, 10, 20)
"""Pauses when not even one frame fits. Another program may be holding the memory."""
RECOVERY_BATCHES = 50
"""After this many batches that fitted, twice the size is tried again."""
TENSOR_SHARE = 0.85
"""Of a process's part of the GPU's memory. The rest is for CUDA's context."""
NO_MEMORY = re.compile(r"out of memory|ALLOC(ATION)?_FAILED")
"""CUDA, cuDNN and cuBLAS allocate for themselves, and raise no `OutOfMemoryError`."""


class GpuBackend:
    def __init__(
        self,
        model: Model,
        device: str = "cuda",
        dtype: torch.dtype | None = None,
        whole_maps: bool = False,
    ) -> None:
        """`device` may be the CPU, which runs the same batches. Rows need no `whole_maps`."""
        self.device, self._on_gpu = device, device != "cpu"
        self._networks = Networks(model, device, dtype or fast_dtype(torch.device(device)))
        self.precision = str(self._networks.dtype).removeprefix("torch.")
        cuts = (model.settings.rule(name).least_peak for name in model.classes)
        self._floor = None if whole_maps else min([FLOOR, *cuts])
        self._bits = torch.tensor([128 >> n for n in range(8)], dtype=torch.uint8).to(device)
        self._most, self._fitted = BATCH, 0
        self._of_thread = threading.local()

    def run(self, pictures: Sequence[Picture]) -> list[Response]:
        """Only frames of one size share a batch: padding them would change their results."""
        by_size = defaultdict(list)
        for index, picture in enumerate(pictures):
            by_size[picture.pixels.shape].append(index)
        responses: dict[int, Response] = {}
        for alike in by_size.values():
            found = self._run_what_fits([pictures[index] for index in alike])
            responses.update(zip(alike, found, strict=True))
        return [responses[index] for index in range(len(pictures))]

    def _run_what_fits(self, pictures: Sequence[Picture]) -> list[Response]:
        responses: list[Response] = []
        pauses = iter(PATIENCE_SECONDS)
        while batch := pictures[len(responses) : len(responses) + self._most]:
            try:
                with torch.inference_mode(), self._own_stream():
                    responses += self._download(self._networks(*self._upload(batch)), batch)
                self._fitted += 1
                if self._fitted % RECOVERY_BATCHES == 0:
                    self._most = min(2 * self._most, BATCH)
                continue
            except RuntimeError as error:
                if not (isinstance(error, torch.OutOfMemoryError) or NO_MEMORY.search(str(error))):
                    raise
            # Only here, outside the handler, has the error let go of the batch's tensors.
            gc.collect()
            torch.cuda.empty_cache()
            self._most, self._fitted = max(_padded(len(batch)) // 2, 1), 0
            if len(batch) == 1:
                if (pause := next(pauses, None)) is None:
                    raise WorkerError("The GPU has no memory free. Free some, or pass --gpus 0.")
                time.sleep(pause)
        return responses

    def _own_stream(self) -> AbstractContextManager[Any]:
        """So that one thread's frames travel while another's are computed."""
        if not self._on_gpu:
            return nullcontext()
        if not hasattr(self._of_thread, "stream"):
            torch.cuda.synchronize(self.device)  # The weights came by another stream.
            self._of_thread.stream = torch.cuda.Stream(self.device)
        return torch.cuda.stream(self._of_thread.stream)

    def _upload(self, pictures: Sequence[Picture]) -> tuple[Tensor, Tensor, Tensor]:
        pixels, bits = map(self._stack, zip(*pictures, strict=True))
        masks = (bits[..., None] & self._bits).flatten(2).clamp_max_(1)
        around = 1 - masks[:, ::MAP_STRIDE, ::MAP_STRIDE].half()
        reach = EDGE // MAP_STRIDE
        return pixels, masks, functional.max_pool2d(around, 2 * reach + 1, 1, reach) == 0

    def _stack(self, arrays: Sequence[NDArray[np.uint8]]) -> Tensor:
        shape = (_padded(len(arrays)), *arrays[0].shape)
        staged = torch.empty(shape, dtype=torch.uint8, pin_memory=self._on_gpu)[: len(arrays)]
        np.stack(arrays, out=staged.numpy())
        stacked = torch.zeros(shape, dtype=torch.uint8, device=self.device)
        stacked[: len(arrays)].copy_(staged, non_blocking=True)
        return stacked

    def _download(self, found: Results, pictures: Sequence[Picture]) -> list[Response]:
        count, fine = len(pictures), len(pictures[0].pixels) // MAP_STRIDE

        def host(tensor: Tensor) -> NDArray[Any]:
            return tensor[:count].cpu().numpy()

        maps = [self._class_maps(m[:count], m.shape[1] == fine) for m in found.maps.values()]
        outputs = host(torch.stack([*found.outputs.values()], 1)) if found.outputs else [()] * count
        doubts = {name: host(each) for name, each in found.doubts.items()}
        landmarks = [None] * count if found.landmarks is None else host(found.landmarks.half())
        return [
            Response(
                [each[index] for each in maps],
                dict(zip(found.outputs, map(float, outputs[index]), strict=True)),
                landmarks[index],
                {name: each[index] for name, each in doubts.items()},
            )
            for index in range(count)
        ]

    def _class_maps(self, maps: Tensor, fine: bool) -> list[ClassMap]:
        (count, height, width), flat = maps.shape, maps.flatten(1)
        if self._floor is None or not fine:
            return [ClassMap(height, width, each) for each in flat.cpu().numpy()]
        # A map's highest cell gives the image's score. What is no number must show too.
        least = flat.amax(1, keepdim=True).clamp_max_(self._floor)
        kept = (flat < least).logical_not_().flatten().nonzero()[:, 0]
        logits, cells = flat.flatten()[kept].cpu().numpy(), kept.int().cpu().numpy()
        starts = np.searchsorted(cells, np.arange(count + 1) * height * width)
        cells %= height * width
        return [ClassMap(height, width, logits[a:b], cells[a:b]) for a, b in pairwise(starts)]


def claim_gpu(share: float) -> None:
    """For a process that has been promised that share of one."""
    if not (torch.version.cuda or torch.version.hip):
        cause = f"PyTorch {torch.__version__} was built without CUDA"
    else:
        try:
            torch.cuda.init()
            # Or one process's cache of memory would starve another.
            return torch.cuda.set_per_process_memory_fraction(share * TENSOR_SHARE)
        except RuntimeError as error:
            cause = str(error).strip().partition("\n")[0].rstrip(".")
    raise WorkerError(f"PyTorch cannot use its GPU: {cause}. Mend that, or pass --gpus 0.")


def _padded(count: int) -> int:
    """The next power of two. cuDNN plans anew for each size of batch, which takes a while."""
    return 1 << (count - 1).bit_length()
