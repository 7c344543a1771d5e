"""The whole-image paper's network: retinopathy or not, from one small picture."""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

SIDE = 224
WIDTHS = (3, 32, 64, 128, 256)
LAST_SIDE = 10
"""What four blocks leave of 224 pixels. The paper prints other shapes, which do not add up."""


class WholeImageNetwork(nn.Module):
    """Frames in 0..1 to no maps and one logit: the difference of its two softmax outputs."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs, outputs in pairwise(WIDTHS):
            layers += [nn.Conv2d(inputs, outputs, 3), nn.ReLU(inplace=True)]
            layers += [nn.Conv2d(outputs, outputs, 3), nn.ReLU(inplace=True), nn.MaxPool2d(2)]
        layers.append(nn.Flatten())
        for inputs, outputs in pairwise([WIDTHS[-1] * LAST_SIDE**2, 4096, 1024]):
            layers += [nn.Linear(inputs, outputs), nn.ReLU(inplace=True)]
        # With PyTorch's own start, the signal fades before it is through ten plain layers.
        for layer in layers:
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.kaiming_uniform_(layer.weight, nonlinearity="relu")
        self.layers = nn.Sequential(*layers, nn.Linear(1024, 2))

    def forward(self, pixels: Tensor) -> tuple[None, Tensor]:
        return None, self.layers((shrink(pixels).to(pixels.dtype) - 0.5) * 2).float().diff(dim=1)


def shrink(pixels: Tensor) -> Tensor:
    if pixels.shape[2:] == (SIDE, SIDE):
        return pixels
    return functional.interpolate(pixels.float(), (SIDE, SIDE), mode="bilinear", antialias=True)
