"""The whole-image paper's baselines: XGBoost on classical features."""

from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor, nn

from screening.errors import UsageError
from screening.models.papers.classical_features import RESPONSES, classical_features


class BoostedTrees(nn.Module):
    """Frames in 0..1 to no maps and one logit. Its weights are XGBoost's own file, as bytes."""

    trees: Tensor

    def __init__(self, features: str, size: int) -> None:
        super().__init__()
        if find_spec("xgboost") is None:
            raise UsageError('This model needs XGBoost. In the checkout: pip install ".[train]"')
        if features not in RESPONSES:
            raise ValueError(f"the features {features!r} are not one of {', '.join(RESPONSES)}")
        from xgboost import Booster

        self.features, self.booster = features, Booster({"nthread": 1})
        self.register_buffer("trees", torch.zeros(size, dtype=torch.uint8))
        self.register_load_state_dict_post_hook(
            lambda *_: self.booster.load_model(bytearray(self.trees.numpy()))
        )

    def forward(self, pixels: Tensor) -> tuple[None, Tensor]:
        frames = pixels.permute(0, 2, 3, 1).cpu().numpy()
        rows = np.stack([classical_features(frame, self.features) for frame in frames])
        logits = self.booster.inplace_predict(rows, predict_type="margin")
        return None, torch.tensor(logits, device=pixels.device)[:, None]
