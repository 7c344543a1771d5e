"""What the driver spends on each image, with stages that cost nothing.

    python -m benchmarks.driver [FILES]

It is the real job on a private Ray, from the listing to the last commit. Only the work on the
photographs is left out: workers stage made-up rows, in blocks of the usual sizes.
"""

import os
import sys
import tempfile
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from unittest import mock

import pyarrow as pa

from benchmarks.scale import make_files
from screening import screen_archive
from screening.job import night, operators
from screening.job.recorder import Recorder
from screening.job.tasks import BATCH_FILES
from screening.job.workers.rows import Screened
from screening.models.model import load_model
from screening.results.folder import ResultsFolder
from screening.results.staged import staged_schema

GPU_FILES = 25_000
"""With a GPU it stops here, since the blocks are small and two cores pass them on slowly."""
PROJECTED = 100_000_000
MODEL = load_model()
SCHEMA, LABEL = staged_schema(MODEL.classes), MODEL.label


def made_up(tasks, job):
    same = {"status": "ok", "action": "clear", "model": LABEL, "run_id": job.run_id}
    same |= {"screened_at": datetime.now(UTC), "lesions": []}
    listed = {"file_size": "size", "file_version": "version", "file_stamp": "stamp"}
    columns = {name: tasks[source] for name, source in listed.items()}
    columns |= {name: tasks[name] for name in ("path", "cause")}
    for name, value in same.items():
        columns[name] = pa.repeat(pa.scalar(value, SCHEMA.field(name).type), len(tasks))
    rows = pa.table([columns.get(f.name, pa.nulls(len(tasks), f.type)) for f in SCHEMA], SCHEMA)
    return operators._process(job).receipt_for([Screened(rows, None)])


def passed_on(tasks, job):
    for start in range(0, len(tasks), BATCH_FILES):
        yield tasks.slice(start, BATCH_FILES)


class Enough(BaseException):
    pass


class Idle:
    def __init__(self, job, share):
        pass

    def __call__(self, tasks):
        return tasks


def measure(archive, output, count, gpus):
    marks, committing = {}, []
    screen_tasks, add, publish = night.screen_tasks, Recorder.add, Recorder.publish

    def planned(*arguments):
        marks["planned"] = time.monotonic(), time.process_time()
        screen_tasks(*arguments)

    def added(recorder, *arguments):
        marks.setdefault("first", (time.monotonic(), time.process_time()))
        add(recorder, *arguments)
        if gpus and (done := recorder.run.counts.screened) >= GPU_FILES:
            marks["share"] = done / count
            raise Enough

    def published(*arguments):
        started = time.monotonic()
        publish(*arguments)
        committing.append(time.monotonic() - started)

    free = {"screen": made_up, "prepare": passed_on, "Predict": Idle, "describe": made_up}
    with (
        mock.patch.multiple(operators, **free),
        mock.patch.object(night, "screen_tasks", planned),
        mock.patch.multiple(Recorder, add=added, publish=published),
        mock.patch.dict(os.environ, RAY_OVERRIDE_RESOURCES=f'{{"GPU": {gpus}}}'),
        suppress(Enough),
    ):
        screen_archive(archive, output, ray=True)
    share, first = marks.get("share", 1), marks["first"][1]
    each = (first - marks["planned"][1] + (time.process_time() - first) / share) / count
    assert len(ResultsFolder.open(output).read("images", ["path"])) >= round(share * count)
    print("With a GPU's three operators" if gpus else "With the steps fused")
    print(f"  First result {marks['first'][0] - marks['planned'][0]:.1f} s after the planning")
    print(f"  {each * 1e6:.1f} microseconds of the driver's CPU for each image")
    print(f"  {each * PROJECTED / 60:.0f} minutes of it for {PROJECTED:,} images")
    waited = sum(committing) / (share * count)
    print(f"  {waited * 1e6:.1f} microseconds of waiting for commits", flush=True)


if __name__ == "__main__":
    files = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    with tempfile.TemporaryDirectory() as scratch:
        make_files(Path(scratch, "archive"), files)
        for gpus in (0, 1):
            measure(Path(scratch, "archive"), Path(scratch, f"results-{gpus}"), files, gpus)
