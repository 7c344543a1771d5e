"""What Ray's workers run. Each operator takes an Arrow table and gives one."""

import atexit
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import ray

from screening.columns import with_columns
from screening.errors import ScreeningError, WorkerError
from screening.inference.pipeline import Pipeline
from screening.inference.process import dedicate_process
from screening.job.isolation import Isolated, crashed
from screening.job.tasks import BATCH_FILES, TASK_SCHEMA, Task, batches
from screening.job.workers import frames
from screening.job.workers.rows import Hardware, Screened, Verdict, assemble
from screening.job.workers.staging import FAILURES_ON_END, RECEIPT_SCHEMA, Stager
from screening.job.workers.worker import Failure, FusedWorker, Worker, failed
from screening.models.model import Model
from screening.reasons import Reason
from screening.results.catalog import Commit
from screening.results.directory import Directory
from screening.results.journal import Draft
from screening.results.runs import run_file
from screening.results.writer import Writer
from screening.storage.stores import open_store

FRAMING_CHILD = "screening.job.workers.framing_child"
DEVICE_VARIABLE = "SCREENING_GPU_DEVICE"
"""Set to `cpu`, a node rehearses the GPU's code without one."""


@dataclass(frozen=True)
class Job:
    run_id: str
    output: str
    model: "ray.ObjectRef[Model]" = field(compare=False)


class _Process:
    """What one worker process keeps from task to task."""

    def __init__(self, job: Job) -> None:
        self._job = job
        dedicate_process(1, networks=False)

    @cached_property
    def pipeline(self) -> Pipeline:
        return Pipeline(ray.get(self._job.model))

    @cached_property
    def fused(self) -> FusedWorker:
        return FusedWorker(self.pipeline.model)

    @cached_property
    def framing(self) -> Worker[dict[str, Any]]:
        return Worker(Isolated(FRAMING_CHILD, (self.pipeline.model,), 1))

    @cached_property
    def output(self) -> Directory | None:
        """None unless it is the driver's own folder, which the run's record shows."""
        try:
            directory = Directory(open_store(self._job.output), self._job.output)
            return directory if directory.read(run_file(self._job.run_id)) else None
        except ScreeningError:
            return None

    @cached_property
    def writer(self) -> Writer | None:
        return Writer(self.output) if self.output else None

    def receipt_for(self, results: Iterable[Screened]) -> pa.Table:
        stager = Stager(self.output)
        for screened in results:
            stager.add(screened)
            if stager.hopeless:
                break  # The driver stops the run when it sees this.
        stager.flush()
        receipt, self.output = stager.take_receipt(), stager.output
        receipt.node = ray.get_runtime_context().get_node_id() if self.output else None
        return pa.Table.from_pylist([vars(receipt)], RECEIPT_SCHEMA)


_process = lru_cache(maxsize=1)(_Process)


def screen(tasks: pa.Table, job: Job) -> pa.Table:
    """All three steps, where there is no GPU."""
    process = _process(job)
    return process.receipt_for(process.fused.screen(batches(tasks), job.run_id))


def prepare(tasks: pa.Table, job: Job) -> Iterator[pa.Table]:
    done = unreachable = 0
    for _, outcomes in _process(job).framing.stream(batches(tasks, BATCH_FILES)):
        rows = [_failed_row(each) if isinstance(each, Failure) else each for each in outcomes]
        yield frames.with_frames(tasks.slice(done, len(rows)), rows)
        done += len(rows)
        for row in rows:
            unreachable = unreachable + 1 if row["reason"] == Reason.UNREACHABLE else 0
        if unreachable >= FAILURES_ON_END:
            return  # `describe` finds the same, and the run stops.


class Predict:
    """An actor with a share of a GPU."""

    def __init__(self, job: Job, share: float) -> None:
        atexit.register(os._exit, 0)  # Ray's own exit handler can hang in an actor with threads.
        # Ray would hide an error that was raised here, and start the actor again.
        self._model, self._error = ray.get(job.model), None
        try:
            self._start(share)
        except WorkerError as error:
            self._error = f"The Ray node {ray.util.get_node_ip_address()}: {error}"

    def _start(self, share: float) -> None:
        from screening.inference.backends.gpu import claim_gpu
        from screening.inference.parity import checked_gpu

        if (device := os.environ.get(DEVICE_VARIABLE, "cuda")) != "cpu":
            claim_gpu(share)
        dedicate_process(1)
        backend, remark = checked_gpu(self._model, device)
        self._pipeline = Pipeline(self._model, backend)
        self._hardware = Hardware(backend.device, backend.precision, remark)

    def __call__(self, framed: pa.Table) -> pa.Table:
        if self._error:
            raise WorkerError(self._error)
        pictures = frames.pictures_of(framed)
        try:
            responses = self._pipeline.predict(pictures)
        except WorkerError:
            raise
        except Exception as error:
            why, responses = crashed(error), [None] * len(framed)
            unread = framed["reason"].is_valid()
            framed = with_columns(
                framed,
                reason=framed["reason"].fill_null(why.reason.value),
                detail=pc.if_else(unread, framed["detail"], why.detail),
            )
        hardware = pa.repeat(pa.scalar(self._hardware, pa.list_(pa.string())), len(framed))
        framed = framed.append_column("hardware", hardware)
        return frames.with_responses(framed, responses, self._model)


def describe(predicted: pa.Table, job: Job) -> pa.Table:
    process = _process(job)
    model = process.pipeline.model
    tasks = [Task(**row) for row in predicted.select(TASK_SCHEMA.names).to_pylist()]
    verdicts = list(_verdicts(predicted, process.pipeline))
    return process.receipt_for([assemble(tasks, verdicts, model, job.run_id)])


def draft_part(job: Job, number: int) -> tuple[Commit, bool] | None:
    """`Writer.draft_part`, for the driver to commit. None if the folder has moved on."""
    writer = _process(job).writer
    if writer is None or writer.journal.catch_up() + 1 != number:
        return None
    draft = Draft(writer.directory, number)
    return draft.commit, writer.draft_part(draft)


def _verdicts(predicted: pa.Table, pipeline: Pipeline) -> Iterator[Verdict]:
    hardware = Hardware(*predicted["hardware"][0].as_py())
    responses = frames.responses_of(predicted, pipeline.model)
    for prepared, response in zip(frames.prepared_of(predicted), responses, strict=True):
        try:
            findings = pipeline.describe(prepared, response).findings
        except Exception as error:
            yield failed(pipeline.model, Failure(crashed(error), prepared.facts))
        else:
            yield Verdict(findings.summary, findings.lesions, hardware)


def _failed_row(failure: Failure) -> dict[str, Any]:
    return {"facts": failure.facts, "reason": failure.why.reason, "detail": failure.why.detail}
