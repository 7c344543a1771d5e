"""ODIR-5K as Kaggle has it: `full_df.csv`, with doctors' keywords for each eye."""

import csv
import re
from pathlib import Path

from screening.datasets.labels import Dataset, LabelledImage
from screening.datasets.other_findings import LIKE_RETINOPATHY, findings_named

NAME = "ODIR"
SHEET = "full_df.csv"
HELD_OUT_EVERY = 4
"""Patients whose number is a multiple of this are kept for reporting."""

GRADES = {
    "mild nonproliferative retinopathy": 1,
    "moderate non proliferative retinopathy": 2,
    "severe nonproliferative retinopathy": 3,
    "proliferative diabetic retinopathy": 4,
    "severe proliferative diabetic retinopathy": 4,
}
UNGRADED = r"diabetic retinopathy|proliferative retinopathy"
"""Retinopathy that is only suspected, or has no grade."""
OF_THE_PICTURE = r"normal fundus|lens dust|image|optic disk photographically invisible"
HAZY = r"^cataract|media opacity|low image quality"
HAZY_CLARITY = 0.3


def read_odir(folder: Path) -> Dataset:
    """A row names both eyes, of which one may have been left out of the folder."""
    rows = csv.DictReader((folder / SHEET).read_text(encoding="utf-8-sig").splitlines())
    images = {
        path: _image(path, int(row["ID"]), row[f"{side}-Diagnostic Keywords"])
        for row in rows
        for side in ("Left", "Right")
        if (path := folder / "preprocessed_images" / row[f"{side}-Fundus"]).is_file()
    }
    return Dataset(NAME, tuple(images.values()))


def _image(path: Path, patient: int, text: str) -> LabelledImage:
    keywords = [word.strip().lower() for word in re.split("[,\uff0c]", text) if word.strip()]
    grades = [GRADES[word] for word in keywords if word in GRADES]
    others = [word for word in keywords if not re.search(f"{UNGRADED}|{OF_THE_PICTURE}", word)]
    findings = frozenset().union(*map(findings_named, others))
    unsure = findings & LIKE_RETINOPATHY or re.search(UNGRADED, text)
    unseen = not findings and "normal fundus" not in keywords
    return LabelledImage(
        path,
        f"{NAME} {patient}",
        NAME,
        grade=max(grades) if grades else None if unsure or unseen else 0,
        findings=findings,
        clarity=HAZY_CLARITY if any(re.search(HAZY, word) for word in keywords) else None,
        report_only=patient % HELD_OUT_EVERY == 0,
    )
