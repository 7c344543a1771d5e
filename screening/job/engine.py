"""Decides where the work runs: on Ray, or right here when Ray would not repay its start."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from screening.cluster.session import is_submitted_job, ray_session
from screening.job.fetch import Fetcher
from screening.job.head_start import SMALL_RUN_FILES, small_run_threads
from screening.job.rows import Screened
from screening.job.tasks import BATCH_FILES, RAY_BATCH_FILES, batches
from screening.job.worker import Worker
from screening.network.model import Model
from screening.reasons import Reason
from screening.results.editor import among
from screening.results.runs import Settings

CPU_ONLY_FILES = 16
MOST_TRIED_ALONE = 16
"""If more than these die, memory is not what they lack."""


def screen_tasks(
    tasks: pa.Table, model: Model, run_id: str, settings: Settings, note: Callable[[str], None]
) -> Generator[Screened]:
    """A file whose process died is tried again at the end, with all of the memory to itself."""
    died: list[str] = []
    with closing(_screen(tasks, model, run_id, settings, note)) as results:
        for screened in results:
            rows = screened.rows
            paths = rows["path"].filter(pc.equal(rows["detail"], Reason.CRASHED.detail)).to_pylist()
            if paths := paths[: MOST_TRIED_ALONE - len(died)]:
                died += paths
                screened = replace(
                    screened, rows=rows.filter(pc.invert(among(rows["path"], paths)))
                )
            yield screened
    if died:
        note(f"Trying {len(died)} files again, one at a time.")
        alone = settings.model_copy(update={"cpus": 1, "gpus": 0, "ray": None})
        yield from _screen(
            tasks.filter(among(tasks["path"], died)), model, run_id, alone, lambda _: None
        )


def _screen(
    tasks: pa.Table, model: Model, run_id: str, settings: Settings, note: Callable[[str], None]
) -> Generator[Screened]:
    to_read = tasks["path"].filter(pc.is_null(tasks["fault"]))
    slow = model.window is not None  # A kill should then cost one image for each core.
    on_cluster = bool(settings.address) or is_submitted_job()
    wants_ray = on_cluster or bool(settings.gpus) or len(to_read) > SMALL_RUN_FILES
    if not len(to_read) or not (wants_ray if settings.ray is None else settings.ray):
        # CUDA's start and the check against the CPU take longer than a few images do.
        gpu_share = float(settings.gpus != 0 and (slow or len(to_read) > CPU_ONLY_FILES))
        threads = small_run_threads(settings.cpus)
        yield from Worker(model, run_id, threads, gpu_share).stream(
            batches(tasks, threads if slow else BATCH_FILES)
        )
        return

    with ray_session(settings.address, settings.cpus, lean=True):
        from screening.job.dataset import screen_with_ray
        from screening.job.resources import check_workers_can_read

        if on_cluster:
            check_workers_can_read(_readable_samples(tasks))
        yield from screen_with_ray(
            batches(tasks, 1 if slow else RAY_BATCH_FILES), model, run_id, settings, note
        )


def _readable_samples(tasks: pa.Table) -> list[str]:
    """A file that this process cannot read either proves nothing about a node."""
    samples = tasks[:: max(len(tasks) // BATCH_FILES, 1)][:BATCH_FILES]
    batch = next(batches(samples))
    files = zip(batch, Fetcher().fetch(batch), strict=True)
    return [task.path for task, data in files if isinstance(data, bytes)]
