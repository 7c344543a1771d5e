"""Evens out illumination and contrast, so that cameras look alike to the network."""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

from screening.retina.frame import Preprocessing

COARSE = 16
"""Illumination changes slowly, so it is estimated on one cell for 16 x 16 pixels."""

SAMPLE = 8
"""The spread is measured on every eighth pixel of every eighth row."""

CPU_ROWS = 64
"""As floats, this many rows stay in a core's cache through all steps."""


def normalize(
    pixels: Tensor, mask: Tensor, preprocessing: Preprocessing, out: Tensor | None = None
) -> Tensor:
    """(height, width, 3) uint8 RGB and its (height, width) mask to (1, 3, height, width) floats.

    Around the retina it is 0. Works on any device. The result, like `out`, is channels-last.
    """
    result = (
        pixels.new_empty(pixels.shape, dtype=torch.float32) if out is None else out[0].movedim(0, 2)
    )
    with torch.autocast(pixels.device.type, enabled=False):
        if preprocessing.levels == "range":
            levels = (pixels * mask[..., None]).float()
            result.copy_(levels.sub_(levels.min()).div_(levels.max().clamp_min(1)))
        else:
            _even_out(pixels, mask, preprocessing.background_sigma, result)
    return result[None].permute(0, 3, 1, 2)


def _even_out(pixels: Tensor, mask: Tensor, sigma: float, out: Tensor) -> None:
    """Each channel loses its local mean and is divided by its spread."""
    (height, width), device = mask.shape, pixels.device
    weight = mask[None, 1::4, 1::4].float()
    sparse = torch.cat([pixels[1::4, 1::4].permute(2, 0, 1) * weight, weight])
    coarse = functional.avg_pool2d(sparse, COARSE // 4)
    rows, columns = (_gaussian(n, sigma / COARSE, device) for n in coarse.shape[1:])
    smooth = rows @ coarse @ columns
    mean = smooth[:3] / smooth[3].clamp_min(1e-6)
    down, across = _linear(height, device), _linear(width, device)

    sampled = down[::SAMPLE] @ mean @ across[::SAMPLE].T - pixels[::SAMPLE, ::SAMPLE].movedim(2, 0)
    sample = sampled.flatten(1)[:, mask[::SAMPLE, ::SAMPLE].flatten().bool()].abs_()
    count = sample.shape[1]
    spread = sample.kthvalue(1 + count * 3 // 4).values if count else sample.new_zeros(3)
    gain = (1 / (1 + 2 * spread)).repeat(width)

    # Widening the few coarse rows first leaves one small matrix product for each band.
    wide = (across @ mean.permute(1, 2, 0)).flatten(1)
    step = CPU_ROWS if device.type == "cpu" else height
    for top in range(0, height, step):
        band = slice(top, top + step)
        near = slice(max(top // COARSE - 1, 0), (top + step) // COARSE + 1)
        detail = pixels[band].flatten(1).float().addmm_(down[band, near], wide[near], alpha=-1)
        out[band] = detail.mul_(gain).view(-1, width, 3).mul_(mask[band, :, None].float())


@cache
def _gaussian(size: int, sigma: float, device: torch.device) -> Tensor:
    """The (size, size) matrix that blurs along one axis."""
    position = torch.arange(size, device=device)
    return torch.exp(-0.5 * ((position[:, None] - position) / sigma).square().clamp_max(60))


@cache
def _linear(size: int, device: torch.device) -> Tensor:
    """The (size, size / COARSE) matrix that interpolates cells to pixels along one axis."""
    cells = torch.eye(size // COARSE, device=device)[None]
    return functional.interpolate(cells, size, mode="linear")[0].T.contiguous()
