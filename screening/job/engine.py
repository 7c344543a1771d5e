"""Decides where the work runs: on Ray, or right here when Ray would not repay its start."""

import pyarrow as pa
import pyarrow.compute as pc

from screening.cluster.session import is_submitted_job, ray_session
from screening.job.head_start import SMALL_RUN_FILES, small_run_threads
from screening.job.isolation import Child
from screening.job.local import screen_here
from screening.job.recorder import Recorder
from screening.job.tasks import BATCH_FILES, batches
from screening.job.workers.fetch import Fetcher
from screening.job.workers.worker import FusedWorker
from screening.models.model import Model
from screening.results.editor import among

CPU_ONLY_FILES = 16
"""CUDA's start and the check against the CPU take longer than this many images do."""
MOST_TRIED_ALONE = 16
"""If more than these die, memory is not what they lack."""


def screen_tasks(tasks: pa.Table, model: Model, recorder: Recorder, spare: Child | None) -> None:
    """A file whose process died is tried again at the end, with all of the memory to itself."""
    settings = recorder.run.settings
    to_read = pc.count(tasks["fault"], "only_null").as_py()
    on_cluster = bool(settings.address) or is_submitted_job()
    wants_ray = on_cluster or bool(settings.gpus) or to_read > SMALL_RUN_FILES
    if to_read and (wants_ray if settings.ray is None else settings.ray):
        if spare is not None:
            spare.close()
        _on_ray(tasks, model, recorder, on_cluster)
    else:
        may_use_gpu = settings.gpus != 0 and (model.window is not None or to_read > CPU_ONLY_FILES)
        threads = small_run_threads(settings.cpus)
        # With a slow model, a kill should cost one image for each core.
        files = BATCH_FILES if model.window is None else threads
        screen_here(FusedWorker(model, threads, may_use_gpu, spare), tasks, files, recorder)
    if died := recorder.take_back(MOST_TRIED_ALONE):
        recorder.observer.note(f"Trying {len(died)} files again, one at a time.")
        screen_here(FusedWorker(model), tasks.filter(among(tasks["path"], died)), 1, recorder)


def _on_ray(tasks: pa.Table, model: Model, recorder: Recorder, on_cluster: bool) -> None:
    settings = recorder.run.settings
    with ray_session(settings.address, settings.cpus) as private:
        # Ray is imported only now, since the session has to set it up first.
        from screening.job.ray_data import screen_with_ray
        from screening.job.resources import check_workers_can_read, obtain_resources

        resources = obtain_resources(settings, recorder.observer.note, can_grow=not private)
        if on_cluster:
            check_workers_can_read(_readable_samples(tasks))
        recorder.observer.note(f"Ray has started, with {resources}.")
        screen_with_ray(tasks, model, resources, recorder)


def _readable_samples(tasks: pa.Table) -> list[str]:
    """A file that this process cannot read either proves nothing about a node."""
    samples = tasks[:: max(len(tasks) // BATCH_FILES, 1)][:BATCH_FILES]
    batch = next(batches(samples))
    files = zip(batch, Fetcher().fetch(batch), strict=True)
    return [task.path for task, data in files if isinstance(data, bytes)]
