"""Two gloo workers, and checkpoints on S3 through a kill."""

import os
import signal
import subprocess
from contextlib import suppress

import psutil
import pytest
import torch

from screening.cluster.session import ray_session
from screening.errors import UsageError
from screening.models.model import load_model
from screening.training import worker
from screening.training.inputs import read_inputs
from screening.training.ray_train import Placement, train_network
from screening.training.recipe import read_recipe
from tests.archives import SCREENING, screening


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
    first, second = (torch.load(folder / f"{rank}.pt") for rank in (0, 1))
    assert first["backend"] == "gloo" and len(first["pixels"]) == 2 * 3 * 4
    assert all(set(a).isdisjoint(b) for a, b in zip(first["picks"], second["picks"], strict=True))
    assert set(first["pixels"]) & set(second["pixels"]) <= {0}
    torch.testing.assert_close(first["weights"], second["weights"], rtol=0, atol=0)
    assert (model.weights()[0]["classify.bias"] != -5).all(), "it has learned"


def test_a_killed_training_resumes_from_s3(recipe, s3, bucket):
    output = recipe.parent / "spots.safetensors"
    command = ["train", recipe, "--cpus", 1, "--output", output, "--set", "schedule.rounds=6"]
    refused = screening(*command, "--checkpoints", "s3://no-such/place")
    assert refused.returncode == 2 and "no bucket" in refused.stderr

    command += ["--checkpoints", f"{bucket}/checkpoints"]
    with psutil.Popen([*SCREENING, *map(str, command)], stdout=subprocess.PIPE, text=True) as first:
        # Ray records a checkpoint a moment after the round.
        assert any(line.startswith("Round 3") for line in first.stdout)
        for process in (first, *first.children(recursive=True)):
            with suppress(ProcessLookupError):
                os.kill(process.pid, signal.SIGKILL)
    assert not output.exists()
    again = screening(*command)
    assert again.returncode == 0, again.stderr
    assert "Resuming after round" in again.stdout and "Round 1 " not in again.stdout
    assert "Round 6 of 6" in again.stdout and load_model(output).classes == ("spot",)
    assert [name for name in s3.find(bucket) if name.endswith("state.pt")]
