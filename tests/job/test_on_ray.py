"""Both wirings on one private Ray, which is told that it has a GPU."""

import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from unittest import mock

import psutil
import pytest
import ray

from screening import UsageError, screen_archive
from screening.cluster.session import ray_session
from screening.job import ray_data, resources
from screening.job.operators import DEVICE_VARIABLE
from screening.job.resources import check_workers_can_read
from tests.archives import faults, fill, photograph, rows_of, tiny_model, wait_until


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gate")
    with (
        mock.patch.dict(os.environ, faults(folder) | {DEVICE_VARIABLE: "cpu"}),
        mock.patch("sys.path", [faults(folder)["PYTHONPATH"], *sys.path]),
        mock.patch("ray.init", partial(ray.init, num_gpus=1)),
        ray_session(cpus=2),
    ):
        yield folder


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """A folder, and what screening it without Ray gives."""
    folder = tmp_path_factory.mktemp("archive")
    fill(folder / "in", 30)
    (folder / "in/damaged.jpg").write_bytes(photograph()[:2000])
    screen_archive(folder / "in", folder / "out", model=tiny_model(), ray=False)
    return folder / "in", rows_of(folder / "out")


def findings(rows):
    names = ("sha256", "action", "reason", "spot_score", "file_version")
    return {path: [row[name] for name in names] for path, row in rows.items()}


@pytest.mark.parametrize("gpus", [0, 1])
def test_ray_gives_the_rows_that_one_process_gives(gate, archive, tmp_path, monkeypatch, gpus):
    source, expected = archive
    monkeypatch.setattr(ray_data, "DATASET_FILES", 31 if gpus else 20)
    run = screen_archive(source, tmp_path, model=tiny_model(), ray=True, gpus=gpus)
    assert run.counts.screened == len(expected)
    close = {path: pytest.approx(row, abs=0.01) for path, row in findings(expected).items()}
    assert findings(rows_of(tmp_path)) == close


def test_a_dead_worker_and_a_deadly_file_lose_no_row(gate, tmp_path):
    paths = fill(tmp_path / "in", 20)
    paths[0].write_bytes(photograph("HOLD"))
    paths[1].write_bytes(photograph("POISON"))

    def kill_a_worker():
        (marker,) = wait_until(lambda: list(gate.glob("*.pid")))
        psutil.Process(int(marker.stem)).parent().send_signal(signal.SIGKILL)
        (gate / "open").touch()

    with ThreadPoolExecutor() as pool:
        killing = pool.submit(kill_a_worker)
        run = screen_archive(
            tmp_path / "in", tmp_path / "out", model=tiny_model(), ray=True, gpus=0
        )
        killing.result()
    reasons = {path: row["reason"] for path, row in rows_of(tmp_path / "out").items()}
    assert reasons == dict.fromkeys(map(str, paths)) | {str(paths[1]): "crashed"}
    assert run.counts.screened == 20


def test_a_dead_gpu_actor_costs_only_its_own_batches(gate, tmp_path, monkeypatch):
    monkeypatch.setattr(ray_data, "BLOCK_FILES", 4)
    for marker in [*gate.glob("*.pid"), *gate.glob("open")]:
        marker.unlink()
    paths = fill(tmp_path / "in", 40)
    paths[0].write_bytes(photograph("HOLD"))
    os.utime(paths[0], (0, 0))  # The oldest file comes last.

    def actors():
        found = psutil.Process().children(recursive=True)
        return {each for each in found if is_gpu_actor(each)}

    def kill_an_actor():
        try:
            wait_until(lambda: list((tmp_path / "out/staging").glob("*.batch")))
            victim, survivor = wait_until(lambda: len(found := actors()) == 2 and found)
            victim.kill()
            wait_until(lambda: actors() - {victim, survivor})
            return survivor.is_running()
        finally:
            (gate / "open").touch()

    with ThreadPoolExecutor() as pool:
        killing = pool.submit(kill_an_actor)
        run = screen_archive(tmp_path / "in", tmp_path / "out", model=tiny_model(), gpus=1)
        assert killing.result()
    assert [row["status"] for row in rows_of(tmp_path / "out").values()] == ["ok"] * 40
    assert run.counts.screened == 40


def is_gpu_actor(process):
    with suppress(psutil.Error):
        return "Predict" in " ".join(process.cmdline())


def test_gpus_that_cannot_come_are_refused_at_once(gate, archive, tmp_path, monkeypatch):
    monkeypatch.setattr(resources, "NOTICE_SECONDS", 0)
    with pytest.raises(UsageError, match="at most 1"):
        screen_archive(archive[0], tmp_path, model=tiny_model(), gpus=2)


def test_a_node_must_see_one_of_the_files(gate, archive, tmp_path):
    check_workers_can_read([f"{tmp_path}/gone.jpg", f"{archive[0]}/000.jpg"])
    with pytest.raises(UsageError, match="cannot see the source"):
        check_workers_can_read([f"{tmp_path}/gone.jpg"])
