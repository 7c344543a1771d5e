"""EyePACS as Kaggle's competition has it, or any part of it, with EyeQ's quality if present."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path

from screening.datasets.label_sheet import pictures_in
from screening.datasets.labels import Dataset, LabelledImage

NAME = "EyePACS"
SHEETS = ("trainLabels.csv", "retinopathy_solution.csv")
HELD_OUT_EVERY = 2
"""Patients whose number is a multiple of this are kept for reporting."""
CLARITY = {"0": 1.0, "1": 0.9, "2": 0.35}
"""For EyeQ's good, usable and reject."""


def is_eyepacs(folder: Path) -> bool:
    sheet = folder / SHEETS[0]
    rows = rb"image,level\r?\n(\d+_(left|right),[0-4]\s*)+"
    return sheet.is_file() and bool(re.fullmatch(rows, sheet.read_bytes()))


def read_eyepacs(folder: Path) -> Dataset:
    """The training and the test images come as separate downloads, so either may be absent."""
    grades = _column((folder / name for name in SHEETS), "level")
    quality = _column(folder.glob("Label_EyeQ*.csv"), "quality")
    images = (
        LabelledImage(
            path,
            f"{NAME} {patient}",
            NAME,
            grade=int(grades[name]),
            good_quality=quality[name] != "2" if name in quality else None,
            clarity=CLARITY.get(quality.get(name, "")),
            report_only=patient % HELD_OUT_EVERY == 0,
        )
        for name, path in {path.stem: path for path in pictures_in(folder)}.items()
        if name in grades
        for patient in [int(name.partition("_")[0])]
    )
    return Dataset(NAME, tuple(images))


def _column(sheets: Iterable[Path], name: str) -> dict[str, str]:
    return {
        Path(row["image"]).stem: row[name]
        for sheet in sheets
        if sheet.is_file()
        for row in csv.DictReader(sheet.read_text().splitlines())
    }
