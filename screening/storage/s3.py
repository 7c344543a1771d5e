"""S3 and its work-alikes, with the usual AWS credentials and `AWS_ENDPOINT_URL`."""

import os
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from functools import cache
from typing import Any

import botocore.exceptions as boto

from screening.reasons import Reason
from screening.storage.locations import S3_SCHEME, join, parent
from screening.storage.s3_client import ConditionFailed, WriteCollided, connect, explained, split
from screening.storage.store import StorageError, StoredFile, read_if_present

COLD_CLASSES = ("GLACIER", "DEEP_ARCHIVE")
ATTEMPTS = 5
"""For the two failures that botocore leaves to its caller: a broken download, and a collision."""
BROKEN_DOWNLOAD = (boto.IncompleteReadError, boto.ResponseStreamingError, boto.ReadTimeoutError)


class S3:
    def __init__(self) -> None:
        with explained("connect to", "S3"):
            self._client = connect()

    def walk(self, folder: str, enter: Callable[[str], bool]) -> Iterator[StoredFile]:
        @cache
        def entered(below: str) -> bool:
            return below == folder or (entered(parent(below)) and enter(below))

        for file in self._list(join(folder, "")):
            if not file.path.endswith("/") and entered(parent(file.path)):
                yield file

    def find(self, paths: Iterable[str]) -> Iterator[StoredFile]:
        by_bucket = defaultdict(list)
        for path in sorted(paths):
            by_bucket[split(path)[0]].append(path)
        for wanted in by_bucket.values():
            yield from self._find_sorted(deque(wanted))

    def names(self, folder: str) -> list[str]:
        prefix = join(folder, "")
        names = (file.path.removeprefix(prefix) for file in self._list(prefix, Delimiter="/"))
        return sorted(filter(None, names))

    def read(self, path: str, most: int | None = None) -> bytes:
        try:
            return self._download(path, most)
        except StorageError as error:
            # Where listing is granted by prefix, AWS answers 403 for a key that is not there.
            if error.reason is Reason.NO_PERMISSION and self._is_listed_as_missing(path):
                raise StorageError(f"There is no {path}.", Reason.MISSING) from error
            raise

    def write(self, path: str, data: bytes, scratch: str) -> None:
        self._call("write", "put_object", path, Body=data)

    def create(self, path: str, data: bytes, scratch: str) -> None:
        self._put_if(path, data, IfNoneMatch="*")

    def move_once(self, source: str, target: str) -> None:
        # The order matters. If the source is still there after the target's ETag was read, then
        # that ETag is from before any later move.
        for _ in range(3):
            (current,) = self.find([target])
            if (data := read_if_present(self, source)) is None:
                return
            expected = (
                {"IfMatch": f'"{current.version}"'} if current.version else {"IfNoneMatch": "*"}
            )
            if self._put_if(target, data, **expected):
                self.delete(source)
                return
        raise StorageError(f"Cannot write {target}: the server keeps refusing If-Match.")

    def delete(self, path: str) -> None:
        self._call("delete", "delete_object", path)

    def is_archived(self, path: str) -> bool:
        """Intelligent-Tiering's archived objects are listed like any other."""
        with suppress(StorageError):
            return "ArchiveStatus" in self._call("read", "head_object", path)
        return False

    def _download(self, path: str, most: int | None, attempts: int = ATTEMPTS) -> bytes:
        span = {} if most is None else {"Range": f"bytes=0-{most - 1}"}
        answer = self._call("read", "get_object", path, **span)
        again = suppress(*BROKEN_DOWNLOAD if attempts > 1 else ())
        with explained("read", path), again, closing(answer["Body"]) as body:
            return bytes(body.read())
        return self._download(path, most, attempts - 1)

    def _is_listed_as_missing(self, path: str) -> bool:
        with suppress(StorageError):
            return next(self.find([path])).fault is Reason.MISSING
        return False

    def _find_sorted(self, wanted: deque[str]) -> Iterator[StoredFile]:
        """List a thousand keys at a time, and jump over stretches that hold nothing wanted."""
        prefix = os.path.commonprefix([wanted[0], wanted[-1]])  # noqa: RUF071 (keys are text)
        passed, pages = "", self._pages(prefix)
        while wanted:
            if (start := split(wanted[0])[1][:-1]) > passed:
                passed, pages = start, self._pages(prefix, StartAfter=start)
            files, is_last = next(pages)  # A page may be empty and yet not the last.
            page = {file.path: file for file in files}
            while wanted and (is_last or (files and wanted[0] <= files[-1].path)):
                path = wanted.popleft()
                yield page.get(path) or StoredFile(path, fault=Reason.MISSING)
            if files:
                passed = split(files[-1].path)[1]

    def _list(self, prefix: str, **options: str) -> Iterator[StoredFile]:
        return (file for files, _ in self._pages(prefix, **options) for file in files)

    def _pages(self, prefix: str, **options: str) -> Iterator[tuple[list[StoredFile], bool]]:
        """Each with whether it is the last."""
        bucket, key = split(prefix)
        request = {"Bucket": bucket, "Prefix": key, "OptionalObjectAttributes": ["RestoreStatus"]}
        listing = self._client.get_paginator("list_objects_v2")
        with explained("list", prefix):
            for page in listing.paginate(**request, **options):
                files = [stored_file(bucket, entry) for entry in page.get("Contents", [])]
                yield files, not (page.get("IsTruncated") and page.get("NextContinuationToken"))

    def _put_if(self, path: str, data: bytes, **condition: str) -> bool:
        for left in reversed(range(ATTEMPTS)):
            try:
                self._call("write", "put_object", path, Body=data, **condition)
                return True
            except ConditionFailed:
                break
            except WriteCollided:
                if not left:
                    raise
        return False

    def _call(self, verb: str, method: str, path: str, **options: object) -> Any:
        bucket, key = split(path)
        with explained(verb, path):
            return getattr(self._client, method)(Bucket=bucket, Key=key, **options)


def stored_file(bucket: str, entry: dict[str, Any]) -> StoredFile:
    """From an entry of ListObjectsV2."""
    restored = "RestoreExpiryDate" in entry.get("RestoreStatus", {})
    cold = entry.get("StorageClass") in COLD_CLASSES and not restored
    return StoredFile(
        f"{S3_SCHEME}{bucket}/{entry['Key']}",
        entry["Size"],
        entry["ETag"].strip('"'),
        entry["LastModified"].timestamp(),
        Reason.ARCHIVED if cold else None,
    )
