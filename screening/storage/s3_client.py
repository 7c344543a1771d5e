"""The connection to S3, and what its failures mean. Retrying is botocore's."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import lru_cache
from typing import Any

import botocore.exceptions as boto
import botocore.session
from botocore.config import Config
from botocore.utils import parse_timestamp

from screening.errors import ScreeningError, UsageError
from screening.reasons import Reason
from screening.storage.locations import S3_SCHEME
from screening.storage.store import CONNECTIONS, StorageError

PATIENCE_VARIABLE = "SCREENING_S3_PATIENCE"
DEFAULT_PATIENCE_SECONDS = 60.0
"""For about this long, a request that fails is tried again."""
CONNECT_SECONDS, READ_SECONDS = 5, 15
BAD_CREDENTIALS = ("Token", "InvalidAccessKeyId", "SignatureDoesNotMatch")
"""In an error's code. Every other file would fail too, so it counts as an outage."""


class ConditionFailed(StorageError):
    """The object was not in the state that a conditional write asked for."""


class WriteCollided(StorageError):
    """Another conditional write was under way, and this one should be repeated."""


def connect() -> Any:
    """Threads may share it. A new one is made only for another process or other settings."""
    try:
        patience = float(os.environ.get(PATIENCE_VARIABLE, DEFAULT_PATIENCE_SECONDS))
        # The pauses average half a second at first, and double.
        attempts = 1 + max(round(math.log2(2 * patience + 1)), 1)
    except (ValueError, OverflowError):
        raise UsageError(f"{PATIENCE_VARIABLE} must be a number of seconds.") from None
    settings = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
    return _client(attempts, os.getpid(), settings)


def split(location: str) -> tuple[str, str]:
    """The bucket and the key."""
    bucket, _, key = location.removeprefix(S3_SCHEME).partition("/")
    return bucket, key


@contextmanager
def explained(verb: str, location: str) -> Iterator[None]:
    try:
        yield
    except (boto.BotoCoreError, boto.ClientError) as error:
        raise _explain(error, f"Cannot {verb} {location}", split(location)[0]) from error


@lru_cache(maxsize=1)
def _client(attempts: int, *_: object) -> Any:
    session = botocore.session.get_session()
    session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=_time)
    config = Config(
        # The standard mode shares a budget between threads, which many readers spend in a second.
        retries={"mode": "legacy", "total_max_attempts": attempts},
        max_pool_connections=CONNECTIONS,
        connect_timeout=CONNECT_SECONDS,
        read_timeout=READ_SECONDS,
    )
    try:
        return session.create_client("s3", config=config)
    except ValueError as error:
        if not str(error).startswith("Invalid endpoint"):
            raise
        raise UsageError(
            "AWS_ENDPOINT_URL must be a whole URL, such as http://localhost:9000."
        ) from None


def _time(text: str) -> datetime:
    """botocore's general parser would take half of the time that a long listing takes."""
    try:
        return datetime.fromisoformat(text)
    except (ValueError, TypeError):
        parsed: datetime = parse_timestamp(text)
        return parsed


def _explain(error: Exception, failed: str, bucket: str) -> ScreeningError:
    """Only codes and types are quoted: a server's own words may repeat a key id or a signature."""
    if isinstance(error, boto.NoCredentialsError | boto.PartialCredentialsError):
        return StorageError(
            f"{failed}: no AWS credentials. Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and "
            "AWS_SECRET_ACCESS_KEY."
        )
    if isinstance(error, boto.ProfileNotFound | boto.InvalidRegionError):
        return UsageError(f"{failed}: {error}")
    if not isinstance(error, boto.ClientError):
        network = isinstance(error, boto.ConnectionError | boto.HTTPClientError)
        hint = "the network and AWS_ENDPOINT_URL" if network else "the AWS settings"
        return StorageError(f"{failed}: {type(error).__name__}. Check {hint}.")
    code = error.response["Error"]["Code"]
    status = error.response["ResponseMetadata"]["HTTPStatusCode"]
    if code == "NoSuchBucket":
        return UsageError(f"There is no bucket {bucket}. Check its name, or create it.")
    if code == "InvalidObjectState":
        return StorageError(f"{failed}: it is in cold storage.", Reason.ARCHIVED)
    if code in ("ConditionalRequestConflict", "OperationAborted"):
        return WriteCollided(f"{failed}: others keep writing it.")
    if status == 404:
        return StorageError(f"{failed}: there is no such object.", Reason.MISSING)
    if status == 412:
        return ConditionFailed(f"{failed}: it has changed.")
    if any(part in code for part in BAD_CREDENTIALS):
        return StorageError(f"{failed}: {code}. Renew or correct the AWS credentials.")
    if status in (401, 403):
        return StorageError(
            f"{failed}: {code}. Check the AWS credentials, the bucket's policy and its KMS key.",
            Reason.NO_PERMISSION,
        )
    return StorageError(f"{failed}: S3 answers {code}.")
