"""Kills runs at random moments, and checks that nothing is ever lost or doubled.

    python -m benchmarks.soak [--kills 50] [--seed 0] [--only disk|s3]

From the root of the checkout, with `minio` on the PATH. Between the kills files arrive and change,
and sometimes two runs work at once. A third of the kills are timed to land in a commit.
"""

import argparse
import hashlib
import os
import random
import signal
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import s3fs

from infra.local_cluster import minio
from screening.results.folder import ResultsFolder, directory_at
from screening.storage.stores import open_store
from tests.archives import SCREENING, photograph, rows_of, tiny_model

ARRIVALS, CHANGES = 6, 3
RAY_SHARE, PAIR_SHARE, AIMED_SHARE = 0.15, 0.15, 1 / 3


class Soak:
    def __init__(self, root: str, model: Path, seed: int) -> None:
        self.source, self.output = f"{root}/archive", f"{root}/results"
        self.command = [*SCREENING, "run", self.source, self.output, "--model", str(model)]
        self.store, self.results = open_store(root), directory_at(self.output)
        self.scratch = f"{root}/uploading"
        self.random = random.Random(seed)
        self.digests: dict[str, str] = {}
        self.seen: Counter[str] = Counter()

    def run(self, kills: int) -> None:
        seconds = {engine: self.finish(engine) for engine in ("--no-ray", "--ray")}
        while self.seen["kills"] < kills:
            engine = "--ray" if self.random.random() < RAY_SHARE else "--no-ray"
            self.kill_a_run(engine, seconds[engine])
            rows_of(self.output, settled=False)
        self.finish("--no-ray")
        rows = rows_of(self.output)
        assert {path: row["sha256"] for path, row in rows.items()} == self.digests
        assert {row["status"] for row in rows.values()} == {"ok"}
        assert self.results.names("staging") == []
        history = ResultsFolder.open(self.output).read("history", ["path", "run_id"]).to_pylist()
        assert len({tuple(row.values()) for row in history}) == len(history)
        print(f"{self.output}: {dict(self.seen)}, {len(rows)} rows, {len(history)} replaced: sound")

    def finish(self, engine: str) -> float:
        self.change_archive()
        started = time.monotonic()
        subprocess.run([*self.command, engine], check=True, capture_output=True)
        return time.monotonic() - started

    def change_archive(self) -> None:
        known = sorted(self.digests)
        new = [f"{self.source}/{len(known) + number}.jpg" for number in range(ARRIVALS)]
        for path in new + self.random.sample(known, min(CHANGES, len(known))):
            data = photograph(self.random.random())
            self.store.write(path, data, self.scratch)
            self.digests[path] = hashlib.sha256(data).hexdigest()

    def kill_a_run(self, engine: str, usual_seconds: float) -> None:
        self.change_archive()
        commits = len(self.results.names("commits"))
        quiet = subprocess.DEVNULL
        runs = [
            subprocess.Popen(
                [*self.command, engine], stdout=quiet, start_new_session=True, stderr=quiet
            )
            for _ in range(2 if self.random.random() < PAIR_SHARE else 1)
        ]
        if self.random.random() < AIMED_SHARE:
            while runs[0].poll() is None and len(self.results.names("commits")) == commits:
                time.sleep(0.002)
            time.sleep(self.random.expovariate(1 / (0.1 if "://" in self.output else 0.002)))
        else:
            with suppress(subprocess.TimeoutExpired):
                runs[0].wait(self.random.uniform(0.1, 1) * usual_seconds)
        for run in runs:
            with suppress(ProcessLookupError):
                os.killpg(run.pid, signal.SIGKILL)
            assert run.wait() in (0, -signal.SIGKILL)
        if runs[0].returncode:
            self.seen["kills"] += 1
            self.seen["on Ray"] += engine == "--ray"
            self.seen["of two runs"] += len(runs) - 1
            staged = self.results.names("staging")
            self.seen["in mid-commit"] += any(n.startswith("draft") for n in staged)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=["disk", "s3"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        tiny_model().save(model := folder / "tiny.safetensors")
        if options.only != "s3":
            Soak(str(folder), model, options.seed).run(options.kills)
        if options.only != "disk":
            with minio(folder) as credentials:
                os.environ.update(credentials)
                s3fs.S3FileSystem().mkdir("soak")
                Soak("s3://soak", model, options.seed).run(options.kills)


if __name__ == "__main__":
    main()
