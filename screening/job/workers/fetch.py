"""Reads files ahead of the work on them. A failure is a value, which becomes the file's row."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

from screening.job.tasks import Batch, Task
from screening.reading.limits import check_bytes
from screening.reasons import Reason, Unfit
from screening.storage.disk import Disk
from screening.storage.locations import is_s3, parent
from screening.storage.store import StorageError
from screening.storage.stores import Stores

PATIENCE_SECONDS = 60.0
SLOWEST_BYTES_A_SECOND = 2**20
"""A disk gets that time for a batch, and as much more as its bytes would take at this rate."""


class Fetcher:
    def __init__(self, then: Callable[[bytes], Any] = bytes, most: int | None = None) -> None:
        """It gives what `then` makes of each file, or of the first `most` bytes."""
        self._stores, self._then, self._most = Stores(), then, most

    def fetch(self, batch: Batch) -> Iterator[Any | Unfit]:
        """The reads begin now, and not when the answer is iterated."""
        seconds = PATIENCE_SECONDS + sum(task.size or 0 for task in batch) / SLOWEST_BYTES_A_SECOND
        reads: list[Future[Any]] = [Future() for _ in batch]
        for task, read in zip(batch, reads, strict=True):
            # Python waits for a pool's threads at its exit, and a dead share's read never ends.
            threading.Thread(target=self._fulfil, args=(task, read), daemon=True).start()
        return _within(time.monotonic() + seconds, batch, reads)

    def _fulfil(self, task: Task, read: Future[Any]) -> None:
        try:
            read.set_result(self._read(task))
        except BaseException as error:
            read.set_exception(error)

    def _read(self, task: Task) -> Any | Unfit:
        try:
            if task.fault:
                return Unfit(Reason(task.fault))
            check_bytes(task.size or 0)
            return self._then(self._stores.read(task.path, self._most))
        except Unfit as too_large:
            return too_large
        except MemoryError:
            return Unfit(Reason.CRASHED)
        except StorageError as error:
            if error.reason is not Reason.MISSING:
                return Unfit(error.reason, f"{error} {error.reason.detail}")
            if not is_s3(task.path) and Disk().seems_unmounted(parent(task.path)):
                return Unfit(
                    Reason.UNREACHABLE, f"Its folder has gone. {Reason.UNREACHABLE.detail}"
                )
            return Unfit(Reason.MISSING)


def _within(deadline: float, batch: Batch, reads: list[Future[Any]]) -> Iterator[Any | Unfit]:
    for task, read in zip(batch, reads, strict=True):
        try:  # S3 has its own patience.
            yield read.result(None if is_s3(task.path) else max(deadline - time.monotonic(), 0))
        except TimeoutError:
            yield Unfit(
                Reason.UNREACHABLE, f"The disk does not answer. {Reason.UNREACHABLE.detail}"
            )
