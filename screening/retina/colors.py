"""The broad colors of a retina, which normalization takes away: pallor, the disc, the macula."""

from itertools import product

import torch
from torch import Tensor

COLOR_STRIDE = 4
"""Frame pixels to one cell of the colors."""

BLACK = 8.0
"""Added to each level, so that noise in a dark channel stays small."""
GAIN = 4.0
"""Brings the spread of a typical retina to about 1."""


def relative_colors(pixels: Tensor, mask: Tensor, stride: int = COLOR_STRIDE) -> Tensor:
    """(..., height, width, 3) uint8 RGB and its mask to (..., 3, rows, columns) floats.

    Each is the logarithm of a level against its channel's mean, so neither the flash nor the
    camera's white balance shows. Around the retina it is 0.
    """
    skip = max(stride // 2, 1)
    starts = range(0, stride, skip)
    planes = pixels.movedim(-1, -3)
    logs = planes.new_zeros(planes[..., ::stride, ::stride].shape, dtype=torch.float32)
    for top, left in product(starts, starts):
        logs += planes[..., top::stride, left::stride]
    logs.div_(len(starts) ** 2).add_(BLACK).log_()
    inside = mask[..., None, ::stride, ::stride].float()
    total, cells = (each.sum((-2, -1), keepdim=True) for each in (logs * inside, inside))
    mean = total / cells.clamp_min(1)
    return logs.sub_(mean).mul_(inside * GAIN)
