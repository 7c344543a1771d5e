"""A real cluster. Its head has the one core, and the other node a pretended GPU."""

import os
import signal
import subprocess
from contextlib import suppress

import numpy as np
import psutil
import pytest

from infra.local_cluster import CHECKOUT, Node, ray_cluster
from screening import screen_archive
from screening.demo import diseased_retina
from screening.job.operators import DEVICE_VARIABLE
from screening.models.model import load_model
from screening.results.folder import ResultsFolder
from tests.archives import (
    PATIENCE_SECONDS,
    faults,
    fill,
    photograph,
    rows_of,
    screening,
    wait_until,
)
from tests.pictures import encode


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    return tmp_path_factory.mktemp("gate")


@pytest.fixture(scope="module")
def cluster(gate, short_folder):
    # Ray's own wait before it gives a node up would take most of these tests' time.
    quick = {"RAY_health_check_period_ms": "1000", "RAY_health_check_initial_delay_ms": "1000"}
    nodes = [
        Node(variables={"TEST_NODE": "cores"}),
        Node(cpus=0, gpus=1, variables={"TEST_NODE": "gpu", DEVICE_VARIABLE: "cpu"}),
    ]
    with ray_cluster(short_folder, faults(gate) | quick, nodes) as started:
        yield started


def submit(cluster, *entrypoint, working_dir=False):
    return subprocess.Popen(
        cluster.submit(*map(str, entrypoint), working_dir=working_dir),
        cwd=CHECKOUT,
        env=os.environ | cluster.environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def run(cluster, *arguments):
    return screening("run", *arguments, "--address", cluster.address, env=cluster.environment)


def processes_of(node):
    return [psutil.Process(node.pid), *psutil.Process(node.pid).children(recursive=True)]


def test_the_local_cluster_listens_on_loopback_only(cluster):
    listening = set()
    for process in (each for node in cluster.nodes for each in processes_of(node)):
        with suppress(psutil.NoSuchProcess):
            listening |= {c.laddr.ip for c in process.net_connections() if c.status == "LISTEN"}
    assert {ip.removeprefix("::ffff:") for ip in listening} == {"127.0.0.1"}


def test_an_output_that_would_vanish_fails_the_job(cluster, tmp_path):
    fill(tmp_path, 1)
    job = submit(cluster, "python", "jobs/screen_archive.py", tmp_path, "out", working_dir=True)
    log, _ = job.communicate(timeout=PATIENCE_SECONDS)
    assert job.returncode != 0
    assert "vanishes with the job" in log


def test_one_nodes_core_feeds_the_others_gpu_and_each_photograph_gets_its_own_result(
    cluster, gate, tmp_path
):
    (source := tmp_path / "in").mkdir()
    for number in range(12):
        turned = np.rot90(diseased_retina(number, 3 * number), number)
        cut = turned[60 * (number % 3) :]  # So that a block holds frames of several sizes.
        (source / f"{number:02}.jpg").write_bytes(encode(cut.copy()) + b"WHERE")
    (source / "07 damaged.jpg").write_bytes(photograph()[:2000])
    in_floats = load_model().replace(ranges=())  # As a GPU runs it.
    screen_archive(source, tmp_path / "alone", model=in_floats, ray=False)

    done = run(cluster, source, tmp_path / "out")
    assert done.returncode == 0, done.stderr
    assert "Ray has started, with 1 CPUs and 1 GPUs" in done.stderr
    assert [marker.stem for marker in gate.glob("*.node")] == ["cores"]

    expected, found = rows_of(tmp_path / "alone"), rows_of(tmp_path / "out")
    for column in ("sha256", "action", "reason"):
        assert {p: r[column] for p, r in found.items()} == {
            p: r[column] for p, r in expected.items()
        }
    judged = [path for path, row in expected.items() if row["features"]]
    ours, theirs = (
        np.array([[value for _, value in sorted(rows[path]["features"])] for path in judged])
        for rows in (expected, found)
    )
    distances = np.abs(ours[:, None] - theirs).mean(axis=2)
    assert len(judged) == 12
    assert distances.argmin(axis=1).tolist() == list(range(12))
    assert distances.diagonal().max() < 0.05


def test_workers_that_cannot_reach_the_output_hand_their_rows_to_the_driver(
    cluster, bucket, tmp_path, model_file
):
    """Only the driver has the credentials."""
    fill(tmp_path, 12)
    done = run(cluster, tmp_path, f"{bucket}/out", "--model", model_file, "--gpus", 0)
    assert done.returncode == 0, done.stderr
    assert [row["status"] for row in rows_of(f"{bucket}/out").values()] == ["ok"] * 12


def test_a_cluster_that_cannot_grow_refuses_what_it_lacks(cluster, tmp_path, model_file):
    fill(tmp_path / "in", 1)
    done = run(cluster, tmp_path / "in", tmp_path / "out", "--model", model_file, "--gpus", 2)
    assert done.returncode == 2
    assert "Ray can have at most 1" in done.stderr


def test_a_node_that_joins_is_used_and_its_death_costs_no_row(cluster, gate, tmp_path, model_file):
    for path in fill(tmp_path / "in", 40):
        path.write_bytes(photograph("HOLD"))
    arguments = (tmp_path / "in", tmp_path / "out", "--model", model_file, "--gpus", 0)
    job = submit(cluster, "jobs/screen_archive.py", *arguments)

    def held(count):
        wait_until(lambda: len(list(gate.glob("*.pid"))) == count or job.poll() is not None)

    try:
        held(1)
        cluster.add(Node())
        held(2)
        for process in processes_of(cluster.nodes[-1]):
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signal.SIGKILL)
        (gate / "open").touch()
        log, _ = job.communicate(timeout=PATIENCE_SECONDS)
    finally:
        job.kill()
    assert job.returncode == 0, log
    assert "Traceback" not in log
    assert [row["status"] for row in rows_of(tmp_path / "out").values()] == ["ok"] * 40
    assert ResultsFolder.open(tmp_path / "out").runs()[-1].counts.screened == 40
