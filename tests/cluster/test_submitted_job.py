"""`ray job submit` to a real cluster of two nodes."""

import os
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from infra.local_cluster import CHECKOUT, ray_cluster
from tests.archives import PATIENCE_SECONDS, faults, fill, photograph, rows_of, wait_until


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    return tmp_path_factory.mktemp("gate")


@pytest.fixture(scope="module")
def cluster(gate):
    # Ray's own wait before it gives a node up would take most of this test's time.
    quick = {"RAY_health_check_period_ms": "1000", "RAY_health_check_initial_delay_ms": "1000"}
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as folder,
        ray_cluster(Path(folder), faults(gate) | quick) as started,
    ):
        yield started


def submit(cluster, *entrypoint, working_dir):
    return subprocess.Popen(
        cluster.submit(*map(str, entrypoint), working_dir=working_dir),
        cwd=CHECKOUT,
        env=os.environ | cluster.environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def test_the_local_cluster_listens_on_loopback_only(cluster):
    processes = [p for node in cluster.nodes for p in psutil.Process(node.pid).children(True)]
    listening = set()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            listening |= {c.laddr.ip for c in process.net_connections() if c.status == "LISTEN"}
    assert {ip.removeprefix("::ffff:") for ip in listening} == {"127.0.0.1"}


def test_an_output_that_would_vanish_fails_the_job(cluster, tmp_path):
    fill(tmp_path, 1)
    job = submit(cluster, "python", "jobs/screen_archive.py", tmp_path, "out", working_dir=True)
    log, _ = job.communicate(timeout=PATIENCE_SECONDS)
    assert job.returncode != 0
    assert "vanishes with the job" in log


def test_the_job_outlives_one_of_its_two_nodes(cluster, gate, tmp_path, model_file):
    paths = fill(tmp_path / "in", 40)
    for path in paths:
        path.write_bytes(photograph("HOLD"))
    arguments = (tmp_path / "in", tmp_path / "out", "--model", model_file)
    job = submit(cluster, "jobs/screen_archive.py", *arguments, working_dir=False)
    try:
        wait_until(lambda: len(list(gate.glob("*.pid"))) == 2 or job.poll() is not None)
        node = psutil.Process(cluster.nodes[1].pid)
        for process in [node, *node.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signal.SIGKILL)
        (gate / "open").touch()
        log, _ = job.communicate(timeout=PATIENCE_SECONDS)
    finally:
        job.kill()
    assert job.returncode == 0, log
    assert "A worker was lost" in log
    assert "Traceback" not in log
    assert [row["status"] for row in rows_of(tmp_path / "out").values()] == ["ok"] * 40
