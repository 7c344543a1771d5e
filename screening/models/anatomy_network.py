"""A small U-Net that finds the optic disc and the fovea."""

from torch import Tensor
from torch.nn import functional

from screening.models.unet import UNet

WIDTHS = (16, 24, 32, 48, 64, 96)


class AnatomyNetwork(UNet):
    """`relative_colors` (batch, 3, height, width) to logits (batch, 2, height / 2, width / 2).

    The first map covers the disc. The second is a spot on the fovea.
    """

    def __init__(self) -> None:
        super().__init__(2, WIDTHS)

    def forward(self, pixels: Tensor) -> Tensor:
        height, width = pixels.shape[2:]
        multiple = 2 ** len(WIDTHS)
        padded = functional.pad(pixels, (0, -width % multiple, 0, -height % multiple))
        return super().forward(padded)[..., : height // 2, : width // 2]
