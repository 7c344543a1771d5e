"""Holds each fast path against float32 on the CPU, on IDRiD's report-only images.

    python benchmarks/agreement.py IDRID

Without a GPU, the GPU's path runs on the CPU.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from rich.console import Console
from rich.table import Table

from screening.datasets.layouts import read_dataset
from screening.evaluation.pixels import average_precision, count_pixels
from screening.inference.backends.cpu import CpuBackend
from screening.inference.backends.gpu import GpuBackend
from screening.inference.pipeline import Pipeline
from screening.inference.process import dedicate_process
from screening.models.model import load_model


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("idrid", type=Path)
    dataset, model = read_dataset(parser.parse_args().idrid), load_model()
    dedicate_process(threads=1)
    gpu = "cuda" if torch.cuda.is_available() else "cpu"
    ways = {
        "float32": Pipeline(model, CpuBackend(model, torch.float32)),
        "the CPU's fast path": Pipeline(model),
        f"the GPU's path, on {gpu}": Pipeline(model, GpuBackend(model, gpu, whole_maps=True)),
    }
    rows, counts = defaultdict(list), defaultdict(lambda: defaultdict(int))
    for image in dataset.test:
        data, photograph = image.path.read_bytes(), image.open()
        classes = dataset.classes if image.masks is not None else ()
        masks = {name: image.mask(name, photograph.width, photograph.height) for name in classes}
        for way, pipeline in ways.items():
            findings = pipeline.screen(data)
            rows[way].append(findings.summary)
            for name, mask in masks.items():
                counts[way][name] += count_pixels(findings.probability_map(name), mask)

    titles = ("mean average precision", "largest change of referral_score", "changed actions")
    table = Table(f"{len(dataset.test)} images", *titles, "furthest of those from the threshold")
    exact = np.array([row["referral_score"] for row in rows["float32"]], float)
    for way in ways:
        precision = np.mean([average_precision(each) for each in counts[way].values()])
        change = np.abs(np.array([row["referral_score"] for row in rows[way]], float) - exact)
        pairs = zip(rows[way], rows["float32"], strict=True)
        changed = [ours["action"] != theirs["action"] for ours, theirs in pairs]
        furthest = np.abs(exact[changed] - model.settings.decision.threshold).max(initial=0)
        figures = f"{precision:.4f}", f"{np.nanmax(change):.4f}", sum(changed), f"{furthest:.4f}"
        table.add_row(way, *map(str, figures))
    Console().print(table)


if __name__ == "__main__":
    main()
