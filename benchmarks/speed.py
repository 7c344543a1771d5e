"""Times the whole job beside the nearest peer's network and beside our own ceilings.

    python benchmarks/speed.py [FOLDER_OF_JPEGS] [--images 1400]

Without a folder it uses 12-megapixel enlargements of the demo's retinas. Needs the `benchmark`
extra and an idle machine. Only ratios within one run carry over to other machines.
"""

import argparse
import contextlib
import multiprocessing
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
import psutil
import pyarrow.parquet as pq
from rich.console import Console
from rich.table import Table

from screening.demo import diseased_retina

CORES = os.cpu_count()
LOOP_IMAGES = 100
"""For each core, in the bare loop."""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--images", type=int, default=1400)
    parser.add_argument("--model", default="default")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        files = build_archive(options.folder, options.images, Path(scratch))
        seconds, memory = time_job(Path(scratch), options.model, len(files))
        spawn = multiprocessing.get_context("spawn")
        with spawn.Pool(CORES) as pool:
            sample = files[:: max(1, len(files) // LOOP_IMAGES)]
            loops = pool.starmap(time_stages, [(sample, options.model)] * CORES)
        stages = {name: np.mean([loop[name] for loop in loops]) for name in loops[0]}
        # A process of its own, so that the peer runs as it ships, without our tuning.
        with spawn.Pool(1) as pool:
            peer, peer_bfloat16 = pool.apply(time_peer)

    rates = {
        f"whole job, {len(files):,} images, start-up included": len(files) / seconds,
        "our stages in a bare loop": CORES / sum(stages.values()),
        "reading and decoding alone": CORES / stages["read and decode"],
        "peer's network alone, float32": peer,
        "peer's network alone, bfloat16": peer_bfloat16,
    }
    table = Table(f"{processor()}, {CORES} cores", "images a second", "times the peer")
    for name, rate in rates.items():
        table.add_row(name, f"{rate:.2f}", f"{rate / peer:.1f}")
    Console().print(table)
    print("One core, one image:", ", ".join(f"{k} {1e3 * v:.1f} ms" for k, v in stages.items()))
    print(f"Peak memory of the whole job: {memory / 1e9:.2f} GB")


def build_archive(folder, count, scratch):
    if folder is None:
        folder = scratch / "originals"
        folder.mkdir()
        for seed in range(8):
            retina = cv2.resize(diseased_retina(seed, 10 * seed), (3400, 3400))[276:-276]
            wide = np.pad(retina, ((0, 0), (444, 444), (0, 0)))
            cv2.imwrite(str(folder / f"{seed}.jpg"), wide[..., ::-1])
    originals = sorted(path for path in folder.rglob("*") if path.suffix.lower() == ".jpg")
    (scratch / "archive").mkdir()
    return [
        shutil.copyfile(original, scratch / "archive" / f"{number:06}.jpg")
        for number, original in enumerate(islice(cycle(originals), count))
    ]


def time_job(scratch, model, count):
    """Seconds, and the peak of all its processes' memory, with shared pages counted once."""
    program = Path(sys.executable).with_name("screening")
    command = [program, "run", scratch / "archive", scratch / "results", "--model", model]
    start, peak = time.perf_counter(), 0
    job = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while True:
        try:
            code = job.wait(2)
            break
        except psutil.TimeoutExpired:
            with contextlib.suppress(psutil.Error):
                family = [job, *job.children(recursive=True)]
                peak = max(peak, sum(process.memory_full_info().pss for process in family))
    seconds = time.perf_counter() - start
    status = pq.read_table(scratch / "results/images", columns=["status"])["status"].to_pylist()
    assert code == 0 and len(status) == count and "error" not in status
    return seconds, peak


def time_stages(files, model_name):
    from screening.findings.screener import Screener, dedicate_process
    from screening.findings.stages import describe, prepare
    from screening.network.model import load_model
    from screening.reading.formats import open_photograph

    dedicate_process(threads=1)
    screener = Screener(load_model(model_name))
    model, totals = screener.model, Counter()
    screener.screen(files[0].read_bytes())

    def timed(stage, work, *arguments):
        start = time.perf_counter()
        result = work(*arguments)
        totals[stage] += (time.perf_counter() - start) / len(files)
        return result

    def decode(path):
        photograph = open_photograph(path.read_bytes())
        photograph.pixels(1024 / min(photograph.width, photograph.height))

    for path in files:
        timed("read and decode", decode, path)
        prepared = timed("frame", lambda file: prepare(file.read_bytes(), model), path)
        (prediction,) = timed("networks", screener.predictor.predict, [prepared.frame])
        timed("lesions and decision", describe, prepared, prediction, model)
    totals["frame"] -= totals["read and decode"]
    return totals


def time_peer():
    """Images a second of fundus-lesions-toolkit's network. Untrained weights cost the same."""
    import segmentation_models_pytorch as smp
    import torch

    torch.set_num_threads(CORES)
    network = smp.Unet("se_resnext50_32x4d", encoder_weights=None, classes=5).eval()
    pixels, rates = torch.randn(1, 3, 1024, 1024), []
    for low_precision in (False, True):
        with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16, low_precision):
            seconds = []
            for _ in range(5):
                start = time.perf_counter()
                network(pixels)
                seconds.append(time.perf_counter() - start)
        rates.append(1 / np.median(seconds[1:]))
    return rates


def processor():
    with contextlib.suppress(OSError, IndexError):
        return Path("/proc/cpuinfo").read_text().split("model name\t: ")[1].partition("\n")[0]
    return platform.processor()


if __name__ == "__main__":
    main()
