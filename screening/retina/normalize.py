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


def normalize(pixels: Tensor, mask: Tensor, preprocessing: Preprocessing) -> Tensor:
    """(height, width, 3) uint8 RGB and its (height, width) mask to (1, 3, height, width) float32.

    Around the retina it is 0. Works on any device. The result is laid out channels-last.
    """
    if preprocessing.levels == "range":
        levels = (pixels * mask[..., None]).float()
        levels -= levels.min()
        return levels.div_(levels.max().clamp_min(1))[None].permute(0, 3, 1, 2)
    return _even_out(pixels, mask, preprocessing.background_sigma)


def _even_out(pixels: Tensor, mask: Tensor, sigma: float) -> Tensor:
    """Each channel loses its local mean and is divided by its spread."""
    height, width = mask.shape
    with torch.autocast(pixels.device.type, enabled=False):
        weight = mask[None, 1::4, 1::4].float()
        sparse = torch.cat([pixels[1::4, 1::4].permute(2, 0, 1) * weight, weight])
        coarse = functional.avg_pool2d(sparse, COARSE // 4)
        rows, columns = (_gaussian(n, sigma / COARSE, pixels.device) for n in coarse.shape[1:])
        smooth = rows @ coarse @ columns
        mean = smooth[:3] / smooth[3].clamp_min(1e-6)

        # Widening the few coarse rows first leaves one matrix product for the large step.
        wide = _linear(width, pixels.device) @ mean.permute(1, 2, 0)
        detail = pixels.reshape(height, -1).float()
        detail = detail.addmm_(_linear(height, pixels.device), wide.flatten(1), alpha=-1)
        detail = detail.view(height, width, 3)

        sample = detail[::SAMPLE, ::SAMPLE][mask[::SAMPLE, ::SAMPLE].bool()].abs()
        if len(sample):
            spread = sample.kthvalue(1 + len(sample) * 3 // 4, dim=0).values
            detail.view(height, -1).div_((1 + 2 * spread).repeat(width))
        return detail.mul_(mask[..., None])[None].permute(0, 3, 1, 2)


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
