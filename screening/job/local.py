"""Screens without Ray, through one child of this process."""

from contextlib import closing

import pyarrow as pa

from screening.job.recorder import Recorder
from screening.job.tasks import batches
from screening.job.workers.staging import Stager
from screening.job.workers.worker import FusedWorker


def screen_here(worker: FusedWorker, tasks: pa.Table, files: int, recorder: Recorder) -> None:
    stager = Stager()
    try:
        with closing(worker):
            for screened in worker.screen(batches(tasks, files), recorder.run.run_id):
                stager.add(screened)
                recorder.add(stager.take_receipt())
    finally:
        stager.flush()
        recorder.add(stager.take_receipt())
