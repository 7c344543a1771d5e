"""What goes wrong at night, with real processes."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager, suppress

import imagecodecs
import numpy as np
import psutil
import pytest

from screening import IncompleteRun, screen_archive
from screening.job.workers import fetch, room
from screening.job.workers.staging import FAILURES_ON_END
from screening.reading.formats import open_photograph
from screening.results.folder import ResultsFolder
from screening.results.status import read_status
from screening.storage.disk import Disk
from screening.storage.s3_client import PATIENCE_VARIABLE
from tests.archives import (
    PATIENCE_SECONDS,
    SCREENING,
    faults,
    fill,
    photograph,
    rows_of,
    screening,
    tiny_model,
    wait_until,
    without_privileges,
)


@pytest.fixture
def night(tmp_path, model_file):
    """The arguments of a run from `in` to `out`."""
    return ["run", str(tmp_path / "in"), str(tmp_path / "out"), "--model", str(model_file)]


@contextmanager
def started(arguments, gate, **environment):
    process = subprocess.Popen(
        [*SCREENING, *arguments],
        env=os.environ | faults(gate) | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    try:
        yield process
    finally:
        (gate / "open").touch()
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


def mark(path, word):
    """Make a file misbehave, and keep its place in the order."""
    modified = path.stat().st_mtime
    path.write_bytes(photograph(word))
    os.utime(path, (modified, modified))


def held(gate):
    return wait_until(lambda: [int(file.stem) for file in gate.glob("*.pid")])


def one_line(result, code):
    assert (result.returncode, "Traceback" in result.stderr) == (code, False), result.stderr
    (line,) = (line for line in result.stderr.splitlines() if line.startswith("Error"))
    return line


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_is_resumed_without_redoing_its_work(tmp_path, night, stop):
    paths = fill(tmp_path / "in", 10)
    mark(paths[-1], "SLOW")
    mark(paths[0], "HOLD")
    with started(night, tmp_path) as process:
        (child,) = map(psutil.Process, held(tmp_path))
        os.killpg(process.pid, stop)
        _, errors = process.communicate(timeout=PATIENCE_SECONDS)
    if stop != signal.SIGKILL:
        assert process.returncode == 1
        assert errors.splitlines()[-1].endswith("Run the same command again to resume.")
    wait_until(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)
    assert len(read_status(ResultsFolder.open(tmp_path / "out")).unfinished) == 1

    assert screen_archive(tmp_path / "in", tmp_path / "out").counts.screened == 2
    assert len(rows_of(tmp_path / "out")) == 10
    assert read_status(ResultsFolder.open(tmp_path / "out")).unfinished == []


def test_a_file_that_kills_its_process_gets_a_row_and_spares_its_neighbors(tmp_path, night):
    paths = fill(tmp_path / "in", 4)
    mark(paths[1], "POISON")
    mark(paths[2], "BUG")
    assert screening(*night, env=faults(tmp_path)).returncode == 0
    rows = rows_of(tmp_path / "out")
    assert [rows[str(path)]["reason"] for path in paths] == [None, "crashed", "crashed", None]
    assert "ZeroDivisionError" in rows[str(paths[2])]["detail"]


def test_a_run_paused_in_mid_commit_doubles_nothing_when_it_wakes(tmp_path, night):
    paths = fill(tmp_path / "in", 3)
    with started(night, tmp_path, TEST_PAUSE="2") as sleeper:
        wait_until(lambda: psutil.Process(sleeper.pid).status() == psutil.STATUS_STOPPED)
        paths[0].write_bytes(photograph("retaken"))
        assert screen_archive(tmp_path / "in", tmp_path / "out").counts.changed == 1
        expected = rows_of(tmp_path / "out")
        sleeper.send_signal(signal.SIGCONT)
        assert sleeper.wait(PATIENCE_SECONDS) == 0
    assert rows_of(tmp_path / "out") == expected
    assert len(expected) == 3


def test_a_file_that_changes_while_it_is_screened_is_screened_again(tmp_path, night):
    (path,) = fill(tmp_path / "in", 1)
    mark(path, "HOLD")
    with started(night, tmp_path) as process:
        held(tmp_path)
        path.write_bytes(photograph("DONE"))
        (tmp_path / "open").touch()
        assert process.wait(PATIENCE_SECONDS) == 0
    assert screen_archive(tmp_path / "in", tmp_path / "out", dry_run=True).counts.changed == 1


def test_a_share_that_goes_away_fails_the_night_and_changes_no_result(tmp_path, night):
    paths = fill(tmp_path / "in", 20)
    mark(paths[-1], "HOLD")
    with started(night, tmp_path) as process:
        held(tmp_path)
        (tmp_path / "in").rename(tmp_path / "away")
        (tmp_path / "in").mkdir()
        (tmp_path / "open").touch()
        assert process.wait(PATIENCE_SECONDS) == 1
    before = rows_of(tmp_path / "out")
    assert {row["reason"] for row in before.values()} == {None, "unreachable"}
    assert "mounted" in one_line(screening(*night), 2)
    assert rows_of(tmp_path / "out") == before

    (tmp_path / "away").replace(tmp_path / "in")
    screen_archive(tmp_path / "in", tmp_path / "out")
    assert [row["status"] for row in rows_of(tmp_path / "out").values()] == ["ok"] * 20


def test_what_may_not_be_read_fails_the_run_and_replaces_no_verdict(tmp_path, night):
    (judged,) = fill(tmp_path / "in", 1)
    screen_archive(tmp_path / "in", tmp_path / "out", model=tiny_model())
    before = rows_of(tmp_path / "out")[str(judged)]
    judged.write_bytes(photograph("retaken"))
    shutil.copy(judged, new := tmp_path / "in/new.jpg")
    (closed := tmp_path / "in/closed").mkdir()
    for path in (judged, new, closed):
        path.chmod(0)
    line = one_line(screening(*night, prefix=without_privileges()), 1)
    assert "3 unread" in line and "closed" in line
    rows = rows_of(tmp_path / "out")
    assert (rows[str(judged)], rows[str(new)]["reason"]) == (before, "no_permission")


def test_an_output_that_takes_no_writes_is_found_before_any_screening(tmp_path, night):
    fill(tmp_path / "in", 1)
    (tmp_path / "out").mkdir(mode=0o555)
    refused = screening(*night, prefix=without_privileges())
    assert "Permission denied" in one_line(refused, 1)
    (tmp_path / "out").chmod(0o755)
    no_room = (
        "import os, resource, sys; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100));"
        "os.execv(sys.argv[1], sys.argv[1:])"
    )
    full = screening(
        *night, prefix=[sys.executable, "-c", no_room], env={"PYTHONDONTWRITEBYTECODE": "1"}
    )
    assert "Cannot write" in one_line(full, 1)
    assert "Screening" not in refused.stderr + full.stderr
    assert screen_archive(*night[1:3], model=tiny_model(), limit=0).state == "finished"


def test_a_missing_bucket_and_wrong_credentials_get_one_line(tmp_path, bucket):
    fill(tmp_path, 1)
    assert "no bucket" in one_line(screening("run", tmp_path, "s3://no-such/out"), 2)
    wrong = screening("run", tmp_path, f"{bucket}/out", env={"AWS_SECRET_ACCESS_KEY": "hunter2"})
    assert "credentials" in one_line(wrong, 1)
    assert "hunter2" not in wrong.stderr


@pytest.mark.parametrize("answer", [(503, "ServiceUnavailable"), (400, "ExpiredToken")])
def test_when_s3_stays_down_the_run_stops_and_the_next_takes_over(
    s3, bucket, relay, tmp_path, monkeypatch, answer
):
    count = 3 * FAILURES_ON_END
    s3.pipe({f"{bucket}/in/{number}.jpg": photograph(number) for number in range(count)})
    monkeypatch.setenv(PATIENCE_VARIABLE, "0")
    relay.refuse = lambda _, path: answer if path.endswith(".jpg") else None
    with pytest.raises(IncompleteRun, match="in a row") as failure:
        screen_archive(f"{bucket}/in", tmp_path, model=tiny_model())
    assert failure.value.run.counts.unread == FAILURES_ON_END

    relay.refuse = lambda *_: None
    screen_archive(f"{bucket}/in", tmp_path)
    assert [row["status"] for row in rows_of(tmp_path).values()] == ["ok"] * count


def test_an_object_in_an_archive_tier_is_not_fetched_again_until_it_is_back(
    s3, bucket, relay, tmp_path
):
    s3.pipe({f"{bucket}/in/{name}.jpg": photograph(name) for name in ("cold", "warm")})

    def night():
        relay.requests.clear()
        screen_archive(f"{bucket}/in", tmp_path, model=tiny_model())
        fetches = [path for method, path in relay.requests if method == "GET" and ".jpg" in path]
        return len(fetches), rows_of(tmp_path)[f"{bucket}/in/cold.jpg"]["reason"]

    cold = ("GET", f"/{bucket.removeprefix('s3://')}/in/cold.jpg")
    relay.refuse = lambda *request: (403, "InvalidObjectState") if request == cold else None
    relay.headers = [("x-amz-archive-status", "ARCHIVE_ACCESS")]
    assert [night(), night()] == [(2, "archived"), (0, "archived")]
    relay.refuse, relay.headers = lambda *_: None, []
    assert night() == (1, None)


def test_a_file_that_ran_out_of_memory_keeps_its_referral_and_is_tried_again(tmp_path, night):
    (path,) = fill(tmp_path / "in", 1)
    mark(path, "POISON")
    screen_archive(tmp_path / "in", tmp_path / "out", model=tiny_model("earlier"))
    before = rows_of(tmp_path / "out")
    assert "one at a time" in screening(*night, "--rescreen", env=faults(tmp_path)).stderr
    assert rows_of(tmp_path / "out") == before
    assert screen_archive(tmp_path / "in", tmp_path / "out", rescreen=True).counts.refer == 1


def test_a_read_that_blocks_is_given_up(tmp_path, monkeypatch):
    (path,) = fill(tmp_path / "in", 1)
    read, never = Disk.read, threading.Event()
    monkeypatch.setattr(fetch, "PATIENCE_SECONDS", 0.1)
    monkeypatch.setattr(Disk, "read", lambda *a: never.wait() if a[1] == str(path) else read(*a))
    with pytest.raises(IncompleteRun, match="does not answer"):
        screen_archive(tmp_path / "in", tmp_path / "out", model=tiny_model())


def test_large_files_take_turns(tmp_path, monkeypatch):
    monkeypatch.setattr(room, "_slots", lambda: 1)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    large = imagecodecs.png_encode(np.zeros((5000, 5000), np.uint8))
    entered = threading.Event()

    def room_for(data):
        return room.room_for(data, open_photograph(data))

    def enter():
        with room_for(large):
            entered.set()

    with room_for(large), room_for(photograph()):
        threading.Thread(target=enter).start()
        assert not entered.wait(0.2)
    assert entered.wait(PATIENCE_SECONDS)
