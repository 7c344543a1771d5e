"""How much of a cluster a run takes, and whether the cluster can do the work at all."""

import math
import re
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from screening.errors import ScreeningError, UsageError
from screening.reasons import Reason
from screening.results.runs import RunSettings
from screening.storage.store import StorageError
from screening.storage.stores import open_store

PROBE_SECONDS = 180
WORKER_BYTES = 700 * 2**20
"""What one more worker took with the default model and 12-megapixel files."""
NOTICE_SECONDS = 20.0
"""An autoscaler looks every five seconds. By then it has launched a node, or never will."""
POLL_SECONDS = 3
LAUNCH_SECONDS = 15 * 60
NOTHING_COMING = re.compile(r"no pending nodes|No cluster status")
"""As `ray status` says it, which is the one public view of either version of the autoscaler."""


@dataclass(frozen=True)
class Resources:
    cpus: int
    gpus: int
    """What the run can count on, now or soon."""
    most_cpus: int | None
    most_gpus: int | None
    """None takes whatever comes."""
    store_bytes: float
    """The object store's, for `cpus`."""

    def __str__(self) -> str:
        return f"{self.cpus} CPUs" + (f" and {self.gpus} GPUs" if self.gpus else "")


def obtain_resources(
    settings: RunSettings, note: Callable[[str], None], can_grow: bool = True
) -> Resources:
    """What is there, unless the user asks for other numbers. More makes an autoscaler grow."""
    wanted = {"CPU": settings.cpus or 1, "GPU": settings.gpus or 0}
    if _lacking(wanted) and not (can_grow and _grow(wanted, note)):
        if (kind := _lacking(wanted)) == "CPU" and not _count(kind):
            raise UsageError(
                "The cluster has no CPU for work. Add a worker node, or pass --no-ray."
            )
        if kind:
            raise UsageError(
                f"--{kind.lower()}s {wanted[kind]} would wait for ever: "
                f"Ray can have at most {_count(kind)}."
            )
    cpus = settings.cpus or _count("CPU")
    gpus = _count("GPU") if settings.gpus is None else settings.gpus
    # A head without cores has a store too, which holds no frames.
    stores = [n["Resources"] for n in ray.nodes() if n["Alive"] and n["Resources"].get("CPU")]
    per_core = min(each["object_store_memory"] / each["CPU"] for each in stores)
    return Resources(cpus, gpus, settings.cpus, settings.gpus if gpus else 0, per_core * cpus)


def _count(kind: str) -> int:
    return math.floor(ray.cluster_resources().get(kind, 0))


def _lacking(wanted: dict[str, int]) -> str | None:
    return next((kind for kind, count in wanted.items() if _count(kind) < count), None)


def _grow(wanted: dict[str, int], note: Callable[[str], None]) -> bool:
    """True once there is enough to begin with, and the rest is on its way."""
    note("Asking the cluster for nodes.")
    # Unlike `request_resources`, a placement group's demand ends with a driver that is killed.
    bundles = [{kind: 1.0} for kind in ("GPU", "CPU") for _ in range(wanted[kind])]
    demand = ray.util.placement_group(bundles)
    least = {kind: min(count, 1) for kind, count in wanted.items()}
    started = seen = time.monotonic()
    try:
        while _lacking(wanted):
            if _nodes_are_coming():
                seen = time.monotonic()
                if not _lacking(least):
                    break
            if time.monotonic() - seen > NOTICE_SECONDS:
                return False
            if time.monotonic() - started > LAUNCH_SECONDS:
                raise ScreeningError("The nodes that the cluster is starting have not come.")
            time.sleep(POLL_SECONDS)
        return True
    finally:
        ray.util.remove_placement_group(demand)


def _nodes_are_coming() -> bool:
    address = ray.get_runtime_context().gcs_address
    command = [sys.executable, "-m", "ray.scripts.scripts", "status", "--address", address]
    status = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    return status.returncode == 0 and not NOTHING_COMING.search(status.stdout)


def check_workers_can_read(samples: Sequence[str]) -> None:
    """Every node that can take work must see one of these files."""
    probe = ray.remote(num_cpus=0, max_retries=0)(_why_unreadable)
    probes = {
        probe.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        ).remote(samples): node["NodeManagerAddress"]
        for node in ray.nodes()
        if node["Alive"] and node["Resources"].get("CPU", 0) >= 1
    }
    answered, _ = ray.wait(list(probes), num_returns=len(probes), timeout=PROBE_SECONDS)
    for answer in answered:
        try:
            problem = ray.get(answer)
        except ray.exceptions.RayError:
            continue  # A node that is dying says nothing about the source.
        if problem:
            raise UsageError(f"The Ray node {probes[answer]} cannot see the source. {problem}")


def _why_unreadable(samples: Sequence[str]) -> str | None:
    problem = None
    for path in samples:
        try:
            open_store(path).read(path)
        except ScreeningError as error:
            if isinstance(error, StorageError) and error.reason is Reason.UNREACHABLE:
                return None  # An outage is no reason to call the command wrong.
            problem = f"{error} Every node needs the same mounts and credentials."
        else:
            return None
    return problem
