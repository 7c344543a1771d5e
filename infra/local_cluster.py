#!/usr/bin/env python3
"""Brings up MinIO and a two-node Ray cluster on loopback, submits the job, and takes it all down.

    python infra/local_cluster.py [FOLDER_OF_PHOTOGRAPHS]

Needs the `dev` extra, and `minio` on the PATH.
Without a folder it screens a few copies of a sample retina.
"""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import s3fs

CHECKOUT = Path(__file__).resolve().parents[1]
LOOPBACK = "127.0.0.1"
RAY = [sys.executable, "-m", "ray.scripts.scripts"]
START_SECONDS = 240
BEYOND_LOOPBACK = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
"""On any system, 0 keeps Ray from looking for an address beyond loopback."""
STORE_BYTES = 256 * 2**20
SAMPLE_COPIES = 24


@contextmanager
def minio(folder: Path) -> Iterator[dict[str, str]]:
    """A server with fresh credentials. Gives the environment that its clients need."""
    address, key, secret = f"{LOOPBACK}:{free_port()}", secrets.token_hex(8), secrets.token_hex(16)
    settings = {
        "MINIO_ROOT_USER": key,
        "MINIO_ROOT_PASSWORD": secret,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
        "HOME": str(folder),
    }
    command = ["minio", "server", str(folder / "objects"), "--address", address, "--quiet"]
    with _running(command, os.environ | settings, folder / "minio.log") as server:
        _await(server, folder / "minio.log", lambda: _answers(f"{address}/minio/health/cluster"))
        yield {
            "AWS_ENDPOINT_URL": f"http://{address}",
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }


@dataclass(frozen=True)
class Node:
    cpus: int = 1
    gpus: int = 0
    options: Sequence[str] = ()
    """For `ray start`."""
    variables: Mapping[str, str] = field(default_factory=dict)


class Cluster:
    """Its nodes get their credentials from `environment`, and end with `stack`."""

    def __init__(self, folder: Path, environment: Mapping[str, str], stack: ExitStack) -> None:
        # With this file in its home, Ray does not ask the clouds' metadata addresses where it runs.
        (folder / "ray_bootstrap_config.yaml").write_text("{}")
        self._folder, self._stack = folder, stack
        self._port, self._dashboard_port = free_port(), free_port()
        self.address = f"{LOOPBACK}:{self._port}"
        self.nodes: list[subprocess.Popen[bytes]] = []
        """The head first. Each leads a process group."""
        self.environment = {
            **environment,
            "HOME": str(folder),
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            BEYOND_LOOPBACK: "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "nowhere:",  # It reports even that it is disabled.
        }
        """What a client needs to be let in."""

    def add(self, node: Node) -> None:
        """The first is the head."""
        name = f"n{len(self.nodes)}"
        as_head = [
            *("--head", f"--port={self._port}", f"--dashboard-port={self._dashboard_port}"),
            f"--ray-client-server-port={free_port()}",
        ]
        role = [f"--address={self.address}"] if self.nodes else as_head
        command = [
            *(*RAY, "start", "--block", *role),
            *(f"--num-cpus={node.cpus}", f"--num-gpus={node.gpus}", *node.options),
            *(f"--node-ip-address={LOOPBACK}", f"--object-store-memory={STORE_BYTES}"),
            # In a shared folder, each node would unpack the job over the other's copy.
            f"--temp-dir={self._folder / name}",
            *("--min-worker-port=0", "--max-worker-port=0"),
            f"--dashboard-agent-listen-port={free_port()}",
        ]
        # Ray lets a node join only with 1. Its own address keeps it on loopback.
        variables = {**os.environ, **self.environment, BEYOND_LOOPBACK: "1" if self.nodes else "0"}
        log = self._folder / f"{name}.log"
        process = self._stack.enter_context(_running(command, {**variables, **node.variables}, log))
        self.nodes.append(process)
        _await(process, log, _says(log, "Ray runtime started"))

    def submit(self, *entrypoint: str, working_dir: bool = True) -> list[str]:
        """The command that submits a job and waits for it. Run it in the checkout."""
        upload = ["--working-dir", "."] if working_dir else []
        dashboard = f"http://{LOOPBACK}:{self._dashboard_port}"
        return [*RAY, "job", "submit", "--address", dashboard, *upload, "--", *entrypoint]


@contextmanager
def ray_cluster(
    folder: Path, environment: Mapping[str, str], nodes: Sequence[Node] = (Node(), Node())
) -> Iterator[Cluster]:
    with ExitStack() as stack:
        cluster = Cluster(folder, environment, stack)
        for node in nodes:
            cluster.add(node)
        yield cluster


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])


@contextmanager
def _running(
    command: Sequence[str], environment: Mapping[str, str], log: Path
) -> Iterator["subprocess.Popen[bytes]"]:
    """Ends the processes that it started, and no others."""
    with log.open("wb") as output:
        process = subprocess.Popen(
            command,
            cwd=CHECKOUT,
            env={**environment, "PYTHONUNBUFFERED": "1"},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        # Nothing here is worth the half minute that Ray takes to stop gently.
        with suppress(psutil.NoSuchProcess):
            leader = psutil.Process(process.pid)
            for each in [leader, *leader.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
        process.wait()


def _await(process: "subprocess.Popen[bytes]", log: Path, ready: Callable[[], bool]) -> None:
    deadline = time.monotonic() + START_SECONDS
    while not ready():
        if process.poll() is not None or time.monotonic() > deadline:
            raise RuntimeError(f"{log.stem} did not start:\n{log.read_text()}")
        time.sleep(0.1)


def _says(log: Path, words: str) -> Callable[[], bool]:
    return lambda: words in log.read_text()


def _answers(url: str) -> bool:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with suppress(OSError), direct.open(f"http://{url}", timeout=5):
        return True
    return False


def _upload(photographs: Path | None) -> None:
    bucket = s3fs.S3FileSystem()
    bucket.mkdir("clinic")
    if photographs:
        bucket.put(f"{photographs}/", "clinic/archive/", recursive=True)
        return
    from skimage.data import data_dir

    sample = Path(data_dir, "retina.jpg").read_bytes()
    bucket.pipe({f"clinic/archive/{number}.jpg": sample for number in range(SAMPLE_COPIES)})


def main() -> int:
    photographs = Path(sys.argv[1]).resolve() if sys.argv[1:] else None
    if len(sys.argv) > 2 or (photographs and not photographs.is_dir()):
        sys.exit(__doc__)
    if shutil.which("minio") is None:
        sys.exit("Put MinIO on the PATH first. conda-forge has it as minio-server.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Ray's socket paths must be short, which the system's temporary folder may not be.
    with tempfile.TemporaryDirectory(dir="/tmp") as name, minio(Path(name)) as credentials:
        os.environ.update(credentials)
        _upload(photographs)
        with ray_cluster(Path(name), credentials) as cluster:
            job = ("python", "jobs/screen_archive.py", "s3://clinic/archive", "s3://clinic/results")
            environment = os.environ | cluster.environment
            status = ["screening", "status", "s3://clinic/results"]
            code = subprocess.call(cluster.submit(*job), cwd=CHECKOUT, env=environment)
            return code or subprocess.call(status, env=environment)


if __name__ == "__main__":
    sys.exit(main())
