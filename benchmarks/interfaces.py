"""Times everything but the main job, each on a small and a large input.

    python benchmarks/interfaces.py [FOLDER_OF_JPEGS] [--large 96]

Times are in seconds, and as multiples of `python -c "import torch"` in the same run.
"""

import argparse
import io
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import pydicom
import tifffile
from PIL import Image
from rich.console import Console
from rich.table import Table
from timing import SCREENING, build_archive, hardware, originals, seconds_of

import screening
from screening.datasets.layouts import read_dataset

SMALL = 4
ONE_STEP = """
name = "timed"
method = "lesions"
classes = ["spot"]
schedule = { rounds = 1, steps_per_round = 1, batch = 2 }
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--large", type=int, default=96)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        sources = originals(options.folder, scratch)
        formats = {"JPEG": sources} | converted(sources[:SMALL], scratch)
        times = [time_all(formats, count, scratch) for count in (SMALL, options.large)]
    unit = np.median([seconds_of(sys.executable, "-c", "import torch") for _ in range(3)])
    table = Table(hardware(), f"{SMALL} images", f"{options.large} images")
    for title in times[0]:
        table.add_row(title, *(f"{each[title]:.2f} s, {each[title] / unit:.1f}" for each in times))
    Console().print(table)


def converted(sources, scratch):
    formats = {"PNG": [], "TIFF": [], "DICOM": []}
    for number, source in enumerate(sources):
        pixels = cv2.imread(str(source), cv2.IMREAD_COLOR_RGB)
        png, tiff, dicom = (scratch / f"{number}.{suffix}" for suffix in ("png", "tif", "dcm"))
        cv2.imwrite(str(png), pixels[..., ::-1])
        tifffile.imwrite(tiff, pixels, compression="lzw", predictor=True)
        dicom.write_bytes(as_dicom(pixels))
        for paths, path in zip(formats.values(), (png, tiff, dicom), strict=True):
            paths.append(path)
    return formats


def as_dicom(pixels):
    dataset, file = pydicom.Dataset(), io.BytesIO()
    dataset.SOPClassUID = pydicom.uid.OphthalmicPhotography8BitImageStorage
    dataset.set_pixel_data(pixels, "RGB", 8)
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()


def middle_of(file):
    with Image.open(file) as image:
        return f"{image.width // 2},{image.height // 2}"


def time_all(formats, count, scratch):
    times, scratch = {}, scratch / str(count)
    scratch.mkdir()
    for kind, sources in formats.items():
        build_archive(sources, count, scratch / kind)
        results = scratch / f"{kind}-results"
        times[f"run, {kind}"] = seconds_of(*SCREENING, "run", scratch / kind, results)
    archive, results = scratch / "JPEG", scratch / "JPEG-results"
    files = sorted(archive.iterdir())
    times["run, nothing new"] = seconds_of(*SCREENING, "run", archive, results)
    times["status"] = seconds_of(*SCREENING, "status", results)
    times["query"] = seconds_of(*SCREENING, "query", results, "FROM patients")
    times["report"] = seconds_of(*SCREENING, "report", results)

    # The grades are made up, since only the time matters.
    rows = [f"{file.name},{number % 2 * 2},{number // 2}" for number, file in enumerate(files)]
    (archive / "grades.csv").write_text("\n".join(["path,grade,patient_id", *rows]))
    times["evaluate"] = seconds_of(*SCREENING, "evaluate", archive, "--plots", scratch / "plots")
    rows = [f"{file.name},spot,{middle_of(file)}" for file in files]
    (scratch / "marks.csv").write_text("\n".join(["path,class,x,y", *rows]))
    fold = read_dataset(archive, scratch / "marks.csv").images[0].fold
    (scratch / "recipe.toml").write_text(f"{ONE_STEP}\nvalidation_folds = [{fold}]")
    times["train, one step"] = seconds_of(
        *(*SCREENING, "train", scratch / "recipe.toml", "--data", scratch / "marks.csv"),
        *("--photographs", archive, "--output", scratch / "model.safetensors"),
    )

    screening.screen_image(files[0])
    times["screen_image"] = times["probability_map"] = 0
    for file in files:
        start = time.perf_counter()
        findings = screening.screen_image(file)
        middle = time.perf_counter()
        if findings.summary["status"] == "ok":
            findings.probability_map("hemorrhage")
        times["screen_image"] += middle - start
        times["probability_map"] += time.perf_counter() - middle
    return times


if __name__ == "__main__":
    main()
