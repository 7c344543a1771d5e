"""Both wirings on one private Ray, which is told that it has a GPU."""

import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest import mock

import psutil
import pytest
import ray

from screening import UsageError, screen_archive
from screening.cluster.session import ray_session
from screening.job import dataset
from screening.job.resources import check_workers_can_read
from tests.archives import faults, fill, photograph, rows_of, tiny_model, wait_until


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gate")
    with (
        mock.patch.dict(os.environ, faults(folder)),
        mock.patch("sys.path", [faults(folder)["PYTHONPATH"], *sys.path]),
        mock.patch("ray.init", partial(ray.init, num_gpus=1)),
        ray_session(cpus=2, lean=True),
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
    monkeypatch.setattr(dataset, "WAVE_BATCHES", 3)
    monkeypatch.setattr(dataset, "WAVE_BATCHES_PER_CPU", 1)
    run = screen_archive(source, tmp_path, model=tiny_model(), ray=True, gpus=gpus)
    assert run.counts.screened == len(expected)
    close = {path: pytest.approx(row, abs=0.01) for path, row in findings(expected).items()}
    assert findings(rows_of(tmp_path)) == close


def test_a_dead_actor_and_a_deadly_file_lose_no_row(gate, tmp_path):
    paths = fill(tmp_path / "in", 20)
    paths[0].write_bytes(photograph("HOLD"))
    paths[1].write_bytes(photograph("POISON"))

    def kill_an_actor():
        (marker,) = wait_until(lambda: list(gate.glob("*.pid")))
        psutil.Process(int(marker.stem)).parent().send_signal(signal.SIGKILL)
        (gate / "open").touch()

    with ThreadPoolExecutor() as pool:
        killing = pool.submit(kill_an_actor)
        run = screen_archive(
            tmp_path / "in", tmp_path / "out", model=tiny_model(), ray=True, gpus=0
        )
        killing.result()
    reasons = {path: row["reason"] for path, row in rows_of(tmp_path / "out").items()}
    assert reasons == dict.fromkeys(map(str, paths)) | {str(paths[1]): "crashed"}
    assert run.counts.screened == 20


def test_gpus_that_cannot_come_are_refused_at_once(gate, archive, tmp_path):
    with pytest.raises(UsageError, match="at most 1"):
        screen_archive(archive[0], tmp_path, model=tiny_model(), gpus=2)


def test_a_node_must_see_one_of_the_files(gate, archive, tmp_path):
    check_workers_can_read([f"{tmp_path}/gone.jpg", f"{archive[0]}/000.jpg"])
    with pytest.raises(UsageError, match="cannot see the source"):
        check_workers_can_read([f"{tmp_path}/gone.jpg"])
