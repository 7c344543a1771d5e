"""S3 and its work-alikes, through s3fs, with the usual AWS credentials and `AWS_ENDPOINT_URL`."""

import os
import random
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from datetime import datetime
from functools import cache, lru_cache
from itertools import count
from typing import Any, TypeVar

import aiohttp
import botocore.exceptions as boto
import s3fs
from aiobotocore.session import AioSession
from botocore.utils import parse_timestamp
from fsspec.asyn import sync

from screening.errors import ScreeningError, UsageError
from screening.reasons import Reason
from screening.storage.locations import S3_SCHEME, join, parent
from screening.storage.store import StorageError, StoredFile, read_if_present

T = TypeVar("T")

PATIENCE_VARIABLE = "SCREENING_S3_PATIENCE"
DEFAULT_PATIENCE_SECONDS = 60.0
"""How long S3 may fail on end before it counts as down."""
FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 0.2, 10.0

COLD_CLASSES = ("GLACIER", "DEEP_ARCHIVE")
TRANSIENT_CODES = ("ConditionalRequestConflict", "RequestTimeout", "OperationAborted")
TRANSIENT_ERRORS = (
    boto.ConnectionError,
    boto.HTTPClientError,
    boto.IncompleteReadError,
    aiohttp.ClientError,
    *s3fs.core.S3_RETRYABLE_ERRORS,
)


class ConditionFailed(StorageError):
    """The object was not in the state that a conditional write asked for."""


class S3:
    def __init__(self) -> None:
        settings = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
        self._fs = _connect(os.getpid(), settings)
        self._patience = _patience()
        self._failing_since: float | None = None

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
            by_bucket[_split(path)[0]].append(path)
        for wanted in by_bucket.values():
            yield from self._find_sorted(deque(wanted))

    def names(self, folder: str) -> list[str]:
        prefix = join(folder, "")
        names = (file.path.removeprefix(prefix) for file in self._list(prefix, Delimiter="/"))
        return sorted(filter(None, names))

    def read(self, path: str, most: int | None = None) -> bytes:
        loop = self._fs.loop
        try:
            return self._patiently("read", path, lambda: bytes(sync(loop, self._get, path, most)))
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

    async def _get(self, path: str, most: int | None) -> bytes:
        """`cat_file` would take the `?versionId=` in a downloaded file's name for a version."""
        bucket, key = _split(path)
        span = {} if most is None else {"Range": f"bytes=0-{most - 1}"}
        answer = await self._fs._call_s3("get_object", Bucket=bucket, Key=key, **span)
        with closing(answer["Body"]) as body:
            return bytes(await body.read())

    def _is_listed_as_missing(self, path: str) -> bool:
        with suppress(StorageError):
            return next(self.find([path])).fault is Reason.MISSING
        return False

    def _find_sorted(self, wanted: deque[str]) -> Iterator[StoredFile]:
        """List a thousand keys at a time, and jump over stretches that hold nothing wanted."""
        prefix = os.path.commonprefix([wanted[0], wanted[-1]])  # noqa: RUF071 (keys are text)
        passed, token = "", None
        while wanted:
            # A page may be empty and yet not the last, so only a token is sure to move on.
            if (start := _split(wanted[0])[1][:-1]) > passed:
                passed, where = start, {"StartAfter": start}
            else:
                where = {"ContinuationToken": token} if token else {}
            files, token = self._page(prefix, **where)
            page = {file.path: file for file in files}
            while wanted and (token is None or (files and wanted[0] <= files[-1].path)):
                path = wanted.popleft()
                yield page.get(path) or StoredFile(path, fault=Reason.MISSING)
            if files:
                passed = _split(files[-1].path)[1]

    def _list(self, prefix: str, **options: str) -> Iterator[StoredFile]:
        files, token = self._page(prefix, **options)
        yield from files
        while token:
            files, token = self._page(prefix, ContinuationToken=token, **options)
            yield from files

    def _page(self, prefix: str, **options: str) -> tuple[list[StoredFile], str | None]:
        bucket, key = _split(prefix)
        request = {"Bucket": bucket, "Prefix": key, "OptionalObjectAttributes": ["RestoreStatus"]}
        page = self._patiently(
            "list", prefix, lambda: self._fs.call_s3("list_objects_v2", **request, **options)
        )
        files = [stored_file(bucket, entry) for entry in page.get("Contents", [])]
        return files, page.get("NextContinuationToken") or None

    def _put_if(self, path: str, data: bytes, **condition: str) -> bool:
        try:
            self._call("write", "put_object", path, Body=data, **condition)
        except ConditionFailed:
            return False
        return True

    def _call(self, verb: str, method: str, path: str, **options: object) -> None:
        bucket, key = _split(path)
        self._patiently(
            verb, path, lambda: self._fs.call_s3(method, Bucket=bucket, Key=key, **options)
        )

    def _patiently(self, verb: str, location: str, request: Callable[[], T]) -> T:
        """Retry with back-off. Once S3 counts as down, later requests give up quickly."""
        since = self._failing_since
        for attempt in count():
            try:
                answer = request()
            except (OSError, boto.BotoCoreError, boto.ClientError, *TRANSIENT_ERRORS) as error:
                cause = error.__cause__ if isinstance(error.__cause__, boto.ClientError) else error
                if not _is_transient(cause):
                    self._failing_since = None
                    raise _explain(cause, verb, location) from error
                self._failing_since = since = since or time.monotonic()
                if attempt and time.monotonic() - since > self._patience:
                    raise _explain(cause, verb, location) from error
                wait = min(FIRST_WAIT_SECONDS * 2**attempt, LONGEST_WAIT_SECONDS)
                time.sleep(random.uniform(wait / 2, wait))
            except ValueError as error:
                if not str(error).startswith("Invalid endpoint"):
                    raise
                raise UsageError(
                    "AWS_ENDPOINT_URL must be a whole URL, such as http://localhost:9000."
                ) from None
            else:
                self._failing_since = None
                break
        return answer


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


@lru_cache(maxsize=1)
def _connect(_process: int, _settings: frozenset[tuple[str, str]]) -> s3fs.S3FileSystem:
    """Connecting is slow, so it is done anew only for another process or other settings."""
    session = AioSession()
    session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=_time)
    # All retrying happens in `_patiently`, by the clock. Left on, the attempts of s3fs and of
    # botocore would multiply, for each file of an outage anew.
    filesystem = s3fs.S3FileSystem(
        session=session,
        use_listings_cache=False,
        skip_instance_cache=True,
        config_kwargs={"retries": {"total_max_attempts": 1}},
    )
    filesystem.retries = 1
    return filesystem


def _time(text: str) -> datetime:
    """botocore's general parser would take half of the time that a long listing takes."""
    try:
        return datetime.fromisoformat(text)
    except (ValueError, TypeError):
        parsed: datetime = parse_timestamp(text)
        return parsed


def _patience() -> float:
    try:
        return float(os.environ.get(PATIENCE_VARIABLE, DEFAULT_PATIENCE_SECONDS))
    except ValueError:
        raise UsageError(f"{PATIENCE_VARIABLE} must be a number of seconds.") from None


def _split(location: str) -> tuple[str, str]:
    bucket, _, key = location.removeprefix(S3_SCHEME).partition("/")
    return bucket, key


def _code_and_status(error: boto.ClientError) -> tuple[str, int]:
    return error.response["Error"]["Code"], error.response["ResponseMetadata"]["HTTPStatusCode"]


def _is_transient(error: BaseException) -> bool:
    if isinstance(error, boto.ClientError):
        code, status = _code_and_status(error)
        return status == 429 or (status >= 500 and status != 501) or code in TRANSIENT_CODES
    return isinstance(error, TRANSIENT_ERRORS)


def _explain(error: BaseException, verb: str, location: str) -> ScreeningError:
    """Only codes and types are quoted: a server's own words may repeat a key id or a signature."""
    failed = f"Cannot {verb} {location}"
    if isinstance(error, boto.NoCredentialsError | boto.PartialCredentialsError):
        return StorageError(
            f"{failed}: no AWS credentials. Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and "
            "AWS_SECRET_ACCESS_KEY.",
            Reason.NO_PERMISSION,
        )
    if not isinstance(error, boto.ClientError):
        hint = "the network and AWS_ENDPOINT_URL" if _is_transient(error) else "the AWS settings"
        return StorageError(f"{failed}: {type(error).__name__}. Check {hint}.")
    code, status = _code_and_status(error)
    if code == "NoSuchBucket":
        return UsageError(
            f"There is no bucket {_split(location)[0]}. Check its name, or create it."
        )
    if code == "InvalidObjectState":
        return StorageError(f"{failed}: it is in cold storage.", Reason.ARCHIVED)
    if status == 404:
        return StorageError(f"{failed}: there is no such object.", Reason.MISSING)
    if status == 412:
        return ConditionFailed(f"{failed}: it has changed.")
    if status in (401, 403) or "Token" in code:
        return StorageError(
            f"{failed}: {code}. Check the AWS credentials and the bucket's policy.",
            Reason.NO_PERMISSION,
        )
    return StorageError(f"{failed}: S3 answers {code}.")
