"""Any folder of images with a CSV of their grades."""

import re
from pathlib import Path

from screening.datasets.label_sheet import LabelSheet, cell
from screening.datasets.labels import Dataset, LabelledImage

GRADE_COLUMNS = ("grade", "level", "diagnosis", "retinopathy grade", "dr_grade")
EDEMA_COLUMNS = ("edema", "risk of macular edema", "dme")
WORDS = {"no": "0", "false": "0", "yes": "2", "true": "2"}


def read_grade_sheet(sheet: LabelSheet) -> Dataset:
    grades, edemas = sheet.column(GRADE_COLUMNS), sheet.column(EDEMA_COLUMNS)
    if grades is None:
        raise sheet.lacks("column 'grade' for grades, nor 'x' and 'y' for marks")
    images: dict[Path, LabelledImage] = {}
    for place, cells in sheet.rows:
        with sheet.at(place):
            edema = cell(cells, edemas)
            risk = _level(WORDS.get(edema.lower(), edema), "edema", 2) if edema else None
            image = LabelledImage(
                *sheet.image(cells),
                sheet.folder.name,
                grade=_level(cells[grades], "grade", 4),
                edema=None if risk is None else risk > 0,
                # A 1 may be a yes, or IDRiD's exudates far from the fovea.
                maculopathy=None if risk in (None, 1) else risk == 2,
            )
            if images.setdefault(image.path, image) != image:
                raise ValueError(
                    f"{image.path.name!r} is listed above with other values. Keep one row."
                )
    return Dataset(sheet.folder.name, tuple(images[path] for path in sorted(images)))


def _level(text: str, what: str, highest: int) -> int:
    """As a spreadsheet may have saved it: 2, 2.0, 2,0 or 2E+00."""
    number = re.fullmatch(r"\+?\d+([.,]\d*)?([eE][+-]?\d{1,3})?", text)
    if not number or (level := float(text.replace(",", "."))) not in range(highest + 1):
        raise ValueError(
            f"the {what} {text!r} is not a whole number from 0 to {highest}. "
            "Correct it, or delete the row if the image was not graded."
        )
    return int(level)
