"""Wires the stages into a Ray Dataset, and carries on when workers or nodes die."""

import logging
import os
import pickle
import time
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import islice
from typing import Any

import pyarrow as pa
import ray
import ray.data
from ray.data import ActorPoolStrategy
from ray.data.exceptions import ExecutionTimeoutError

from screening.errors import ScreeningError
from screening.job.resources import (
    Pool,
    Resources,
    choose_resources,
    cluster_resources,
    gpu_cores,
    plan_pool,
)
from screening.job.rows import Screened
from screening.job.tasks import Batch
from screening.job.worker import Worker
from screening.network.model import Model
from screening.results.runs import Settings

WAVE_BATCHES, WAVE_BATCHES_PER_CPU = 4000, 500
"""One Dataset takes the larger of these: memory stays flat, and actors restart only rarely."""
FRUITLESS_WAVES = 4
PAUSE_SECONDS = 2
"""Times the number of fruitless waves. Ray takes a while to notice that a node has gone."""
STALL_SECONDS = 15 * 60
"""Long enough for an autoscaler to bring a node and pull its image."""

NO_RETRIES = {"max_restarts": 0, "max_task_retries": 0}
"""Ray would hold a dead node's batches until its actors found room again, which may be never."""


def screen_with_ray(
    batches: Iterator[Batch],
    model: Model,
    run_id: str,
    settings: Settings,
    note: Callable[[str], None],
) -> Generator[Screened]:
    """Each batch comes back exactly once. After a death, a new wave takes over what is left."""
    _silence_ray()
    resources = choose_resources(settings, *cluster_resources())
    note(f"Ray has started, with {resources}.")
    waiting: dict[str, Batch] = {}
    fruitless = 0
    while True:
        cores = gpu_cores()
        room = max(WAVE_BATCHES, WAVE_BATCHES_PER_CPU * resources.cpus) - len(waiting)
        if resources.gpus and cores is None:
            # A short wave brings the first GPU node. Only then is its size known.
            room = resources.gpus - len(waiting)
        waiting |= {batch[0].path: batch for batch in islice(batches, max(room, 0))}
        if not waiting:
            return
        try:
            dataset = _wire(
                list(waiting.values()), model, run_id, resources, plan_pool(resources, cores)
            )
            for screened in _results(dataset):
                if waiting.pop(screened.rows["path"][0].as_py(), None):
                    fruitless = 0
                    yield screened
        except ExecutionTimeoutError as error:
            raise ScreeningError(
                f"Ray has made no progress for a long time. Does it have {resources} free?"
            ) from error
        except (ray.exceptions.RayError, ray.data.exceptions.SystemException) as error:
            fruitless += 1
            why = str(error).strip().rpartition("\n")[2]
            if fruitless == FRUITLESS_WAVES:
                raise ScreeningError(f"Ray's workers keep failing: {why}") from error
            note("A worker was lost. The others take over its files.")
            time.sleep(PAUSE_SECONDS * (fruitless - 1))
        now, most = cluster_resources()
        resources = Resources(
            min(settings.cpus or max(now.cpus, 1), max(most.cpus, 1)),
            now.gpus if settings.gpus is None else min(settings.gpus, most.gpus),
        )


def _wire(wave: list[Batch], model: Model, run_id: str, resources: Resources, pool: Pool) -> Any:
    dataset = ray.data.from_blocks([_pack(batch) for batch in wave])
    _configure(dataset.context, resources)
    size = min(pool.actors, len(wave))
    return dataset.map_batches(
        ScreenBatch,
        fn_constructor_args=(model, run_id, pool),
        # Two batches for each actor: one at work, one arriving. One actor is enough to begin.
        compute=ActorPoolStrategy(
            min_size=1,
            initial_size=size,
            max_size=size,
            max_concurrent_calls_per_actor=2,
            max_tasks_in_flight_per_actor=2,
            enable_true_multi_threading=True,
        ),
        # A GPU's actors go where it is, however many cores Ray thinks are free there.
        **({"num_gpus": pool.gpu_share, "num_cpus": 0} if pool.gpu_share else {"num_cpus": 1}),
        batch_size=1,
        batch_format="pyarrow",
        **NO_RETRIES,
    )


class ScreenBatch:
    def __init__(self, model: Model, run_id: str, pool: Pool) -> None:
        self._worker = Worker(model, run_id, pool.threads, pool.gpu_share)
        self._worker.start()

    def __call__(self, block: pa.Table) -> pa.Table:
        return _pack(*map(self._worker, _unpack(block)))


def _pack(*values: object) -> pa.Table:
    """A row is a whole batch, so Ray never splits one, nor converts its images and types."""
    return pa.table({"batch": pa.array([pickle.dumps(v) for v in values], pa.large_binary())})


def _unpack(block: pa.Table) -> Iterable[Any]:
    return (pickle.loads(cell.as_buffer()) for cell in block["batch"])


def _results(dataset: ray.data.Dataset) -> Iterator[Screened]:
    for bundle in dataset.iter_internal_ref_bundles():
        for block in ray.get(list(bundle.block_refs)):
            yield from _unpack(block)


def _configure(context: ray.data.DataContext, resources: Resources) -> None:
    # Without limits, Ray Data asks an autoscaler for nodes that the pools would never use.
    context.execution_options.resource_limits = ray.data.ExecutionResources.for_limits(
        cpu=resources.cpus, gpu=resources.gpus
    )
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    context.issue_detectors_config.detectors = []  # They ask the state API, which may be off.
    if "RAY_DATA_EXECUTION_NO_PROGRESS_TIMEOUT_S" not in os.environ:
        context.execution_no_progress_timeout_s = STALL_SECONDS


def _silence_ray() -> None:
    # Ray has no other way yet to pass `max_restarts` to an actor pool.
    warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
    # Its log file keeps everything. On the console a failure is one line of ours.
    for handler in logging.getLogger("ray.data").handlers:
        if handler.name == "console":
            handler.setLevel(logging.CRITICAL)
