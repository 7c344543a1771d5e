"""Wires the operators into a Ray Dataset. Ray retries what a dead worker or node had in hand."""

import logging
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import pyarrow as pa
import ray
import ray.data
from ray.data import ActorPoolStrategy, ReadTask, TaskPoolStrategy
from ray.data.block import BlockMetadata
from ray.data.exceptions import ExecutionTimeoutError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from screening.errors import ScreeningError
from screening.job import operators
from screening.job.recorder import Recorder
from screening.job.resources import WORKER_BYTES, Resources
from screening.job.tasks import block_sizes
from screening.job.workers.staging import Receipt
from screening.models.model import Model
from screening.results.journal import Draft

DATASET_FILES = 1_000_000
"""Ray holds all of a Dataset's blocks of paths, so a larger archive takes several in turn."""
BLOCK_FILES = 1024
"""The most in one task. Each task costs the driver several milliseconds."""
BLOCK_BYTES = 200 * 2**20
"""The most of frames in one block."""
BLOCKS_STORED_PER_CORE = 8
"""Ray Data uses half of the object store, and keeps part of that for each operator."""
BLOCKS_DESCRIBED = 4
"""In one task. Without their pixels they are small."""
ACTORS_PER_GPU, CALLS_PER_ACTOR = 2, 3
"""One Python cannot keep a large GPU busy."""
STALL_SECONDS = 15 * 60
"""Long enough for an autoscaler to bring a node and pull its image."""


def screen_with_ray(
    tasks: pa.Table, model: Model, resources: Resources, recorder: Recorder
) -> None:
    job = operators.Job(recorder.run.run_id, recorder.run.output, ray.put(model))
    drafter = None
    for start in range(0, len(tasks), DATASET_FILES):
        dataset = _wire(tasks.slice(start, DATASET_FILES), model, job, resources)
        for receipt in _receipts(dataset, resources):
            if receipt.node:
                drafter = partial(_draft_on, receipt.node, job)
            recorder.add(receipt, drafter)
    recorder.publish(drafter)
    if (lost := len(tasks) - recorder.run.counts.screened) > 0:
        raise ScreeningError(f"Ray has given no result for {lost:,} files.")


def _wire(tasks: pa.Table, model: Model, job: operators.Job, resources: Resources) -> Any:
    # A model with a window takes seconds for each.
    most = BLOCK_FILES if model.window is None else 1
    sizes = list(block_sizes(len(tasks), resources.cpus, most))
    # Ray joins neighboring steps that ask for the same resources into one task.
    memory: dict[str, Any] = {} if resources.gpus else {"memory": WORKER_BYTES}
    blocks = _Blocks(tasks, sizes)
    dataset = ray.data.read_datasource(blocks, override_num_blocks=len(sizes), **memory)
    _configure(dataset.context, resources)
    on_a_core: dict[str, Any] = {
        "fn_args": (job,),
        "batch_format": "pyarrow",
        "compute": TaskPoolStrategy(),
    }
    if not resources.gpus:
        return dataset.map_batches(operators.screen, **on_a_core, **memory)
    frames = min(most, _frames_in_a_block(model, resources))
    most_gpus = resources.most_gpus
    pool = ActorPoolStrategy(
        min_size=min(ACTORS_PER_GPU, len(sizes)),
        initial_size=min(resources.gpus * ACTORS_PER_GPU, len(sizes)),
        max_size=most_gpus and most_gpus * ACTORS_PER_GPU,
        max_concurrent_calls_per_actor=CALLS_PER_ACTOR,
        max_tasks_in_flight_per_actor=2 * CALLS_PER_ACTOR,
        enable_true_multi_threading=True,
    )
    share = 1 / ACTORS_PER_GPU
    return (
        dataset.map_batches(operators.prepare, **on_a_core)
        # Each task streams its frames. Cut by count, a retry gives the same blocks.
        .repartition(target_num_rows_per_block=frames)
        # The actors go where the GPUs are, however many cores Ray thinks are free there.
        .map_batches(
            operators.Predict,
            fn_constructor_args=(job, share),
            compute=pool,
            num_gpus=share,
            num_cpus=0,
            batch_size=frames,
            batch_format="pyarrow",
        )
        .map_batches(operators.describe, batch_size=BLOCKS_DESCRIBED * frames, **on_a_core)
    )


def _frames_in_a_block(model: Model, resources: Resources) -> int:
    room = min(resources.store_bytes / resources.cpus / BLOCKS_STORED_PER_CORE, BLOCK_BYTES)
    fit = max(int(room / 3 / model.settings.preprocessing.size**2), 1)
    return 1 << (fit.bit_length() - 1)  # As the GPU's batches are.


class _Blocks(ray.data.Datasource):
    def __init__(self, tasks: pa.Table, sizes: list[int]) -> None:
        super().__init__()
        self._reads, start = [], 0
        for size in sizes:
            # A slice would be sent with all of the table.
            block = tasks.slice(start, size).combine_chunks().to_batches()[0].serialize()
            metadata = BlockMetadata(size, block.size, None, None)
            self._reads.append(ReadTask(partial(_block, block, tasks.schema), metadata))
            start += size

    def get_read_tasks(self, *_: Any, **__: Any) -> list[ReadTask]:
        return self._reads

    def estimate_inmemory_data_size(self) -> None:
        return None


def _block(data: pa.Buffer, schema: pa.Schema) -> list[pa.Table]:
    return [pa.table(pa.ipc.read_record_batch(data, schema))]


def _receipts(dataset: Any, resources: Resources) -> Iterator[Receipt]:
    try:
        for table in dataset.iter_batches(
            batch_size=None, batch_format="pyarrow", prefetch_batches=0
        ):
            yield from (Receipt(**row) for row in table.to_pylist())
    except ExecutionTimeoutError as error:
        raise ScreeningError(
            f"Ray has made no progress for a long time. Does it have {resources} free?"
        ) from error
    except (ray.exceptions.RayError, ray.data.exceptions.SystemException) as error:
        if isinstance(cause := getattr(error, "cause", None), ScreeningError):
            raise cause from error
        why = str(error).strip().rpartition("\n")[2]
        raise ScreeningError(f"Ray's workers have failed: {why}") from error


_draft_part = ray.remote(num_cpus=0, max_retries=0)(operators.draft_part)


def _draft_on(node: str, job: operators.Job, draft: Draft) -> bool | None:
    """A worker merges the staged rows into parts, so that the driver carries none of them."""
    there = _draft_part.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node, False))
    with suppress(ray.exceptions.RayError):
        if drafted := ray.get(there.remote(job, draft.number), timeout=STALL_SECONDS):
            draft.commit, more = drafted
            return bool(more)
    return None


def _configure(context: ray.data.DataContext, resources: Resources) -> None:
    context.execution_options.resource_limits = ray.data.ExecutionResources.for_limits(
        cpu=resources.most_cpus, gpu=resources.most_gpus
    )
    context.target_max_block_size = None  # Blocks are cut by their rows alone.
    context.op_resource_reservation_ratio = 0.2  # Most cores are for decoding.
    context.raise_original_map_exception = True
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    context.memory_usage_poll_interval_s = None
    context.issue_detectors_config.detectors = []  # They ask the state API, which may be off.
    if "RAY_DATA_EXECUTION_NO_PROGRESS_TIMEOUT_S" not in os.environ:
        context.execution_no_progress_timeout_s = STALL_SECONDS
    # Its log file keeps everything. On the console a failure is one line of ours.
    for handler in logging.getLogger("ray.data").handlers:
        if handler.name == "console":
            handler.setLevel(logging.CRITICAL)
