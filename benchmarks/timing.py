"""What the speed benchmarks share: archives to screen, and timed commands."""

import contextlib
import platform
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
import psutil

from screening.cores import usable_cores
from screening.demo import diseased_retina
from screening.results.folder import ResultsFolder

SCREENING = [sys.executable, "-c", "from screening.cli.app import main; main()"]
CORES = usable_cores()


@dataclass(frozen=True)
class Job:
    rate: float
    """Images a second, start-up included."""
    steady: float
    """From the first fifth of the images to the last tenth."""
    memory: int
    """The peak of all its processes, with shared pages counted once."""
    device: str


def hardware():
    name = platform.processor()
    with contextlib.suppress(OSError, IndexError):
        name = Path("/proc/cpuinfo").read_text().split("model name\t: ")[1].partition("\n")[0]
    gpus = ""
    if shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
        gpus = subprocess.run(query, capture_output=True, text=True).stdout
    return ", ".join([name, f"{CORES} cores", *gpus.splitlines()])


def originals(folder, scratch):
    """The folder's JPEGs, or 12-megapixel enlargements of the demo's retinas."""
    if folder is None:
        folder = scratch / "originals"
        folder.mkdir()
        for seed in range(8):
            retina = cv2.resize(diseased_retina(seed, 10 * seed), (3400, 3400))[276:-276]
            wide = np.pad(retina, ((0, 0), (444, 444), (0, 0)))
            cv2.imwrite(str(folder / f"{seed}.jpg"), wide[..., ::-1])
    return sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))


def build_archive(files, count, folder):
    folder.mkdir()
    return [
        shutil.copyfile(file, folder / f"{number:06}{file.suffix}")
        for number, file in enumerate(islice(cycle(files), count))
    ]


def seconds_of(*command):
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return time.perf_counter() - start


def time_job(source, output, *options, sample_seconds=3.0):
    """Measuring memory takes time from the job, so it is sampled seldom."""
    start, peak = time.perf_counter(), 0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    job = psutil.Popen([*SCREENING, "run", source, output, *options], **quiet)
    while True:
        try:
            code = job.wait(sample_seconds)
            break
        except psutil.TimeoutExpired:
            with contextlib.suppress(psutil.Error):
                family = [job, *job.children(recursive=True)]
                peak = max(peak, sum(process.memory_full_info().pss for process in family))
    seconds = time.perf_counter() - start
    assert code == 0, f"screening run {source} {output} failed"
    folder = ResultsFolder.open(output)
    rows, (run,) = folder.read("images", ["status", "screened_at"]), folder.runs()
    assert len(rows) == run.counts.listed and "error" not in rows["status"].to_pylist()
    times = np.sort(rows["screened_at"].cast("int64").to_numpy()) / 1e6
    first, last = times[len(times) // 5], times[len(times) * 9 // 10]
    steady = ((times > first) & (times <= last)).sum() / (last - first) if last > first else np.nan
    used = f"{run.device} in {run.precision}. {run.device_remark or ''}"
    return Job(len(rows) / seconds, steady, peak, used)
