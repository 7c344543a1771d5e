"""Reads files ahead of the work on them. A failure is a value, which becomes the file's row."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from screening.job.tasks import RAY_BATCH_FILES, Batch, Task
from screening.reading.limits import check_bytes
from screening.reasons import Reason, Unfit
from screening.storage.disk import Disk
from screening.storage.locations import is_s3, parent
from screening.storage.store import StorageError
from screening.storage.stores import Stores


class Fetcher:
    def __init__(self) -> None:
        self._stores = Stores()
        self._pool = ThreadPoolExecutor(RAY_BATCH_FILES)

    def fetch(self, batch: Batch) -> Iterator[bytes | Unfit]:
        """The reads begin now, and not when the answer is iterated."""
        return self._pool.map(self._read, batch)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _read(self, task: Task) -> bytes | Unfit:
        try:
            if task.fault:
                return Unfit(Reason(task.fault))
            check_bytes(task.size or 0)
            return self._stores.read(task.path)
        except Unfit as too_large:
            return too_large
        except StorageError as error:
            if error.reason is not Reason.MISSING:
                return Unfit(error.reason, f"{error} {error.reason.detail}")
            if not is_s3(task.path) and Disk().seems_unmounted(parent(task.path)):
                return Unfit(
                    Reason.UNREACHABLE, f"Its folder has gone. {Reason.UNREACHABLE.detail}"
                )
            return Unfit(Reason.MISSING)
