"""Two gloo workers."""

import pytest
import torch

from screening.cluster.session import ray_session
from screening.errors import UsageError
from screening.training import worker
from screening.training.inputs import read_inputs
from screening.training.ray_train import Placement, train_network
from screening.training.recipe import read_recipe


def test_two_workers_see_different_samples_and_end_with_equal_weights(recipe, monkeypatch):
    folder = recipe.parent
    changes = ["workers=2", "gpu=true", "schedule.rounds=2", "schedule.steps_per_round=3"]
    recipe = read_recipe(recipe, changes)

    def watched(config):
        from screening.training import worker

        build, seen = worker.build_task, {"picks": [], "pixels": []}

        def build_watched(*arguments):
            seen["task"] = task = build(*arguments)
            batch = task.batch

            def watched_batch(picks, random):
                tensors = batch(picks, random)
                seen["picks"].append(picks.tolist())
                seen["pixels"] += [patch.sum().item() for patch in tensors[0]]
                return tensors

            task.batch = watched_batch
            return task

        worker.build_task = build_watched
        worker.train_worker(config)
        seen["weights"] = seen.pop("task").network.state_dict()
        seen["backend"] = str(torch.distributed.get_backend())
        torch.save(seen, folder / f"{torch.distributed.get_rank()}.pt")

    monkeypatch.setattr(worker, "train_worker", watched)
    inputs, checkpoints = read_inputs(recipe), str(folder / "checkpoints")
    with ray_session(cpus=2):
        if torch.cuda.device_count() == 0:
            with pytest.raises(UsageError, match="Add --cpu"):
                train_network(recipe, inputs, Placement(checkpoints), print)
        model, _ = train_network(recipe, inputs, Placement(checkpoints, gpu=False), print)
        monkeypatch.undo()
        said = []
        again, _ = train_network(
            recipe, inputs, Placement(checkpoints, None, 1, gpu=False), said.append
        )
    assert said[-1] == "Resuming after round 2 of 2" and again.label == model.label
    first, second = (torch.load(folder / f"{rank}.pt") for rank in (0, 1))
    assert first["backend"] == "gloo" and len(first["pixels"]) == 2 * 3 * 4
    assert all(set(a).isdisjoint(b) for a, b in zip(first["picks"], second["picks"], strict=True))
    assert set(first["pixels"]) & set(second["pixels"]) <= {0}
    torch.testing.assert_close(first["weights"], second["weights"], rtol=0, atol=0)
    assert (model.weights()[0]["classify.bias"] != -5).all(), "it has learned"
