"""Decodes ordinary JPEGs with nvJPEG, and resamples them where they land."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor
from torch.nn import functional

from screening.reading.failures import decoding
from screening.reading.formats import format_of, open_photograph
from screening.reading.jpeg import BASELINE, check_jpeg, read_jpeg_header
from screening.reading.orientation import UPRIGHT
from screening.reading.photograph import Photograph, reduction_for
from screening.reading.resize import resize, smoothing_taps
from screening.reading.samples import Pixels
from screening.reasons import Unfit
from screening.retina.frame import Preprocessing, first_scale

LEAST_PIXELS = 4_000_000
"""A smaller file costs a core about as much to check for damage as to decode."""
SAMPLINGS = (b"\x11\x11\x11", b"\x21\x11\x11", b"\x22\x11\x11")
"""4:4:4, 4:2:2 and 4:2:0, which the hardware takes."""
HARDWARE_DECODERS = ((8, 0), (9, 0), (10, 0))
"""Compute capabilities. Other GPUs leave half of nvJPEG's work to a core, and gain nothing."""
NO_MEMORY = re.compile(r"out of memory|ALLOC(ATION)?_FAILED|Failed to .*: 5$", re.MULTILINE)
"""CUDA, cuDNN, cuBLAS and nvJPEG allocate for themselves. 5 is nvJPEG's ALLOCATOR_FAILURE."""


def has_jpeg_hardware(device: str) -> bool:
    return device == "cpu" or torch.cuda.get_device_capability(device) in HARDWARE_DECODERS


def suits_device(data: bytes) -> bool:
    """Whether nvJPEG reads the file as the CPU does. It knows no EXIF, and overlooks damage."""
    if format_of(data) != "JPEG":
        return False
    try:
        with decoding():
            open_photograph(data)
            header = read_jpeg_header(data)
            ordinary = (header.coding, header.bits, header.orientation) == (BASELINE, 8, UPRIGHT)
            large = header.width * header.height >= LEAST_PIXELS
            if not (ordinary and large and header.sampling in SAMPLINGS and header.is_ycbcr):
                return False
            check_jpeg(data)
    except Unfit:
        return False
    return True


def decode_on_device(
    files: Sequence[bytes], preprocessing: Preprocessing, device: str
) -> list[Photograph | None]:
    """None for a file that the decoder refuses."""
    if not files:
        return []
    with warnings.catch_warnings(action="ignore"):
        from torchvision.io import ImageReadMode, decode_jpeg

        encoded = [torch.frombuffer(data, dtype=torch.uint8) for data in files]
        try:
            decoded = decode_jpeg(encoded, ImageReadMode.RGB, device)
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise
            if len(files) == 1:
                return [None]
            return [decode_on_device([data], preprocessing, device)[0] for data in files]
    return [_photograph(*pair, preprocessing) for pair in zip(files, decoded, strict=True)]


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, torch.OutOfMemoryError) or bool(NO_MEMORY.search(str(error)))


def _photograph(data: bytes, planes: Tensor, preprocessing: Preprocessing) -> Photograph:
    """At the reduction that framing asks for first it gives a tensor; at others, the CPU's."""
    on_cpu = open_photograph(data)
    reduction = reduction_for(first_scale(on_cpu, preprocessing))
    reduced = functional.avg_pool2d(planes.half(), reduction, ceil_mode=True)
    # Framing only slices the pixels before it resizes them, and a tensor slices alike.
    pixels = cast(Pixels, reduced.round_().to(torch.uint8).movedim(0, 2))
    return replace(
        on_cpu,
        decode=lambda asked: pixels if asked == reduction else on_cpu.decode(asked),
        resize=_resize,
    )


def _resize(pixels: Pixels | Tensor, size: tuple[int, int], smooth: bool) -> Pixels:
    """What `resize` does. Only the usual case is worth doing on the device."""
    if not isinstance(pixels, Tensor):
        return resize(pixels, size, smooth)
    taps = smoothing_taps(pixels.shape, size) if smooth else ()
    if taps is None:
        return resize(pixels.contiguous().cpu().numpy(), size, smooth)
    planes = pixels.movedim(2, 0)[:, None].float()
    if taps:
        kernel = torch.from_numpy(taps[1][:, None] * taps[0]).to(planes.device)
        planes = functional.conv2d(functional.pad(planes, (1,) * 4, "reflect"), kernel[None, None])
    small = functional.interpolate(planes, [int(side) for side in size[::-1]], mode="bilinear")
    return small[:, 0].round_().to(torch.uint8).movedim(0, 2).contiguous().cpu().numpy()
