"""What all CSV files of labels share: their columns' names, and the files that rows name."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path, PurePosixPath

from screening.errors import UsageError
from screening.sheets import plain, read_sheet
from screening.sources.skipped import is_skipped_file, is_skipped_folder

FILE_COLUMNS = ("path", "image", "image name", "image_id", "id_code", "file", "filename")
PATIENT_COLUMNS = ("patient_id", "patient")


class LabelSheet:
    def __init__(self, path: Path, folder: Path) -> None:
        """`folder` holds the images."""
        self.path, self.folder = path, folder
        try:
            self.header, rows = read_sheet(str(path), path.read_bytes(), FILE_COLUMNS)
        except OSError as error:
            raise UsageError(f"Cannot read the labels {path}: {error.strerror}.") from error
        self.rows = list(rows)
        self._file, self._patient = self.column(FILE_COLUMNS), self.column(PATIENT_COLUMNS)

    def column(self, names: Sequence[str]) -> int | None:
        """The place of the first of `names` that the header has."""
        present = [plain(cell) for cell in self.header]
        for name in map(plain, names):
            if present.count(name) > 1:
                raise UsageError(f"{self.path} has two columns {name!r}. Rename one.")
            if name in present:
                return present.index(name)
        return None

    def lacks(self, columns: str) -> UsageError:
        return UsageError(f"{self.path} has no {columns}. It has: {', '.join(self.header)}.")

    @contextmanager
    def at(self, place: str) -> Iterator[None]:
        """Turns a `ValueError` into a message that names the row."""
        try:
            yield
        except ValueError as error:
            raise UsageError(f"{self.path}, {place}: {error}") from None

    def image(self, cells: Sequence[str]) -> tuple[Path, str]:
        """A row's file and its patient."""
        name = cell(cells, self._file)
        path = self._find(name)
        stem = os.path.relpath(path.with_suffix(""), self.folder)
        return path, cell(cells, self._patient) or patient_of(stem)

    def _find(self, name: str) -> Path:
        key = str(PurePosixPath(name.replace("\\", "/")))
        if os.path.isfile(self.folder / key):
            return Path(os.path.normpath(self.folder / key))
        by_path, by_name = self._files
        found = sorted(by_path.get(key) or by_name.get(key) or ())
        if not found:
            raise ValueError(
                f"no image {name!r} is in {self.folder}. Correct the name, or delete the row."
            )
        if len(found) > 1:
            raise ValueError(f"{name!r} could be {found[0]} or {found[1]}. Give its whole path.")
        return found[0]

    @cached_property
    def _files(self) -> tuple[dict[str, set[Path]], dict[str, set[Path]]]:
        """A sheet may name a file by its path or its name, with or without the extension."""
        by_path, by_name = defaultdict(set), defaultdict(set)
        for path in pictures_in(self.folder):
            by_path[path.relative_to(self.folder).with_suffix("").as_posix()].add(path)
            by_name[path.name].add(path)
            by_name[path.stem].add(path)
        return by_path, by_name


def cell(cells: Sequence[str], column: int | None) -> str:
    return "" if column is None else cells[column]


def patient_of(stem: str) -> str:
    """`10_left` and `10_right` are one patient."""
    return re.sub(r"_(left|right)$", "", stem)


def class_name(label: str) -> str:
    """`Laser scar` is the class `laser_scar`."""
    return re.sub(r"[\s-]+", "_", label.strip().lower())


def pictures_in(folder: Path) -> list[Path]:
    return sorted(
        path
        for path in folder.rglob("*")
        if path.is_file()
        and not is_skipped_file(str(path))
        and not any(map(is_skipped_folder, path.relative_to(folder).parts[:-1]))
    )
