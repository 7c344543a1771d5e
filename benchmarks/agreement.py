"""Holds this machine's fast path against float32, on the report-only images of data sets.

python benchmarks/agreement.py DATA_SET... [--model NAME_OR_FILE]
"""

import argparse
import os
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.table import Table

from screening.cores import PRECISION_VARIABLE
from screening.datasets.layouts import read_dataset
from screening.evaluation.examine import examine
from screening.evaluation.grading_scores import auroc
from screening.evaluation.pixels import average_precision, count_pixels
from screening.inference.process import dedicate_process
from screening.models.model import load_model


def measure(dataset, model):
    """Each image's action and score, the AUROC of the gradable ones, and the mean pixel AP."""

    def keep(examined):
        image, findings, counts = examined.image, examined.findings, []
        for name in dataset.classes if image.masks is not None else ():
            found = findings.probability_map(name)
            counts.append(count_pixels(found, image.mask(name, *found.shape[::-1])))
        return findings.summary["action"], findings.summary["referral_score"], counts

    actions, scores, counts = zip(*examine(dataset.test, model, keep), strict=True)
    scores = np.array(scores, float)
    graded = np.array([image.plainly_graded for image in dataset.test]) & np.isfinite(scores)
    sick = np.array([image.referable for image in dataset.test], float)
    area = auroc(sick[graded], scores[graded], np.ones(graded.sum()))
    totals = np.sum([each for each in counts if each], axis=0)
    precision = np.mean(list(map(average_precision, totals))) if totals.ndim else np.nan
    return np.array(actions), scores, area, precision


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="+", type=Path)
    parser.add_argument("--model")
    options = parser.parse_args()
    dedicate_process(threads=1)
    model = load_model(options.model)
    titles = ("AUROC", "pixel AP", "changed actions", "grades 3 and 4 now clear", "referral_score")
    table = Table("float32, then the fast path", *titles)
    for dataset in map(read_dataset, options.datasets):
        os.environ[PRECISION_VARIABLE] = "float32"
        exact = measure(dataset, model)
        del os.environ[PRECISION_VARIABLE]
        actions, scores, areas, precisions = zip(exact, measure(dataset, model), strict=True)
        changed, moved = actions[0] != actions[1], np.abs(scores[0] - scores[1])
        severe = np.array([(image.grade or 0) >= 3 for image in dataset.test])
        table.add_row(
            f"{dataset.name}, {len(changed)} images",
            *("{:.4f}, {:.4f}".format(*pair) for pair in (areas, precisions)),
            str(changed.sum()),
            str((changed & severe & (actions[1] == "clear")).sum()),
            f"moves by {np.nanmean(moved):.3f}, at most {np.nanmax(moved):.3f}",
        )
    Console(width=140).print(table)


if __name__ == "__main__":
    main()
