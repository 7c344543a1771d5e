"""Evens out illumination and contrast, so that cameras look alike to the network."""

import torch
from torch import Tensor
from torch.nn import functional

from screening.retina.frame import Preprocessing

COARSE = 16
"""Illumination changes slowly, so it is estimated on one cell for 16 x 16 pixels."""

SAMPLE = 8
"""The spread is measured on every eighth pixel of every eighth row."""

CPU_BAND = 4
"""As floats, the pixels of this many rows of cells stay in a core's cache through all steps."""


def normalize(
    pixels: Tensor, masks: Tensor, preprocessing: Preprocessing, dtype: torch.dtype = torch.float32
) -> Tensor:
    """(batch, height, width, 3) uint8 RGB and its masks to (batch, 3, height, width) floats.

    Around the retina it is 0. The result is channels-last. No step makes a GPU wait for the host.
    """
    with torch.autocast(pixels.device.type, enabled=False):
        if preprocessing.levels == "range":
            levels = (pixels * masks[..., None]).float()
            levels.sub_(levels.amin((1, 2, 3), keepdim=True))
            result = levels.div_(levels.amax((1, 2, 3), keepdim=True).clamp_min(1)).to(dtype)
        else:
            result = _even_out(pixels, masks, preprocessing.background_sigma, dtype)
    return result.permute(0, 3, 1, 2)


def _even_out(pixels: Tensor, masks: Tensor, sigma: float, dtype: torch.dtype) -> Tensor:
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
    gain = (1 / (1 + 2 * spread)).repeat(1, width)[:, None, None]

    # Each row lies between two coarse ones, which are widened first.
    wide = (across @ mean.permute(0, 2, 3, 1)).flatten(2)
    padded = torch.cat([wide[:, :1], wide, wide[:, -1:]], dim=1)[:, :, None]
    above, level, below = padded[:, :-2], padded[:, 1:-1], padded[:, 2:]
    offsets = (torch.arange(COARSE, device=device)[:, None] + 0.5) / COARSE - 0.5
    up, downward = (-offsets).clamp_min(0), offsets.clamp_min(0)
    levels = pixels.reshape(batch, -1, COARSE, 3 * width)
    inside = masks.reshape(batch, -1, COARSE, width, 1)

    def evened(band: slice) -> Tensor:
        detail = levels[:, band] - level[:, band]
        detail.addcmul_(up, level[:, band] - above[:, band])
        detail.addcmul_(downward, level[:, band] - below[:, band])
        evened: Tensor = detail.mul_(gain).unflatten(3, (width, 3))
        return evened.mul_(inside[:, band].float()).to(dtype)

    if device.type != "cpu" or torch.compiler.is_exporting():
        return evened(slice(None)).reshape(pixels.shape)
    bands = [evened(slice(top, top + CPU_BAND)) for top in range(0, wide.shape[1], CPU_BAND)]
    return torch.cat(bands, dim=1).reshape(pixels.shape)


def _upper_quartile(values: Tensor, inside: Tensor) -> Tensor:
    """Of (batch, channel, n) differences between levels, over those that are (batch, n) inside."""
    # By bisection, which every back end does quickly. It ends within 1/256 of a level.
    wanted = 0.75 * inside.sum(1, keepdim=True)
    values = values + 512 * (1 - inside[:, None].float())
    level = values.new_zeros(values.shape[:2])
    for step in (2.0**power for power in range(7, -9, -1)):
        below = (values < level[..., None] + step).float().sum(2)
        level = level + step * (below <= wanted)
    return level


def _gaussian(size: int, sigma: float, device: torch.device) -> Tensor:
    """The (size, size) matrix that blurs along one axis."""
    places = torch.arange(size, device=device) / sigma
    return torch.exp(-0.5 * (places[:, None] - places).square().clamp_max(60))


def _linear(size: int, device: torch.device) -> Tensor:
    """The (size, size / COARSE) matrix that interpolates cells to pixels along one axis."""
    cells = torch.arange(size // COARSE, device=device).float()
    places = (torch.arange(size, device=device) + 0.5) / COARSE - 0.5
    return (1 - (places.clamp_min(0).minimum(cells[-1])[:, None] - cells).abs()).clamp_min(0)
