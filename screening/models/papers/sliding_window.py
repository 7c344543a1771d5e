"""The method of Lam et al. (2018): an image classifier, run on one window after another."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from screening.models.prediction import MAP_STRIDE, NO_LESION

PATCH = 128
"""The classifier's input. Windows and patches of other sizes are resized to it."""

BACKBONES: dict[str, dict[str, Any]] = {
    "alexnet": {},
    "vgg16": {},
    "googlenet": {"aux_logits": False, "init_weights": False, "dropout": 0.5},
    "resnet18": {},
    "inception_v3": {"aux_logits": False, "init_weights": False},
}
"""The networks that the paper compares, with torchvision's options for each."""

DENSE_INPUTS = {"alexnet": 256 * 3 * 3, "vgg16": 512 * 4 * 4}
"""What a patch leaves for the first dense layer. torchvision would stretch it to a larger size."""

CONTRAST_GAIN = 12.0
"""Gives a typical lesion a height of about 1."""
WINDOWS_AT_ONCE = {"cpu": 8, "cuda": 256}


class PatchClassifier(nn.Module):
    """(batch, 3, PATCH, PATCH) RGB in 0..1 to softmax logits: normal, then each class."""

    def __init__(self, classes: int, backbone: str) -> None:
        super().__init__()
        # Importing torchvision takes as long as importing PyTorch, and no other model needs it.
        from torchvision.models import get_model

        if backbone not in BACKBONES:
            raise ValueError(f"the backbone {backbone!r} is not one of {', '.join(BACKBONES)}")
        self.backbone = get_model(backbone, num_classes=1 + classes, **BACKBONES[backbone])
        if inputs := DENSE_INPUTS.get(backbone):
            self.backbone.avgpool = nn.Identity()
            first = next(i for i, m in enumerate(self.backbone.classifier) if hasattr(m, "weight"))
            self.backbone.classifier[first] = nn.Linear(inputs, 4096)

    def forward(self, patches: Tensor) -> Tensor:
        output = self.backbone(_contrast(patches).contiguous(memory_format=torch.channels_last))
        logits: Tensor = getattr(output, "logits", output)
        return logits


class SlidingWindow(nn.Module):
    """Frames in 0..1 to (batch, class, height / 2, width / 2) logits.

    Each place takes the value of the window whose center is nearest. The sigmoid of a logit is
    that window's softmax probability of the class.
    """

    def __init__(self, classes: int, backbone: str, window: int, stride: int) -> None:
        super().__init__()
        if not 0 < stride <= window:
            raise ValueError("the stride must be from 1 to the window's side")
        self.classifier = PatchClassifier(classes, backbone)
        self.classes, self.window, self.stride = classes, window, stride

    def forward(self, pixels: Tensor) -> Tensor:
        return torch.stack([self._slide(frame) for frame in pixels])

    def _slide(self, frame: Tensor) -> Tensor:
        windows = frame.unfold(1, self.window, self.stride).unfold(2, self.window, self.stride)
        windows = windows.movedim(0, 2)
        rows, columns = (self._nearest(side, frame.device) for side in frame.shape[1:])
        cells = frame.new_full((*windows.shape[:2], self.classes), NO_LESION, dtype=torch.float32)
        # The windows of the black corners would be blanked anyway.
        y, x = frame[:, ::MAP_STRIDE, ::MAP_STRIDE].any(dim=0).nonzero().T
        wanted = torch.zeros_like(cells[..., 0], dtype=torch.bool)
        wanted[rows[y], columns[x]] = True
        at_once = WINDOWS_AT_ONCE[frame.device.type] * PATCH**2 // max(self.window, PATCH) ** 2
        for places in wanted.nonzero().split(max(at_once, 1)):
            patches = windows[places[:, 0], places[:, 1]]
            if self.window != PATCH:
                resized = functional.interpolate(
                    patches.float(), (PATCH, PATCH), mode="bilinear", antialias=True
                )
                patches = resized.to(patches.dtype)
            cells[places[:, 0], places[:, 1]] = _one_against_rest(self.classifier(patches).float())
        return cells.movedim(2, 0)[:, rows][:, :, columns]

    def _nearest(self, side: int, device: torch.device) -> Tensor:
        """Along one axis, the window that is nearest to each place of the map."""
        places = torch.arange(0, side, MAP_STRIDE, device=device) + MAP_STRIDE / 2
        nearest = ((places - self.window / 2) / self.stride).round().long()
        return nearest.clamp(0, (side - self.window) // self.stride)


def _contrast(patches: Tensor) -> Tensor:
    """Each patch against its own mean color, and 0 where it is black.

    A lesion differs from its surroundings by a few levels, and one retina from another by a
    hundred. From a thousand patches, a network does not learn to look past that by itself.
    """
    levels = patches.float()
    lit = (levels[:, :1] > 0).float()
    mean = levels.sum((2, 3), keepdim=True) / lit.sum((2, 3), keepdim=True).clamp_min(1)
    gain = CONTRAST_GAIN / (mean.mean(1, keepdim=True) + 0.05)
    return ((levels - mean).mul_(gain).clamp_(-4, 4) * lit).to(patches.dtype)


def _one_against_rest(logits: Tensor) -> Tensor:
    """The log odds of each class but the first."""
    own = torch.eye(logits.shape[1], dtype=torch.bool, device=logits.device)
    return (logits - logits[:, None].masked_fill(own, -torch.inf).logsumexp(dim=2))[:, 1:]
