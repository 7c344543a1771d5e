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
    pixels: Tensor, masks: Tensor, preprocessing: Preprocessing, dtype: torch.dtype = torch.float32
) -> Tensor:
    """(batch, height, width, 3) uint8 RGB and its masks to (batch, 3, height, width) floats.

    Around the retina it is 0. The result is channels-last. No step makes a GPU wait for the host.
    """
    result = pixels.new_empty(pixels.shape, dtype=dtype)
    with torch.autocast(pixels.device.type, enabled=False):
        if preprocessing.levels == "range":
            levels = (pixels * masks[..., None]).float()
            levels.sub_(levels.amin((1, 2, 3), keepdim=True))
            result.copy_(levels.div_(levels.amax((1, 2, 3), keepdim=True).clamp_min(1)))
        else:
            _even_out(pixels, masks, preprocessing.background_sigma, result)
    return result.permute(0, 3, 1, 2)


def _even_out(pixels: Tensor, masks: Tensor, sigma: float, out: Tensor) -> None:
    """Each channel loses its local mean and is divided by its spread."""
    (batch, height, width), device = masks.shape, pixels.device
    planes, weight = pixels.permute(0, 3, 1, 2), masks[:, None, 1::4, 1::4].float()
    sparse = torch.cat([planes[..., 1::4, 1::4] * weight, weight], dim=1)
    coarse = functional.avg_pool2d(sparse, COARSE // 4)
    rows, columns = (_gaussian(n, sigma / COARSE, device) for n in coarse.shape[2:])
    smooth = rows @ coarse @ columns
    mean = smooth[:, :3] / smooth[:, 3:].clamp_min(1e-6)
    down, across = _linear(height, device), _linear(width, device)

    sampled = down[::SAMPLE] @ mean @ across[::SAMPLE].T - planes[..., ::SAMPLE, ::SAMPLE]
    spread = _upper_quartile(sampled.flatten(2).abs_(), masks[:, ::SAMPLE, ::SAMPLE].flatten(1))
    gain = (1 / (1 + 2 * spread)).repeat(1, width)[:, None]

    # Widening the few coarse rows first leaves one small matrix product for each band.
    wide = (across @ mean.permute(0, 2, 3, 1)).flatten(2)
    step = CPU_ROWS if device.type == "cpu" else height
    for top in range(0, height, step):
        band = slice(top, top + step)
        near = slice(max(top // COARSE - 1, 0), (top + step) // COARSE + 1)
        detail = pixels[:, band].flatten(2).float()
        detail.baddbmm_(down[band, near].expand(batch, -1, -1), wide[:, near], alpha=-1)
        inside = masks[:, band, :, None].float()
        out[:, band] = detail.mul_(gain).view(batch, -1, width, 3).mul_(inside)


def _upper_quartile(values: Tensor, inside: Tensor) -> Tensor:
    """Of (batch, channel, n) differences between levels, over those that are (batch, n) inside."""
    # Those outside are set below or above all others, so that every image needs the same rank.
    rank, outside = values.shape[2] * 3 // 4, inside == 0
    below = rank - inside.sum(1, keepdim=True) * 3 // 4
    filler = torch.where(outside.cumsum(1) <= below, -1.0, 256.0)
    return torch.where(outside[:, None], filler[:, None], values).kthvalue(1 + rank).values


@cache
def _gaussian(size: int, sigma: float, device: torch.device) -> Tensor:
    """The (size, size) matrix that blurs along one axis."""
    distances = (torch.arange(size)[:, None] - torch.arange(size)) / sigma
    return torch.exp(-0.5 * distances.square().clamp_max(60)).to(device)


@cache
def _linear(size: int, device: torch.device) -> Tensor:
    """The (size, size / COARSE) matrix that interpolates cells to pixels along one axis."""
    cells = torch.eye(size // COARSE)[None]
    return functional.interpolate(cells, size, mode="linear")[0].T.contiguous().to(device)
