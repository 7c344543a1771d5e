"""IDRiD in its publisher's layout."""

import csv
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from screening.datasets.labels import Dataset, LabelledImage

NAME = "IDRiD"
SEGMENTATION = "A. Segmentation"
GRADING = "B. Disease Grading"
LOCALIZATION = "C. Localization"
MASK_CLASSES = {
    "MA": "microaneurysm",
    "HE": "hemorrhage",
    "EX": "hard_exudate",
    "SE": "cotton_wool",
    "OD": "optic_disc",
}
HELD_OUT_EVERY = 5
"""Graded training images whose number is a multiple of this are kept for reporting."""

SAME_PICTURE = 0.5
"""Mean difference, in levels, between thumbnails of one picture saved twice."""


def read_idrid(folder: Path, only: str | None = None) -> Dataset:
    """`only` names one of its two parts."""
    masked = _masked(folder / SEGMENTATION)
    graded = [] if only == SEGMENTATION else _without_repeats(_graded(folder / GRADING), masked)
    classes = tuple(name for name in MASK_CLASSES.values() if name != "optic_disc")
    return Dataset(NAME, tuple(graded if only == GRADING else masked + graded), classes)


def _masked(folder: Path) -> list[LabelledImage]:
    masks = sorted(folder.glob("2. */*/*/*.tif"))
    return [
        LabelledImage(
            path,
            f"masked {path.stem}",
            NAME,
            masks={MASK_CLASSES[m.stem[-2:]]: m for m in masks if m.stem[:-3] == path.stem},
            report_only="Testing" in path.parent.name,
        )
        for path in sorted(folder.glob("1. */*/*.jpg"))
    ]


def _graded(folder: Path) -> list[LabelledImage]:
    images = []
    discs, foveas = (_centers(folder.parent / LOCALIZATION, part) for part in ("OD", "Fovea"))
    for sheet in folder.glob("2. */*Training Labels.csv"):
        _, *rows = csv.reader(sheet.read_text().splitlines())
        for name, grade, edema, *_ in (row for row in rows if any(row)):
            path = folder / "1. Original Images" / "a. Training Set" / f"{name}.jpg"
            if path.exists():
                held_out = int(name[-3:]) % HELD_OUT_EVERY == 0
                images.append(
                    LabelledImage(
                        path,
                        name,
                        NAME,
                        grade=int(grade),
                        edema=int(edema) > 0,
                        maculopathy=int(edema) == 2,
                        disc=discs.get(name),
                        fovea=foveas.get(name),
                        report_only=held_out,
                    )
                )
    return images


def _centers(folder: Path, landmark: str) -> dict[str, tuple[float, float]]:
    """By the name of the graded image. The publisher's sheets end in empty rows and columns."""
    return {
        row[0]: (float(row[1]), float(row[2]))
        for sheet in folder.glob(f"2. */*/*_{landmark}_Center_Training*.csv")
        for row in list(csv.reader(sheet.read_text().splitlines()))[1:]
        if any(row)
    }


def _without_repeats(
    graded: list[LabelledImage], masked: list[LabelledImage]
) -> list[LabelledImage]:
    """The publisher's graded set repeats masked images, test ones too, under other names."""
    seen = [_thumbnail(image.path) for image in masked]
    kept = []
    for image in graded:
        thumbnail = _thumbnail(image.path)
        if not seen or np.abs(np.array(seen) - thumbnail).mean(axis=1).min() > SAME_PICTURE:
            kept.append(image)
            seen.append(thumbnail)
    return kept


def _thumbnail(path: Path) -> NDArray[np.float32]:
    with Image.open(path) as image:
        image.draft("L", (1, 1))
        return np.asarray(image.convert("L").resize((48, 32)), np.float32).ravel()
