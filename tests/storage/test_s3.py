import re
from datetime import UTC, datetime

import pytest

from screening.errors import UsageError
from screening.reasons import Reason
from screening.storage.s3 import S3, stored_file
from screening.storage.s3_client import PATIENCE_VARIABLE
from screening.storage.store import StorageError


def test_awkward_keys_are_listed_and_read(s3, bucket):
    names = ["a b.jpg", "é?#%2F[1]+.jpg", "_x/'q\".jpg"]
    s3.pipe({f"{bucket}/in/{name}": name.encode() for name in names})
    s3.pipe(f"{bucket}/in-another/x.jpg", b"x")
    store = S3()
    files = store.walk(f"{bucket}/in", lambda _: True)
    assert sorted(store.read(file.path).decode() for file in files) == sorted(names)


def test_a_key_that_looks_like_a_version_is_read_as_itself(bucket):
    store = S3()
    store.write(f"{bucket}/a.jpg", b"one", bucket)
    store.write(f"{bucket}/a.jpg?versionId=null", b"another", bucket)
    assert store.read(f"{bucket}/a.jpg?versionId=null") == b"another"


def test_an_endpoint_without_a_scheme_is_a_wrong_call(bucket, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "127.0.0.1:9000")
    with pytest.raises(UsageError, match="whole URL"):
        S3().read(f"{bucket}/a")


def test_many_files_are_found_by_a_few_listings(s3, bucket, relay):
    s3.pipe({f"{bucket}/{number:04d}": b"" for number in range(1100)})
    wanted = [f"{bucket}/{number:04d}" for number in range(0, 1200, 3)]
    found = {file.path: file.fault for file in S3().find(wanted)}
    assert found == {path: None if int(path[-4:]) < 1100 else Reason.MISSING for path in wanted}
    assert len([method for method, _ in relay.requests if method == "GET"]) == 2
    assert len(list(S3().walk(bucket, lambda _: True))) == 1100


def test_an_empty_page_does_not_end_a_search(s3, bucket, relay):
    s3.pipe({f"{bucket}/{number:04d}": b"" for number in range(1002)})
    relay.edit = lambda body: re.sub(rb"<Contents><Key>0.*?</Contents>", b"", body)
    found = S3().find([f"{bucket}/0000", f"{bucket}/1001"])
    assert [file.fault for file in found] == [Reason.MISSING, None]


def test_throttling_is_waited_out(s3, bucket, relay):
    s3.pipe(f"{bucket}/a", b"data")
    refusals = [(503, "SlowDown"), (500, "InternalError"), (429, "TooManyRequests")]
    relay.refuse = lambda method, _: refusals.pop() if refusals and method == "GET" else None
    assert S3().read(f"{bucket}/a") == b"data"
    assert not refusals


def test_a_server_that_does_not_answer_is_unreachable(bucket, relay, monkeypatch):
    monkeypatch.setenv(PATIENCE_VARIABLE, "0")
    relay.shutdown()
    relay.server_close()
    with pytest.raises(StorageError, match="AWS_ENDPOINT_URL") as failure:
        S3().read(f"{bucket}/a")
    assert failure.value.reason is Reason.UNREACHABLE


@pytest.mark.parametrize(
    ("more", "fault"),
    [
        ({"StorageClass": "GLACIER_IR"}, None),
        ({"StorageClass": "DEEP_ARCHIVE"}, Reason.ARCHIVED),
        ({"StorageClass": "GLACIER", "RestoreStatus": {"IsRestoreInProgress": True}}, "archived"),
        ({"StorageClass": "GLACIER", "RestoreStatus": {"RestoreExpiryDate": "soon"}}, None),
    ],
)
def test_cold_objects_are_told_from_the_listing(more, fault):
    entry = {"Key": "a", "Size": 1, "ETag": '"e"', "LastModified": datetime.now(UTC)}
    assert stored_file("bucket", entry | more).fault == fault


def test_a_write_that_collides_with_another_is_repeated(s3, bucket, relay):
    refusals = [(409, "ConditionalRequestConflict")] * 2
    relay.refuse = lambda *_: refusals.pop() if refusals else None
    S3().create(f"{bucket}/a", b"data", bucket)
    assert s3.cat(f"{bucket}/a") == b"data"
