"""What the job needs of storage."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Protocol

from screening.errors import ScreeningError
from screening.reasons import Reason

CONNECTIONS = 64
"""To S3, for each process. No part of the job has more requests under way."""

FETCH_FAILURES = (Reason.MISSING, Reason.NO_PERMISSION, Reason.UNREACHABLE, Reason.ARCHIVED)
"""These say nothing about a file's content. They are tried again, and replace no verdict."""

NO_VERDICT = (*FETCH_FAILURES, Reason.CRASHED, Reason.LOST)
"""A row with one of these stands in for a verdict, and each run tries its file again."""

STORAGE_FAILURES = (Reason.NO_PERMISSION, Reason.UNREACHABLE)
"""The fetch failures that someone has to fix, so the run exits with 1."""


class StorageError(ScreeningError):
    def __init__(self, message: str, reason: Reason = Reason.UNREACHABLE) -> None:
        super().__init__(message)
        self.reason = reason


class StoredFile(NamedTuple):
    path: str
    """Its location. With a final slash: a folder that could not be listed."""
    size: int | None = None
    version: str | None = None
    modified: float = 0.0
    """Seconds since 1970."""
    fault: Reason | None = None
    """Why it cannot be fetched, where the listing already shows that."""
    stamp: str | None = None
    """On a disk: the change time in nanoseconds and the inode, with a colon between."""


class Store(Protocol):
    """Every argument is a location, and every failure a `StorageError`.

    Writes are atomic. Where that takes a temporary file, it is made in the folder `scratch`.
    """

    def walk(self, folder: str, enter: Callable[[str], bool]) -> Iterator[StoredFile]:
        """The files at any depth, in those subfolders that `enter` accepts."""

    def find(self, paths: Iterable[str]) -> Iterator[StoredFile]:
        """Each of these files, in any order. One that is not there has the fault `missing`."""

    def names(self, folder: str) -> list[str]:
        """The sorted names of the files directly in a folder, if there is such a folder."""

    def read(self, path: str, most: int | None = None) -> bytes:
        """The whole file, or its first `most` bytes."""

    def write(self, path: str, data: bytes, scratch: str) -> None: ...

    def create(self, path: str, data: bytes, scratch: str) -> None:
        """Write a file unless it exists. Read it back to learn who won."""

    def move_once(self, source: str, target: str) -> None:
        """Replace `target` with `source`, unless `source` has been moved already.

        However long a caller is paused in here, it never undoes a later move to `target`, given
        that no two sources hold the same bytes and that targets are never deleted.
        """

    def delete(self, path: str) -> None:
        """Delete a file, if it is there."""


def read_if_present(store: Store, path: str) -> bytes | None:
    try:
        return store.read(path)
    except StorageError as error:
        if error.reason is Reason.MISSING:
            return None
        raise
