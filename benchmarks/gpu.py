"""Checks parity, and times the GPU's actors alone and the whole job, on any CUDA machine.

python benchmarks/gpu.py [FOLDER_OF_JPEGS]
"""

import argparse
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import ray
import torch
from timing import CORES, hardware, originals, time_job

from screening.cluster.session import ray_session
from screening.inference.backends.cpu import CpuBackend
from screening.inference.parity import checked_gpu
from screening.inference.pipeline import Pipeline
from screening.inference.process import dedicate_process
from screening.job.operators import DEVICE_VARIABLE, Job, Predict
from screening.job.ray_data import ACTORS_PER_GPU, CALLS_PER_ACTOR
from screening.job.workers import frames
from screening.models.model import load_model

BLOCK_FRAMES = 64
SECONDS = 5


def parity(model, files):
    """The job's own check, and then real photographs against float32 on the CPU."""
    backend, remark = checked_gpu(model, os.environ.get(DEVICE_VARIABLE, "cuda"))
    print(f"Parity check: passed in {backend.precision}. {remark or ''}")
    rows = []
    for each in (CpuBackend(model, torch.float32), backend):
        with ThreadPoolExecutor(CORES) as pool:
            found = pool.map(Pipeline(model, each).screen, map(Path.read_bytes, files))
            rows.append([findings.summary for findings in found])
    pairs = list(zip(*rows, strict=True))
    changed = sum(a["action"] != b["action"] for a, b in pairs)
    apart = max(abs((a["referral_score"] or 0) - (b["referral_score"] or 0)) for a, b in pairs)
    print(f"  Of {len(files)} photographs {changed} change their action, a score by {apart:.4f}")


def actors_alone(model, files):
    """From a block of frames in Ray's object store to its block of responses."""
    pipeline, share = Pipeline(model), 1 / ACTORS_PER_GPU
    rows = [frames.framed_row(pipeline.prepare(file.read_bytes())) for file in files[:8]]
    rows = list(islice(cycle(rows), BLOCK_FRAMES))
    block = ray.put(frames.with_frames(pa.table({"number": range(len(rows))}), rows))
    remote = ray.remote(num_cpus=0, num_gpus=share, max_concurrency=CALLS_PER_ACTOR)(Predict)
    job = Job("", "", ray.put(model))
    actors = [remote.remote(job, share) for _ in range(ACTORS_PER_GPU)]

    def rate(seconds):
        def calls(actor):
            count = 0
            while time.perf_counter() < start + seconds or not count:
                count += len(ray.get(actor.__call__.remote(block)))
            return count

        start = time.perf_counter()
        with ThreadPoolExecutor(len(callers := actors * (CALLS_PER_ACTOR + 1))) as pool:
            return sum(pool.map(calls, callers)) / (time.perf_counter() - start)

    rate(0), rate(1)
    height, width, _ = rows[0]["pixels"].shape
    print(f"One GPU's actors alone: {rate(SECONDS):,.0f} frames of {width} x {height} a second")


def whole_job(model_name, files, count, scratch):
    (archive := scratch / "archive").mkdir()
    # Links, so that a large archive takes no room. Each is read and screened like any file.
    copies = [scratch / f"{number}.jpg" for number in range(len(files))]
    for copy, file in zip(copies, files, strict=True):
        copy.write_bytes(file.read_bytes())
    for number, copy in enumerate(islice(cycle(copies), count)):
        os.link(copy, archive / f"{number:07}.jpg")
    job = time_job(archive, scratch / "results", "--gpus", "1", "--model", model_name)
    size = np.mean([file.stat().st_size for file in files]) / 1e6
    print(f"The whole job, {count:,} JPEGs of {size:.1f} MB, on {job.device}")
    print(f"  {job.rate:.0f} images a second, {job.steady:.0f} in its steady state")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--images", type=int, default=30_000)
    parser.add_argument("--model", default="default")
    options = parser.parse_args()
    print(hardware())
    dedicate_process(threads=1)
    model = load_model(options.model)
    with tempfile.TemporaryDirectory() as scratch:
        files = originals(options.folder, Path(scratch))
        parity(model, files[:128])
        with ray_session():
            actors_alone(model, files)
        whole_job(options.model, files, options.images, Path(scratch))


if __name__ == "__main__":
    main()
