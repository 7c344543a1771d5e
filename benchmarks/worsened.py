"""Worsens the test images that a model rightly refers, and counts how many it then clears.

python benchmarks/worsened.py IDRID_FOLDER [--model NAME_OR_FILE]
"""

import argparse
from collections import Counter
from pathlib import Path

from rich.console import Console
from rich.table import Table

from screening.datasets.layouts import read_dataset
from screening.evaluation.worsen import WAYS, worsened_rows
from screening.inference.pipeline import Pipeline
from screening.inference.process import dedicate_process
from screening.models.model import load_model

ACTIONS = ("refer", "recapture", "clear")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--model")
    options = parser.parse_args()
    dedicate_process(threads=1)
    pipeline = Pipeline(load_model(options.model))
    rows = list(worsened_rows(read_dataset(options.dataset).test, pipeline))

    table = Table("way", *ACTIONS, "median change of referral_score")
    for way in WAYS:
        pairs = [(row[None], row[way]) for row in rows]
        actions = Counter(after["action"] for _, after in pairs)
        changes = sorted(
            abs(after["referral_score"] - before["referral_score"])
            for before, after in pairs
            if after["status"] == "ok"
        )
        change = f"{changes[len(changes) // 2]:.3f}" if changes else ""
        table.add_row(way, *(str(actions[action]) for action in ACTIONS), change)
    Console().print(table)


if __name__ == "__main__":
    main()
