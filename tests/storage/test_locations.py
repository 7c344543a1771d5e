import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from screening.errors import UsageError
from screening.storage.locations import escape, locate, unescape

PIECES = [b"\\", b"x", b"5c", b"ff", b"\xff", b"\xc3", b"\xa9", b"%", b"a", b"/"]


@settings(derandomize=True, max_examples=300)
@given(st.lists(st.sampled_from(PIECES)).map(b"".join))
def test_any_name_becomes_valid_text_and_comes_back(raw):
    location = escape(os.fsdecode(raw)).encode().decode()
    assert os.fsencode(unescape(location)) == raw


def test_ordinary_names_are_not_escaped():
    name = "/a/José 100% [1]?#'\\n.jpg"
    assert escape(name) == name


def test_spellings_of_a_folder_agree(tmp_path, monkeypatch):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    monkeypatch.chdir(tmp_path)
    spellings = ["real", "./real/", "link", "real/../link/", f"file://{tmp_path}/real"]
    assert {locate(each) for each in spellings} == {str(tmp_path / "real")}
    assert locate("S3://bucket/a/") == locate("s3a://bucket/a") == "s3://bucket/a"


@pytest.mark.parametrize("url", ["s3://key:hunter2@bucket/a", "ftp://me:hunter2@host/a", "s3://"])
def test_a_bad_url_is_refused_without_being_repeated(url):
    with pytest.raises(UsageError) as refusal:
        locate(url)
    assert "hunter2" not in str(refusal.value)
