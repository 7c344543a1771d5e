"""DeepDRiD's regular fundus images, with the publisher's sheets."""

import csv
from pathlib import Path

from screening.datasets.labels import Dataset, LabelledImage

NAME = "DeepDRiD"
CLARITY = {"1": 0.0, "4": 0.45, "6": 0.85, "8": 1.0, "10": 1.0}
"""The sheet's scale runs from only the main arcades (1) to the finest vessels and lesions (10)."""


def deepdrid_sheets(folder: Path) -> list[Path]:
    """The training and validation sheets, as published or as `train.csv` and `val.csv`."""
    published = folder.glob("regular-fundus-*/regular-fundus-*.csv")
    sheets = [*published, *folder.glob("train.csv"), *folder.glob("val.csv")]
    return sorted(sheet for sheet in sheets if b"left_eye_DR_Level" in sheet.read_bytes()[:500])


def read_deepdrid(folder: Path) -> Dataset:
    images = []
    for sheet in deepdrid_sheets(folder):
        root = folder / sheet.stem
        paths = {path.stem: path for path in root.rglob("*.jpg")}
        for row in csv.DictReader(sheet.read_text(encoding="utf-8-sig").splitlines()):
            images.append(
                LabelledImage(
                    paths.get(row["image_id"], root / f"{row['image_id']}.jpg"),
                    f"{NAME} {row['patient_id']}",
                    NAME,
                    grade=int(float(row["left_eye_DR_Level"] or row["right_eye_DR_Level"])),
                    good_quality=row["Overall quality"] == "1",
                    clarity=CLARITY[row["Clarity"]],
                    report_only="val" in sheet.stem,
                )
            )
    return Dataset(NAME, tuple(images))
