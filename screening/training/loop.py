"""The one training loop. It knows neither Ray nor what is being learned."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from screening.errors import UsageError
from screening.models.model import Model
from screening.models.precision import low_precision
from screening.models.settings import ModelSettings
from screening.training.optimizers import Optimizer
from screening.training.recipe import Schedule


class TrainingTask(ABC):
    """What a network is to learn: its batches, its loss and its measure of success."""

    network: nn.Module
    settings: ModelSettings
    """Of the model that it makes."""
    remark: str | None = None
    """What the user should know about its data."""
    examples: int
    """How many there are to train on. Showing each once is an epoch."""
    inputs = 1
    """How many tensors the network takes."""

    @abstractmethod
    def batch(self, picks: NDArray[np.intp], random: np.random.Generator) -> tuple[Tensor, ...]:
        """The network's inputs, then the targets, for the examples with these numbers.

        A task that weighs its examples draws as many of its own choice.
        """

    @abstractmethod
    def loss(self, output: Any, targets: list[Tensor]) -> Tensor: ...

    @abstractmethod
    def validate(self, device: torch.device) -> dict[str, float]:
        """Measures by name. The first picks the best state: the highest, or the lowest `loss`."""

    def model(self, weights: dict[str, Tensor]) -> Model:
        """The model file for a state of the network."""
        return Model.from_parts(self.settings, [{k: v.numpy() for k, v in weights.items()}])

    def complete(self, batch: list[Tensor]) -> list[Tensor]:
        """The batch with the targets that are made on the device."""
        return batch

    def rate_shares(self) -> dict[Tensor, float]:
        """The weights that get only a share of the learning rate."""
        return {}

    def start_round(self, done: float, device: torch.device) -> None:  # noqa: B027
        """Called before each round, with the share of training that is done."""


@dataclass
class Batches(Dataset[tuple[Tensor, ...]]):
    """One round's batches. Each has its own seed, so it is the same whichever process makes it."""

    task: TrainingTask
    picks: NDArray[np.intp]
    """(step, example)."""
    seeds: list[int]

    def __len__(self) -> int:
        return len(self.picks)

    def __getitem__(self, step: int) -> tuple[Tensor, ...]:
        return self.task.batch(self.picks[step], np.random.default_rng([*self.seeds, 1 + step]))


@dataclass
class Checkpoint:
    """All that is needed to go on after a kill."""

    losses: list[float] = field(default_factory=list)
    validations: list[dict[str, float]] = field(default_factory=list)
    seconds: float = 0.0
    weights: dict[str, Tensor] = field(default_factory=dict)
    kept_weights: dict[str, Tensor] = field(default_factory=dict)
    optimizer: list[dict[str, Any]] = field(default_factory=list)


def fit(
    task: TrainingTask,
    schedule: Schedule,
    seed: int,
    device: torch.device,
    state: Checkpoint,
    loaders: int = 0,
) -> Iterator[Checkpoint]:
    """Train the rounds that `state` lacks, yielding it after each.

    In a process group, each worker gets its own part of a batch and the gradients are averaged.
    `loaders` is the number of processes that make batches ahead.
    """
    network = task.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    steps = schedule.steps_per_round or -(-task.examples // schedule.batch)
    optimizer = Optimizer(network, schedule, steps, task.rate_shares())
    if state.weights:
        network.load_state_dict(state.weights)
        optimizer.load_state_dict(state.optimizer)
    rank, workers, forward = 0, 1, network
    if torch.distributed.is_initialized() and torch.distributed.get_world_size() > 1:
        rank, workers = torch.distributed.get_rank(), torch.distributed.get_world_size()
        forward = nn.parallel.DistributedDataParallel(network)

    for round_ in range(len(state.losses), schedule.rounds):
        started = time.monotonic()
        network.eval()
        with torch.no_grad(), low_precision(device):
            task.start_round(round_ / schedule.rounds, device)
        network.train()
        order = np.random.default_rng([seed, round_]).permutation(task.examples)
        dealt = np.resize(order, (steps, workers, max(1, schedule.batch // workers)))
        seeds = [seed, round_, 1 + rank]
        torch.manual_seed(np.random.default_rng(seeds).integers(2**63))
        batches = Batches(task, dealt[:, rank], seeds)
        loader = DataLoader(batches, None, num_workers=loaders, pin_memory=device.type == "cuda")
        total = torch.zeros((), device=device)
        for step, batch in enumerate(loader):
            tensors = task.complete([tensor.to(device, non_blocking=True) for tensor in batch])
            with low_precision(device):
                output = forward(*tensors[: task.inputs])
            loss = task.loss(output, tensors[task.inputs :])
            loss.backward()
            optimizer.update(round_ * steps + step)
            total += loss.detach()
        if not total.isfinite():
            raise UsageError("The loss is no longer a number. Lower schedule.learning_rate.")
        if workers > 1:
            # Each worker's batch norms have seen only its own part of the last batch.
            for buffer in network.buffers():
                torch.distributed.broadcast(buffer, 0)

        network.eval()
        with torch.no_grad(), low_precision(device):
            state.validations.append(task.validate(device))
        state.weights = {key: value.cpu().clone() for key, value in network.state_dict().items()}
        if schedule.keep == "last" or best_round(state.validations) == round_:
            state.kept_weights = state.weights
        state.optimizer = optimizer.state_dict()
        state.losses.append(total.item() / steps)
        state.seconds += time.monotonic() - started
        yield state


def best_round(validations: list[dict[str, float]]) -> int:
    """Counted from 0. The latest of equals, and so the last where nothing could be measured."""
    name = next(iter(validations[0]), "")
    merits = np.array([each.get(name, 0.0) for each in validations]) * (-1 if name == "loss" else 1)
    return len(merits) - 1 - int(np.nan_to_num(merits[::-1], nan=-np.inf).argmax())
