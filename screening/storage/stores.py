"""Picks the store for a location."""

import hashlib
import threading
from collections.abc import Iterable, Iterator
from itertools import groupby

from screening.storage.disk import Disk
from screening.storage.locations import is_s3
from screening.storage.store import Store, StoredFile


def open_store(location: str) -> Store:
    if not is_s3(location):
        return Disk()
    # botocore takes a quarter of a second to import, which work on a disk need not pay.
    from screening.storage.s3 import S3

    return S3()


class Stores:
    """Reads files wherever they are, over one connection. Threads may share it."""

    def __init__(self) -> None:
        self._open: dict[bool, Store] = {}
        self._lock = threading.Lock()

    def of(self, location: str) -> Store:
        with self._lock:
            if is_s3(location) not in self._open:
                self._open[is_s3(location)] = open_store(location)
            return self._open[is_s3(location)]

    def read(self, location: str, most: int | None = None) -> bytes:
        """The bytes of a row's `path`. Raises `StorageError`."""
        return self.of(location).read(location, most)

    def find(self, locations: Iterable[str]) -> Iterator[StoredFile]:
        """As `Store.find`, in any order."""
        for _, group in groupby(sorted(locations), is_s3):
            paths = list(group)
            yield from self.of(paths[0]).find(paths)


def content_hash(data: bytes) -> str:
    """As in the column `sha256`."""
    return hashlib.new("sha256", data).hexdigest()
