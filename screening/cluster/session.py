"""Starts a private Ray on this machine, or joins a cluster."""

import logging
import os
import re
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from screening.cluster.private_ray import kept_to_this_machine
from screening.errors import ScreeningError, UsageError

SUBMITTED_JOB_VARIABLE = "RAY_JOB_CONFIG_JSON_ENV_VAR"
RAY_WORKING_COPY = "/runtime_resources/working_dir_files/"
CONNECT_SECONDS = 10
NO_TELEMETRY = {"enable_metrics_collection": False, "task_events_report_interval_ms": 0}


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
def ray_session(address: str | None = None, cpus: int | None = None) -> Iterator[bool]:
    """Use the caller's Ray, the cluster at `address`, a submitted job's own, or a private one.

    A private Ray has `cpus` cores, listens on loopback only and contacts no other host.
    Gives whether it is private.
    """
    import ray

    if ray.is_initialized():
        yield False
        return
    options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    on_sigterm = signal.getsignal(signal.SIGTERM)
    with ExitStack() as stack:
        joined = bool(address or is_submitted_job())
        stack.callback(ray.shutdown if joined else _shut_down)
        if joined:
            _join(address or "auto", options)
        else:
            stack.enter_context(kept_to_this_machine())
            _start(cpus, options | {"_system_config": dict(NO_TELEMETRY)})
        if callable(on_sigterm) and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_sigterm)  # Ray's own prints what looks like a crash.
        yield not joined


def _shut_down() -> None:
    """An actor can hang while it exits, and would then keep its GPU's memory."""
    import psutil
    import ray

    workers = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            workers += [process] if "".join(process.cmdline()).startswith("ray::") else []
    ray.shutdown()
    for worker in workers:
        with suppress(psutil.Error):
            worker.kill()


def _start(cpus: int | None, options: dict[str, Any]) -> None:
    import ray

    try:
        # Ray's own count of cores and size of object store heed a container's limits.
        ray.init("local", num_cpus=cpus, include_dashboard=False, **options)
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
