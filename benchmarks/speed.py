"""Times the whole job beside the nearest peer's network and beside our own ceilings.

    python benchmarks/speed.py [FOLDER_OF_JPEGS] [--images 1400] [--avx2] [--brief]

Without a folder it uses 12-megapixel enlargements of the demo's retinas. Needs the `benchmark`
extra and an idle machine, and `minio` on the PATH for the job on S3. The job takes a GPU if there
is one. On a CPU, only ratios within one run carry over to other machines.
"""

import argparse
import multiprocessing
import os
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
from rich.console import Console
from rich.table import Table
from timing import CORES, SCREENING, build_archive, hardware, originals, seconds_of, time_job

LOOP_IMAGES = 100
"""For each core, in the bare loop."""
SMALL_WIDTH = 1536
S3_DELAY = 0.03
AVX2 = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENCV_CPU_DISABLE": "AVX512-SKX",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--images", type=int, default=1400)
    parser.add_argument("--model", default="default")
    parser.add_argument("--avx2", action="store_true", help="as on a processor without AVX-512")
    parser.add_argument("--brief", action="store_true", help="only the job, the loop and the peer")
    options = parser.parse_args()
    os.environ.update(AVX2 if options.avx2 else {})
    model = ("--model", options.model)

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        sources = originals(options.folder, scratch)
        files = build_archive(sources, options.images, scratch / "large")
        # A shared machine's speed drifts, so the peer is timed on both sides of the job.
        before, _ = in_new_processes(1, time_peer, False)[0]
        job = time_job(scratch / "large", scratch / "large-results", *model)
        after, peer_bfloat16 = in_new_processes(1, time_peer, not options.avx2)[0]
        peer = (before + after) / 2
        rates, stages = ceilings(files, options.model)
        bare = rates["bare loop on the CPU"]
        rates = {
            f"whole job, {len(files):,} images, start-up included": job.rate,
            "whole job, steady state": job.steady,
            **rates,
            "peer's network alone, float32": peer,
            "peer's network alone, bfloat16": peer_bfloat16,
        }
        remarks = [
            f"The job ran on: {job.device}",
            f"The peer, before and after the job: {before:.3g} and {after:.3g}",
            f"One core, one image: {stages}",
            f"Steady state against the bare loop: {job.steady / bare:.0%}",
            f"Peak memory of the job: {job.memory / 1e9:.2f} GB",
        ]
        if not options.brief:
            more_rates, more_remarks = time_the_rest(sources, files, job, model, scratch)
            rates, remarks = rates | more_rates, remarks + more_remarks

    table = Table(hardware() + ", AVX2 only" * options.avx2, "images a second", "times the peer")
    for title, rate in rates.items():
        if rate:
            table.add_row(title, f"{rate:.3g}", f"{rate / peer:,.1f}")
    Console().print(table)
    print("\n".join(remarks))


def time_the_rest(sources, files, job, model, scratch):
    build_archive(files, len(files) // 10, scratch / "tenth")
    tenth = time_job(
        scratch / "tenth", scratch / "tenth-results", *model, "--ray", sample_seconds=1
    )
    build_archive(files, 2 * CORES, scratch / "few")
    paper = time_job(scratch / "few", scratch / "paper-results", "--model", "paper")
    small_files = build_archive(shrunk(sources, scratch), len(files) // 2, scratch / "small")
    small = time_job(scratch / "small", scratch / "small-results", *model)
    small_rates, small_stages = ceilings(small_files, model[1])
    rates = {
        f"whole job with --model paper, {2 * CORES} images": paper.rate,
        f"{SMALL_WIDTH} pixels wide: whole job, {len(small_files):,} images": small.rate,
        f"{SMALL_WIDTH} pixels wide: steady state": small.steady,
        **{f"{SMALL_WIDTH} pixels wide: {title}": rate for title, rate in small_rates.items()},
    }
    one, torch = np.median(
        [
            [
                seconds_of(*SCREENING, "run", file, scratch / f"one-{file.stem}", *model),
                seconds_of(sys.executable, "-c", "import torch"),
            ]
            for file in files[:5]
        ],
        axis=0,
    )
    remarks = [
        f"Against a tenth of the images: {job.memory / tenth.memory:.2f} times the memory",
        f"One core, one image {SMALL_WIDTH} pixels wide: {small_stages}",
        f"One image from the command line: {one:.2f} s, {one / torch:.2f} times `import torch`",
    ]
    if shutil.which("minio"):
        on_s3 = time_on_s3(files, model, scratch)
        rates[f"whole job from and to S3, {1e3 * S3_DELAY:.0f} ms a request"] = on_s3.rate
        remarks.append(f"S3 against a disk: {on_s3.rate / job.rate:.0%}")
    else:
        remarks.append("S3 was not timed: there is no minio on the PATH")
    return rates, remarks


def shrunk(sources, scratch):
    paths = []
    for number, source in enumerate(sources[:: max(1, len(sources) // 40)]):
        pixels = cv2.imread(str(source))
        scale = SMALL_WIDTH / pixels.shape[1]
        paths.append(scratch / f"shrunk-{number}.jpg")
        small = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        cv2.imwrite(str(paths[-1]), small)
    return paths


def time_on_s3(files, model, scratch):
    import s3fs
    from distant_s3 import distant_s3

    with distant_s3(scratch / "minio", S3_DELAY):
        s3 = s3fs.S3FileSystem()
        s3.mkdir("clinic")
        keys = [f"clinic/archive/{file.name}" for file in files]
        s3.put(list(map(str, files)), keys, batch_size=32)
        os.sync()
        return time_job("s3://clinic/archive", "s3://clinic/results", *model)


def in_new_processes(count, work, *arguments):
    """So that the caps on instructions bind, and the peer runs without our tuning."""
    with multiprocessing.get_context("spawn").Pool(count) as pool:
        return pool.starmap(work, [arguments] * count, chunksize=1)


def ceilings(files, model):
    sample = files[:: max(1, len(files) // LOOP_IMAGES)]
    loops = in_new_processes(CORES, time_stages, sample, model)
    stages = {name: np.mean([loop[name] for loop in loops]) for name in loops[0]}
    rates = {
        "bare loop on the CPU": CORES / sum(stages.values()),
        "reading and decoding alone": CORES / stages["read and decode"],
    }
    return rates, ", ".join(f"{name} {1e3 * seconds:.1f} ms" for name, seconds in stages.items())


def time_stages(files, model_name):
    from screening.inference.backends.choice import cpu_backend
    from screening.inference.pipeline import Pipeline, picture_of
    from screening.inference.process import dedicate_process
    from screening.models.model import load_model
    from screening.reading.formats import open_photograph
    from screening.retina.frame import first_scale

    dedicate_process(threads=1)
    model, totals = load_model(model_name), Counter()
    pipeline = Pipeline(model, cpu_backend(model, callers=1))
    pipeline.screen(files[0].read_bytes())

    def timed(stage, work, *arguments):
        start = time.perf_counter()
        result = work(*arguments)
        totals[stage] += (time.perf_counter() - start) / len(files)
        return result

    def decode(path):
        photograph = open_photograph(path.read_bytes())
        photograph.pixels(first_scale(photograph, model.settings.preprocessing))

    for path in files:
        timed("read and decode", decode, path)
    for path in files:
        prepared = timed("frame", lambda file: pipeline.prepare(file.read_bytes()), path)
        (response,) = timed("networks", pipeline.predict, [picture_of(prepared.frame)])
        timed("lesions and decision", pipeline.describe, prepared, response)
    totals["frame"] -= totals["read and decode"]
    return totals


def time_peer(in_bfloat16_too):
    """Images a second of fundus-lesions-toolkit's network. Untrained weights cost the same."""
    import segmentation_models_pytorch as smp
    import torch

    torch.set_num_threads(CORES)
    network = smp.Unet("se_resnext50_32x4d", encoder_weights=None, classes=5).eval()
    pixels = torch.randn(1, 3, 1024, 1024)

    def rate(low_precision):
        seconds = []
        with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16, low_precision):
            for _ in range(4):
                start = time.perf_counter()
                network(pixels)
                seconds.append(time.perf_counter() - start)
        return 1 / np.median(seconds[1:])

    return rate(False), rate(True) if in_bfloat16_too else None


if __name__ == "__main__":
    main()
