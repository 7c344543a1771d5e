"""Any folder of images with a CSV of their grades."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from screening.datasets.labels import Dataset, LabelledImage
from screening.errors import UsageError
from screening.sheets import plain, read_sheet
from screening.sources.skipped import is_skipped_file

FILE_COLUMNS = ("path", "image", "image name", "image_id", "id_code", "file", "filename")
GRADE_COLUMNS = ("grade", "level", "diagnosis", "retinopathy grade", "dr_grade")
EDEMA_COLUMNS = ("edema", "risk of macular edema", "dme")
PATIENT_COLUMNS = ("patient_id", "patient")
WORDS = {"no": "0", "false": "0", "yes": "1", "true": "1"}


def read_grade_sheet(folder: Path, sheet: Path) -> Dataset:
    try:
        header, rows = read_sheet(str(sheet), sheet.read_bytes(), FILE_COLUMNS)
    except OSError as error:
        raise UsageError(f"Cannot read the grades {sheet}: {error.strerror}.") from error
    columns = [
        _column(sheet, header, names)
        for names in (FILE_COLUMNS, GRADE_COLUMNS, EDEMA_COLUMNS, PATIENT_COLUMNS)
    ]
    if columns[1] is None:
        raise UsageError(f"{sheet} has no column 'grade'. It has: {', '.join(header)}.")
    files = _files_by_name(folder)
    images: dict[Path, LabelledImage] = {}
    for place, cells in rows:
        name, grade, edema, patient = ("" if at is None else cells[at] for at in columns)
        try:
            path = _find(name, files, folder)
            image = LabelledImage(
                path,
                patient
                or re.sub(r"_(left|right)$", "", str(path.relative_to(folder).with_suffix(""))),
                folder.name,
                grade=_level(grade, "grade", 4),
                edema=_level(WORDS.get(edema.lower(), edema), "edema", 2) > 0 if edema else None,
            )
            if images.setdefault(path, image) != image:
                raise ValueError(f"{name!r} is listed above with other values. Keep one row.")
        except ValueError as error:
            raise UsageError(f"{sheet}, {place}: {error}") from None
    return Dataset(folder.name, tuple(images[path] for path in sorted(images)))


def _column(sheet: Path, header: Sequence[str], names: Sequence[str]) -> int | None:
    """The place of the first of `names` that the header has."""
    present = [plain(cell) for cell in header]
    for name in map(plain, names):
        if present.count(name) > 1:
            raise UsageError(f"{sheet} has two columns {name!r}. Rename one.")
        if name in present:
            return present.index(name)
    return None


def _files_by_name(folder: Path) -> dict[str, set[Path]]:
    """A sheet may name a file by its path or its name, with or without the extension."""
    files = defaultdict(set)
    for path in folder.rglob("*"):
        if path.is_file() and not is_skipped_file(str(path)):
            relative = path.relative_to(folder)
            for name in (relative, relative.with_suffix(""), path.absolute()):
                files[name.as_posix()].add(path)
            for name in (relative, relative.with_suffix("")):
                files[f"any folder\0{name.name}"].add(path)
    return files


def _find(name: str, files: dict[str, set[Path]], folder: Path) -> Path:
    key = str(PurePosixPath(name.replace("\\", "/")))
    found = sorted(files.get(key) or files.get(f"any folder\0{key}") or ())
    if not found:
        raise ValueError(f"no image {name!r} is in {folder}. Correct the name, or delete the row.")
    if len(found) > 1:
        raise ValueError(f"{name!r} could be {found[0]} or {found[1]}. Give its whole path.")
    return found[0]


def _level(text: str, what: str, highest: int) -> int:
    if not re.fullmatch(rf"0*[0-{highest}]([.,]0+)?", text):
        raise ValueError(
            f"the {what} {text!r} is not a whole number from 0 to {highest}. "
            "Correct it, or delete the row if the image was not graded."
        )
    return int(re.split(r"[.,]", text)[0])
