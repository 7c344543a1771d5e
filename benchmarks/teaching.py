"""Teaches cotton wool spots from a few points to a model that never saw one, and scores it.

    screening train train/recipes/without-cotton-wool.toml --data IDRID
    python benchmarks/teaching.py IDRID models/without-cotton-wool.safetensors [10 30 100]

Each point is the centroid of one lesion, drawn at random from the training masks. Only the
photographs with a point are used, and their other cotton wool spots stay unmarked.
"""

import argparse
import csv
import tempfile
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.table import Table
from timing import SCREENING, hardware, seconds_of

from screening import screen_image
from screening.datasets.idrid import SEGMENTATION
from screening.datasets.layouts import read_dataset
from screening.evaluation.pixels import average_precision, count_pixels
from screening.models.model import load_model
from screening.training.examples.subject import centroids

FINDING = "cotton_wool"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("idrid", type=Path)
    parser.add_argument("base", type=Path)
    parser.add_argument("counts", type=int, nargs="*", default=[10, 30, 100])
    options = parser.parse_args()
    dataset = read_dataset(options.idrid.resolve() / SEGMENTATION)
    points = [
        (image.path, FINDING, round(x), round(y))
        for image in dataset.training
        if FINDING in image.masks
        for x, y in centroids(mask_of(image))
    ]
    order = np.random.default_rng(0).permutation(len(points))
    full, _ = score(dataset.test, load_model(), None)

    titles = ("photographs", "seconds", "pixel average precision", "of default's", "old maps")
    table = Table(f"{hardware()}: points", *titles)
    with tempfile.TemporaryDirectory() as scratch:
        for count in options.counts:
            chosen = [points[index] for index in order[:count]]
            sheet, model = Path(scratch, "marks.csv"), Path(scratch, f"{count}.safetensors")
            with sheet.open("w", newline="") as file:
                csv.writer(file).writerows([("path", "class", "x", "y"), *chosen])
            seconds = seconds_of(
                *SCREENING, "teach", sheet, "--model", options.base, "--output", model
            )
            precision, same = score(dataset.test, load_model(model), load_model(options.base))
            table.add_row(
                *map(str, (len(chosen), len({path for path, *_ in chosen}), round(seconds))),
                *(f"{precision:.3f}", f"{precision / full:.0%}", "equal" if same else "CHANGED"),
            )
    Console().print(table)
    print(f"The default model, which learned it from all masks: {full:.3f}")


def mask_of(image):
    photograph = image.open()
    return image.mask(FINDING, photograph.width, photograph.height)


def score(images, model, base):
    """The finding's pixel average precision, and whether the base's maps are all unchanged."""
    counts, same = 0, True
    for image in images:
        findings = screen_image(image.path, model)
        counts += count_pixels(findings.probability_map(FINDING), mask_of(image))
        before = screen_image(image.path, base).logits if base else {}
        same &= all(
            np.array_equal(logits, findings.logits[name]) for name, logits in before.items()
        )
    return average_precision(counts), same


if __name__ == "__main__":
    main()
