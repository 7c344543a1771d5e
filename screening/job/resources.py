"""How much of a cluster a run takes, and whether the cluster can do the work at all."""

from collections.abc import Sequence
from dataclasses import dataclass

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from screening.errors import ScreeningError, UsageError
from screening.reasons import Reason
from screening.results.runs import Settings
from screening.storage.store import StorageError
from screening.storage.stores import open_store

PROBE_SECONDS = 180
WORKER_BYTES = 700 * 2**20
"""What one more worker took with the default model and 12-megapixel files."""
GPU_ACTOR_CORES = 2
GPU_CORE_BYTES = 2 * WORKER_BYTES
"""An allowance: a GPU's actor also holds CUDA's libraries."""
ACTORS_PER_GPU = 8
"""Each holds its own context on the GPU."""


@dataclass(frozen=True)
class Resources:
    cpus: int
    gpus: int

    def __str__(self) -> str:
        return f"{self.cpus} CPUs" + (f" and {self.gpus} GPUs" if self.gpus else "")


@dataclass(frozen=True)
class Pool:
    actors: int
    threads: int = 1
    gpu_share: float = 0.0


def plan_pool(resources: Resources, cores_by_gpu: int | None) -> Pool:
    """One actor for each core; with GPUs, several for each, since one Python cannot feed it."""
    if not resources.gpus:
        return Pool(resources.cpus)
    cores = max(min(resources.cpus // resources.gpus, cores_by_gpu or 1), 1)
    sharing = min(max(cores // GPU_ACTOR_CORES, 1), ACTORS_PER_GPU)
    # Ray counts in ten-thousandths, and must not round a share up.
    return Pool(resources.gpus * sharing, cores // sharing, 10_000 // sharing / 10_000)


def gpu_cores() -> int | None:
    """The cores beside each GPU on the poorest node, as far as its memory goes."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    shares = (
        min(node.get("CPU", 0), node.get("memory", 0) / GPU_CORE_BYTES) // node["GPU"]
        for node in nodes
        if node.get("GPU")
    )
    return min(map(int, shares), default=None)


def cluster_resources() -> tuple[Resources, Resources]:
    """What the cluster has now, as far as its memory goes, and the most that it could have."""
    now = ray.cluster_resources()
    configured = ray._private.state.state.get_max_resources_from_cluster_config() or {}
    most = {kind: max(now.get(kind, 0), configured.get(kind, 0)) for kind in ("CPU", "GPU")}
    fit_in_memory = now.get("memory", 0) // WORKER_BYTES
    return (
        Resources(int(min(now.get("CPU", 0), fit_in_memory)), int(now.get("GPU", 0))),
        Resources(int(most["CPU"]), int(most["GPU"])),
    )


def choose_resources(settings: Settings, now: Resources, most: Resources) -> Resources:
    """What is there, unless the user asks for other numbers. More makes an autoscaler grow."""
    if most.cpus < 1:
        raise UsageError("The cluster has no CPU for work. Add a worker node, or pass --no-ray.")
    for option, asked, limit in (
        ("--cpus", settings.cpus, most.cpus),
        ("--gpus", settings.gpus, most.gpus),
    ):
        if asked is not None and asked > limit:
            raise UsageError(f"{option} {asked} would wait for ever: Ray can have at most {limit}.")
    gpus = now.gpus if settings.gpus is None else settings.gpus
    return Resources(settings.cpus or max(now.cpus, 1), gpus)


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
