"""The promises hold at every step of every commit, whoever dies or sleeps there."""

import contextlib
import itertools
import tempfile
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from screening.errors import UsageError
from screening.reasons import Reason
from screening.results import writer as writing
from screening.results.bars import Bars
from screening.results.folder import ResultsFolder
from screening.results.forget import erase
from screening.sources.listing import SCHEMA
from tests.archives import (
    Killed,
    die,
    interrupted_writer,
    made_up,
    new_writer,
    publish,
    rows_of,
    tiny_model,
)


def owners(output):
    return {path: row["run_id"] for path, row in rows_of(output).items()}


def test_a_kill_at_any_step_loses_nothing_that_was_staged(output):
    for step in itertools.count():
        folder = f"{output}/{step}"
        first = new_writer(folder)
        publish(first, ["a", "b"], run_id="old")
        seen = {path: row["screened_at"] for path, row in rows_of(folder).items()}
        first.stage(made_up(["b", "c"], run_id="new", lesions=3, replaces=seen))
        doomed, happened = interrupted_writer(folder, step, die)
        with contextlib.suppress(Killed):
            doomed.publish()
        assert "a" in rows_of(folder, settled=False)

        after = new_writer(folder)
        assert owners(folder) == {"a": "old", "b": "new", "c": "new"}
        assert ResultsFolder.open(folder).read("history")["path"].to_pylist() == ["b"]
        assert after.directory.names("staging") == []
        if not happened:
            break
    assert step > 10


def test_a_writer_that_wakes_at_any_step_undoes_nothing(output):
    for step in itertools.count():
        folder = f"{output}/{step}"
        publish(new_writer(folder), ["a", "b", "c"], run_id="old")

        def overtake(folder=folder):
            publish(new_writer(folder), ["b", "d"], run_id="quick", lesions=1)

        sleeper, happened = interrupted_writer(folder, step, overtake)
        publish(sleeper, ["a", "d"], run_id="slow", lesions=3)
        if not happened:
            break
        assert owners(folder) == {"a": "slow", "b": "quick", "c": "old", "d": "quick"}
        assert sleeper.directory.names("staging") == []
    assert step > 10


def test_a_kill_while_the_folder_is_made_needs_no_cleaning(tmp_path):
    for step in range(10):
        doomed, _ = interrupted_writer(tmp_path / str(step), step, die)
        with pytest.raises(Killed):
            doomed.adopt(tiny_model())
        publish(new_writer(tmp_path / str(step)), ["a"])
        assert owners(tmp_path / str(step)) == {"a": "run"}


@settings(derandomize=True, max_examples=30, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["screen", "screen", "fail", "correct", "forget"]),
            st.sets(st.sampled_from("abcde"), min_size=1),
            st.integers(0, 20),
        ),
        min_size=3,
        max_size=8,
    )
)
def test_any_history_of_killed_runs_ends_as_if_each_was_done_or_never_begun(history):
    with tempfile.TemporaryDirectory() as folder:
        new_writer(folder)
        before, forgotten = {}, set()
        for number, (deed, paths, step) in enumerate(history):
            doomed, happened = interrupted_writer(folder, step, die)
            run, done = f"run{number}", dict(before)
            with contextlib.suppress(Killed, UsageError):
                if deed == "screen":
                    done |= {p: (run, before.get(p, (0, None))[1]) for p in paths - forgotten}
                    publish(doomed, paths, run_id=run, lesions=number)
                elif deed == "fail":
                    paths -= forgotten
                    done = dict.fromkeys(paths, (run, None)) | before
                    publish(doomed, paths, run_id=run, reason=Reason.UNREACHABLE)
                elif deed == "correct":
                    done |= {p: (before[p][0], run) for p in paths & set(before)}
                    said = {"patient_id": run, "said_by": {"patient_id": "manifest"}}
                    given = [
                        {"path": path, "sha256": row["sha256"]} | said
                        for path, row in rows_of(folder).items()
                        if path in paths
                    ]
                    schema = SCHEMA.append(pa.field("sha256", pa.string()))
                    doomed.restate(pa.Table.from_pylist(given, schema))
                else:
                    done = {path: row for path, row in before.items() if path not in paths}
                    erase(doomed, None, paths)
            rows_of(folder, settled=False)

            bars = Bars(new_writer(folder).now().state)
            now = {p: (row["run_id"], row["patient_id"]) for p, row in rows_of(folder).items()}
            assert now in ([before, done] if happened else [done])
            before, forgotten = now, {p for p in "abcde" if bars.has("content", f"content of {p}")}


def test_two_runs_that_screened_the_same_file_leave_one_row(tmp_path):
    first, second = new_writer(tmp_path), new_writer(tmp_path)
    first.stage(made_up(["a", "b"], run_id="first"))
    second.stage(made_up(["a"], run_id="second", reason=Reason.UNREACHABLE))
    second.publish()
    second.stage(made_up(["b"], run_id="second"))
    second.publish()
    assert owners(tmp_path) == {"a": "first", "b": "first"}


def test_staged_batches_are_gathered_into_parts_of_bounded_size(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "PART_IMAGES", 2)
    writer = new_writer(tmp_path)
    for number in range(10):
        writer.stage(made_up([str(number)]))
    writer.publish()
    assert len(rows_of(tmp_path)) == 10
    assert len(ResultsFolder.open(tmp_path).parts("images")) == 1 + 3


def test_what_a_dead_run_was_writing_is_swept_away(tmp_path):
    new_writer(tmp_path)
    Path(tmp_path, "staging", "half.tmp").write_bytes(b"PAR1")
    assert new_writer(tmp_path).directory.names("staging") == []
