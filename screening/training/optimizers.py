"""The optimizer and its learning rate."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from screening.training.recipe import Schedule

WARM_UP = 0.03
"""The share of training over which the rate rises, before it falls along a cosine."""

MAX_GRADIENT = 1.0
MOMENTUM = 0.9

MUON_MIN_SIDE = 16
"""Narrower weights are a network's input, output or depthwise layers, which stay with AdamW."""
MUON_MAX_SIDE = 1024
"""So do wide dense layers, for which one step of Muon would take minutes."""


class Optimizer:
    """Updates a network's trainable weights as the schedule says."""

    def __init__(
        self,
        network: nn.Module,
        schedule: Schedule,
        steps_per_round: int,
        shares: Mapping[Tensor, float],
    ) -> None:
        """`shares` are those of the learning rate, for the weights that do not get all of it."""
        self._schedule, self._steps_per_round = schedule, steps_per_round
        self._weights = [weight for weight in network.parameters() if weight.requires_grad]
        muon = schedule.optimizer == "muon"
        # Muon takes matrices, so it gets flat views that share the convolutions' memory.
        self._views: dict[Tensor, Tensor] = {
            weight: nn.Parameter(_as_matrix(weight.data))
            for weight in self._weights
            if muon and weight.ndim > 1 and MUON_MIN_SIDE <= min(weight.shape[:2]) <= MUON_MAX_SIDE
        }

        def grouped(weights: Mapping[Tensor, Tensor]) -> list[dict[str, Any]]:
            groups = defaultdict(list)
            for weight, stepped in weights.items():
                groups[shares.get(weight, 1.0), weight.ndim > 1].append(stepped)
            return [
                {"params": each, "share": share, "weight_decay": schedule.weight_decay * decays}
                for (share, decays), each in groups.items()
            ]

        groups = grouped({weight: weight for weight in self._weights if weight not in self._views})
        self._parts: list[torch.optim.Optimizer] = [
            torch.optim.SGD(groups, momentum=MOMENTUM, fused=True)
            if schedule.optimizer == "sgd"
            else torch.optim.AdamW(groups, fused=True)
        ]
        if self._views:
            muon_groups = grouped(self._views)
            self._parts.append(torch.optim.Muon(muon_groups, adjust_lr_fn="match_rms_adamw"))

    def update(self, step: int) -> None:
        """Apply the gradients, and clear them."""
        nn.utils.clip_grad_norm_(self._weights, MAX_GRADIENT)
        for weight, view in self._views.items():
            view.grad = None if weight.grad is None else _as_matrix(weight.grad)
        rate = learning_rate(self._schedule, (step + 0.5) / self._steps_per_round)
        for part in self._parts:
            for group in part.param_groups:
                group["lr"] = rate * group["share"]
            part.step()
        for weight in self._weights:
            weight.grad = None

    def state_dict(self) -> list[dict[str, Any]]:
        return [part.state_dict() for part in self._parts]

    def load_state_dict(self, states: list[dict[str, Any]]) -> None:
        for part, state in zip(self._parts, states, strict=True):
            part.load_state_dict(state)


def learning_rate(schedule: Schedule, rounds_done: float) -> float:
    if schedule.decay is not None:
        return float(schedule.learning_rate * schedule.decay ** int(rounds_done))
    done = rounds_done / schedule.rounds
    return schedule.learning_rate * min(done / WARM_UP, (1 + math.cos(math.pi * done)) / 2)


def _as_matrix(weight: Tensor) -> Tensor:
    return weight.movedim(1, -1).view(len(weight), -1)
