"""Photographs with a CSV of points or boxes on them, one row for each marked lesion."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from screening.datasets.grade_sheet import GRADE_COLUMNS
from screening.datasets.label_sheet import LabelSheet, cell, class_name
from screening.datasets.labels import NORMAL, Dataset, LabelledImage, Mark
from screening.errors import UsageError

CLASS_COLUMNS = ("class", "lesion_class", "label", "finding")
POINT_COLUMNS = (("x", "center_x", "cx"), ("y", "center_y", "cy"))
BOX_COLUMNS = (("x_min", "x1"), ("y_min", "y1"), ("x_max", "x2"), ("y_max", "y2"))


def holds_marks(sheet: LabelSheet) -> bool:
    placed = any(sheet.column(names) is not None for names in (POINT_COLUMNS[0], BOX_COLUMNS[0]))
    # A sheet of grades from R has a column X, of row numbers.
    return placed and (
        sheet.column(GRADE_COLUMNS) is None or sheet.column(CLASS_COLUMNS) is not None
    )


def read_mark_sheet(sheet: LabelSheet) -> Dataset:
    point, box = ([sheet.column(n) for n in group] for group in (POINT_COLUMNS, BOX_COLUMNS))
    if (classes := sheet.column(CLASS_COLUMNS)) is None:
        raise sheet.lacks("column 'class'")
    if None in point and None in box:
        raise sheet.lacks("columns x and y, nor x_min, y_min, x_max and y_max")
    if None in box and sheet.column(("width", "w")) is not None:
        raise UsageError(
            f"{sheet.path} has a width, so x and y may be a box's corner or its center. Give "
            "x_min, y_min, x_max and y_max for boxes, or only x and y for points."
        )
    marks: dict[Path, dict[Mark, None]] = defaultdict(dict)
    patients, without = {}, set()
    for place, cells in sheet.rows:
        with sheet.at(place):
            path, patient = sheet.image(cells)
            patients[path] = patient
            if not (name := class_name(cells[classes])):
                raise ValueError("the class is empty.")
            corners, center = ([cell(cells, at) for at in group] for group in (box, point))
            if name == NORMAL and not any(corners + center):
                without.add(path)
            else:
                marks[path][_mark(name, corners, center)] = None
            if path in without and any(mark.lesion_class != NORMAL for mark in marks[path]):
                raise ValueError(f"{path.name} is both normal as a whole and marked.")
    everywhere = [mark for found in marks.values() for mark in found]
    if everywhere and all(max(mark.x, mark.y) <= 1 for mark in everywhere):
        raise UsageError(f"{sheet.path} gives places as shares of the image. Give them in pixels.")
    images = tuple(
        LabelledImage(
            path,
            patients[path],
            sheet.folder.name,
            masks={} if path in without else None,
            marks=tuple(marks[path]),
        )
        for path in sorted(patients)
    )
    names = sorted({mark.lesion_class for mark in everywhere} - {NORMAL})
    return Dataset(sheet.folder.name, images, tuple(names))


def _mark(name: str, corners: Sequence[str], center: Sequence[str]) -> Mark:
    if not any(corners):
        return Mark(name, *map(_number, center))
    left, top, right, bottom = map(_number, corners)
    if right < left or bottom < top:
        raise ValueError("the box ends before it starts. Give two corners, not a width.")
    return Mark(name, (left + right) / 2, (top + bottom) / 2, right - left + 1, bottom - top + 1)


def _number(text: str) -> float:
    if re.fullmatch(r"[1-9]\d?,\d{3}", text):
        raise ValueError(f"the comma in {text!r} may mark thousands or decimals. Use no comma.")
    if not re.fullmatch(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d\d?)?", text):
        raise ValueError(f"the place {text!r} is not a number of pixels.")
    return float(text.replace(",", "."))
