"""Starts a private Ray on this machine, or joins a cluster."""

import logging
import os
import re
import secrets
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

from screening.errors import ScreeningError, UsageError

SUBMITTED_JOB_VARIABLE = "RAY_JOB_CONFIG_JSON_ENV_VAR"
RAY_WORKING_COPY = "/runtime_resources/working_dir_files/"
OBJECT_STORE_BYTES_PER_CPU = 128 * 2**20
CONNECT_SECONDS = 10
NO_TELEMETRY = {"enable_metrics_collection": False, "task_events_report_interval_ms": 0}
_TOKEN = secrets.token_hex(32)


def check_address(address: str) -> None:
    if not re.fullmatch(r"auto|[\w.:\[\]-]+:\d+", address):
        raise UsageError(
            "--address takes the head node's HOST:PORT, or 'auto', on a machine of the cluster. "
            "From elsewhere, use `ray job submit`."
        )


def check_outlives_job(role: str, location: str) -> None:
    if RAY_WORKING_COPY in location:
        raise UsageError(
            f"The {role} is inside Ray's temporary copy of the working directory, which vanishes "
            "with the job. Give an absolute path or an s3:// URL."
        )


def is_submitted_job() -> bool:
    return SUBMITTED_JOB_VARIABLE in os.environ


@contextmanager
def ray_session(
    address: str | None = None, cpus: int | None = None, *, lean: bool = False
) -> Iterator[None]:
    """Use the caller's Ray, the cluster at `address`, a submitted job's own, or a private one.

    A private Ray has `cpus` cores, listens on loopback only and contacts no other host.
    `lean` is for work that needs neither Ray's state API nor what workers print.
    """
    import ray

    if ray.is_initialized():
        yield
        return
    options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": not lean}
    with ExitStack() as stack:
        stack.callback(ray.shutdown)
        if address or is_submitted_job():
            _join(address or "auto", options)
        else:
            stack.enter_context(_private_settings(lean))
            _start(cpus, options | ({"_system_config": dict(NO_TELEMETRY)} if lean else {}))
        yield


def _start(cpus: int | None, options: dict[str, Any]) -> None:
    import ray
    from ray._private.utils import get_num_cpus

    # Ray's own count heeds a container's limit.
    cores = cpus or max(int(get_num_cpus(override_docker_cpu_warning=True)), 1)
    try:
        ray.init(
            "local",
            num_cpus=cores,
            include_dashboard=False,
            object_store_memory=OBJECT_STORE_BYTES_PER_CPU * cores,
            **options,
        )
    except (OSError, ValueError, RuntimeError) as error:
        raise ScreeningError(
            f"Ray did not start. It needs a short, writable TMPDIR. {_first_line(error)}"
        ) from error


def _join(address: str, options: dict[str, Any]) -> None:
    import ray

    check_address(address)
    if address != "auto":
        host, _, port = address.rpartition(":")
        # Ray itself would keep trying for many minutes.
        try:
            socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()
        except (OSError, OverflowError):
            raise ScreeningError(f"No Ray cluster answers at {address}.") from None
    try:
        ray.init(address, **options)
    except (ConnectionError, RuntimeError, ray.exceptions.RayError) as error:
        raise ScreeningError(f"Cannot join Ray at {address}: {_first_line(error)}") from error


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


@contextmanager
def _private_settings(lean: bool) -> Iterator[None]:
    from ray._private import ray_constants
    from ray._private.node import Node

    start_api_server = Node.start_api_server

    def start_without_metadata_calls(node: Node, **options: Any) -> None:
        # Workers start after this. Without the address they cannot tell two local Rays apart.
        os.environ["RAY_ADDRESS"] = node.gcs_address
        if lean:
            return
        # The API server asks the clouds' metadata addresses where it runs, even with usage
        # statistics off, unless its home holds this file. Only that process gets the other home.
        home = Path(node.get_session_dir_path(), "home")
        home.mkdir()
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        with mock.patch.dict(os.environ, HOME=str(home)):
            start_api_server(node, **options)

    # Ray keeps the first token that it sees for the life of the process, so this one stays too.
    os.environ.setdefault("RAY_AUTH_TOKEN", _TOKEN)
    settings = {ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0", "RAY_USAGE_STATS_ENABLED": "0"}
    # No option of ray.init does these. If Ray renames one, the patch raises before Ray starts.
    with (
        mock.patch.dict(os.environ, settings),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        mock.patch.object(Node, "start_api_server", start_without_metadata_calls),
        ExitStack() as stack,
    ):
        # There is nothing to autoscale and no output to relay, and each costs a Python process.
        for unneeded in ("start_monitor", "start_log_monitor") if lean else ():
            stack.enter_context(mock.patch.object(Node, unneeded, lambda _: None))
        yield
