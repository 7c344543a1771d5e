"""Reads files and takes them through a child process, with or without Ray."""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import Any, Generic, NamedTuple, TypeVar

from screening.findings.findings import unread_row
from screening.job.head_start import SCREENING_CHILD
from screening.job.isolation import Child, Isolated
from screening.job.tasks import Batch
from screening.job.workers.fetch import Fetcher
from screening.job.workers.rows import Screened, Verdict, assemble
from screening.models.model import Model
from screening.reasons import Unfit
from screening.storage.stores import content_hash

T = TypeVar("T")


class Failure(NamedTuple):
    why: Unfit
    facts: dict[str, Any]


class Worker(Generic[T]):
    def __init__(self, step: Isolated[T]) -> None:
        self._step, self._fetcher = step, Fetcher()

    def stream(self, batches: Iterable[Batch]) -> Iterator[tuple[Batch, list[T | Failure]]]:
        """Each batch with its files' outcomes. The next is read meanwhile."""
        fetching = ((batch, self._fetcher.fetch(batch)) for batch in batches)
        for (batch, reads), _ in pairwise(chain(fetching, [([], iter(()))])):
            yield batch, list(self._outcomes(list(reads)))

    def close(self) -> None:
        self._step.close()

    def _outcomes(self, files: list[bytes | Unfit]) -> Iterator[T | Failure]:
        results = iter(self._step([file for file in files if isinstance(file, bytes)]))
        for file in files:
            if isinstance(file, Unfit):
                yield Failure(file, {})
            elif isinstance(result := next(results), Unfit):
                # By its hash, a crash is kept from replacing a verdict.
                yield Failure(result, {"sha256": content_hash(file)})
            else:
                yield result


class FusedWorker(Worker[Verdict]):
    """All three steps in one child, so that no pixels travel between processes."""

    def __init__(
        self, model: Model, threads: int = 1, may_use_gpu: bool = False, spare: Child | None = None
    ) -> None:
        super().__init__(Isolated(SCREENING_CHILD, (model, threads, may_use_gpu), threads, spare))
        self._model = model

    def screen(self, batches: Iterable[Batch], run_id: str) -> Iterator[Screened]:
        for batch, outcomes in self.stream(batches):
            verdicts = [
                failed(self._model, each) if isinstance(each, Failure) else each
                for each in outcomes
            ]
            yield assemble(batch, verdicts, self._model, run_id)


def failed(model: Model, failure: Failure) -> Verdict:
    return Verdict(unread_row(model, failure.why.reason, failure.why.detail) | failure.facts)
