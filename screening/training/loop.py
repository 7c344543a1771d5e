"""The one training loop. It knows neither Ray nor what is being learned."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from screening.network.model import Model
from screening.network.precision import low_precision
from screening.training.optimizers import Optimizer
from screening.training.recipe import Schedule


class Task(ABC):
    """What a network is to learn: its batches, its loss and its measure of success."""

    network: nn.Module
    measure: str
    """The name of what `validate` returns."""

    @abstractmethod
    def batch(self, size: int, random: np.random.Generator) -> tuple[Tensor, ...]:
        """The network's input, then the targets."""

    @abstractmethod
    def loss(self, output: Any, targets: list[Tensor]) -> Tensor: ...

    @abstractmethod
    def validate(self, device: torch.device) -> float:
        """Higher is better."""

    @abstractmethod
    def model(self, weights: dict[str, Tensor]) -> Model:
        """The model file for a state of the network."""

    def start_round(self, done: float, device: torch.device) -> None:  # noqa: B027
        """Called before each round, with the share of training that is done."""


@dataclass
class State:
    """All that is needed to go on after a kill."""

    losses: list[float] = field(default_factory=list)
    validations: list[float] = field(default_factory=list)
    weights: dict[str, Tensor] = field(default_factory=dict)
    kept_weights: dict[str, Tensor] = field(default_factory=dict)
    optimizer: list[dict[str, Any]] = field(default_factory=list)


def fit(
    task: Task, schedule: Schedule, seed: int, device: torch.device, state: State
) -> Iterator[State]:
    """Train the rounds that `state` lacks, yielding it after each.

    In a process group, each worker draws its own samples and the gradients are averaged.
    """
    network = task.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = Optimizer(network, schedule)
    if state.weights:
        network.load_state_dict(state.weights)
        optimizer.load_state_dict(state.optimizer)
    rank, workers, forward = 0, 1, network
    if torch.distributed.is_initialized() and torch.distributed.get_world_size() > 1:
        rank, workers = torch.distributed.get_rank(), torch.distributed.get_world_size()
        forward = nn.parallel.DistributedDataParallel(network)

    for round_ in range(len(state.losses), schedule.rounds):
        network.eval()
        with torch.no_grad(), low_precision(device):
            task.start_round(round_ / schedule.rounds, device)
        network.train()
        random = np.random.default_rng([seed, round_, rank])
        torch.manual_seed(random.integers(2**63))
        total = 0.0
        for step in range(schedule.steps_per_round):
            batch = task.batch(max(1, schedule.batch // workers), random)
            inputs, *targets = (tensor.to(device) for tensor in batch)
            with low_precision(device):
                output = forward(inputs)
            loss = task.loss(output, targets)
            loss.backward()
            optimizer.update(round_ * schedule.steps_per_round + step)
            total += loss.item()

        network.eval()
        with torch.no_grad(), low_precision(device):
            validation = task.validate(device)
        state.weights = {key: value.cpu().clone() for key, value in network.state_dict().items()}
        if schedule.keep == "last" or validation >= max(state.validations, default=validation):
            state.kept_weights = state.weights
        state.optimizer = optimizer.state_dict()
        state.losses.append(total / schedule.steps_per_round)
        state.validations.append(validation)
        yield state
