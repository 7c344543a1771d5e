import io
import os
import subprocess
import sys
from datetime import UTC, datetime

import pytest
import torch
from rich.console import Console

from screening.cli.run import run
from screening.job import archive, progress
from screening.results.folder import ResultsFolder
from screening.results.runs import Counts, Run, RunSettings
from tests.archives import SCREENING, faults, fill, photograph, rows_of, screening, wait_until


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from screening.cli.app import app\n"
        "app(['run', '--help'], standalone_mode=False)\n"
        "print({'ray', 'torch', 'pyarrow', 'numpy'} & set(sys.modules))"
    )
    said = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "--rescreen" in said
    assert said.endswith("set()\n")


@pytest.mark.parametrize(
    ("arguments", "fix"),
    [
        ("run nowhere out", "Check the path"),
        ("run in out --model in/000.jpg", "model"),
        ("run in in/000.jpg", "must be a folder"),
        ("run in out --keep site", "manifest"),
        ("run in out --limit -1", "0 or more"),
        ("run in out --address ray://head:10001", "HOST:PORT"),
        ("status in", "no results"),
        ("forget in", "--patient"),
    ],
)
def test_a_wrong_call_gets_one_line_and_leaves_nothing(tmp_path, monkeypatch, arguments, fix):
    fill(tmp_path / "in", 1)
    monkeypatch.chdir(tmp_path)
    result = screening(*arguments.split())
    (line,) = result.stderr.splitlines()
    assert result.returncode == 2
    assert fix in line
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_gives_the_rate_and_the_time_left(monkeypatch, terminal):
    clock = [0]
    monkeypatch.setattr(progress, "time", type("Clock", (), {"monotonic": lambda: clock[0]}))
    console = Console(file=io.StringIO(), force_terminal=terminal, width=120, _environ={})
    observer = progress.ConsoleObserver(console)
    for clock[0] in range(1, 1001):
        observer.advance(10 * clock[0], 20_000)
    observer.close()
    shown = console.file.getvalue()
    if terminal:
        assert "10,000 of 20,000 files, 10.0 a second, 0:16:40 left" in shown
    else:
        assert shown.splitlines()[0] == "100 of 20,000 files, 10.0 a second, 0:33:10 left"
        assert len(shown.splitlines()) < 10


@pytest.mark.parametrize(
    ("state", "rescreen", "said", "unsaid"),
    [
        ("finished", False, "which --rescreen replaces: 1", "incomplete"),
        ("finished", True, "gone, archived or in another source: 1", "--rescreen"),
        ("failed", False, "results are incomplete", "screening report"),
    ],
)
def test_the_summary_advises_only_what_helps(monkeypatch, capsys, state, rescreen, said, unsaid):
    summary = Run(
        run_id="run",
        state=state,
        source="in",
        output="out",
        model="tiny",
        settings=RunSettings(rescreen=rescreen),
        started_at=datetime.now(UTC),
        counts=Counts(new=2, screened=2, from_earlier_models=1),
    )
    monkeypatch.setattr(archive, "screen_archive", lambda *_, **__: summary)
    run("in", "out")
    shown = capsys.readouterr().out
    assert said in shown
    assert unsaid not in shown


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_a_gpu_that_ray_counts_and_pytorch_cannot_use_is_an_error(tmp_path, model_file):
    fill(tmp_path / "in", 2)
    arguments = (tmp_path / "in", tmp_path / "out", "--model", model_file, "--ray")
    done = screening("run", *arguments, env={"RAY_OVERRIDE_RESOURCES": '{"GPU": 1}'})
    assert done.returncode == 1
    assert "PyTorch cannot use its GPU" in done.stderr and "Traceback" not in done.stderr
    assert rows_of(tmp_path / "out") == {}


def test_sigterm_on_ray_is_one_line_and_the_run_counts_what_it_published(tmp_path, model_file):
    paths = fill(tmp_path / "in", 64)
    # The newest come first. The third task stages its slow batch, and waits in the next.
    for number, mark in ((47, "SLOW"), (35, "HOLD")):
        times = os.stat(paths[number])
        paths[number].write_bytes(photograph(mark))
        os.utime(paths[number], ns=(times.st_atime_ns, times.st_mtime_ns))
    arguments = ["run", tmp_path / "in", tmp_path / "out", "--model", model_file, "--ray"]
    environment = os.environ | faults(tmp_path)
    command = [*SCREENING, *map(str, arguments), "--cpus", "1"]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as job:
        wait_until(lambda: list(tmp_path.glob("*.pid")) or job.poll() is not None)
        job.terminate()
        log = job.communicate()[1]
    assert job.returncode == 1 and "Interrupted" in log and "SIGTERM" not in log
    (record,) = ResultsFolder.open(tmp_path / "out").runs()
    assert record.counts.screened == record.counts.refer == len(rows_of(tmp_path / "out")) == 24
