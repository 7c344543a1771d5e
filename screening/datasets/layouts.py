"""Recognizes a labelled data set by its layout."""

from pathlib import Path

from screening.datasets import deepdrid, e_ophtha, eyepacs, idrid, odir
from screening.datasets.grade_sheet import read_grade_sheet
from screening.datasets.label_sheet import LabelSheet
from screening.datasets.labels import Dataset
from screening.datasets.mark_sheet import holds_marks, read_mark_sheet
from screening.datasets.mask_folder import read_mask_folder
from screening.datasets.patch_folder import class_folders, read_patch_folder
from screening.errors import UsageError


def read_dataset(folder: Path, sheet: Path | None = None) -> Dataset:
    """`sheet` holds grades or marks for the images in `folder`; alone, for those beside it."""
    if sheet is None and folder.is_file():
        folder, sheet = folder.parent, folder
    if not folder.is_dir():
        raise UsageError(f"The data set {folder} does not exist.")
    dataset = _recognize(folder) if sheet is None else _read_sheet(sheet, folder)
    if not dataset.images:
        raise UsageError(f"The data set {sheet or folder} holds no labelled image.")
    if missing := [image.path for image in dataset.images if not image.path.is_file()]:
        raise UsageError(
            f"{dataset.name} lacks {len(missing)} of its images, such as {missing[0]}."
        )
    return dataset


def _recognize(folder: Path) -> Dataset:
    if (folder / idrid.SEGMENTATION).is_dir() or (folder / idrid.GRADING).is_dir():
        return idrid.read_idrid(folder)
    if folder.name in (idrid.SEGMENTATION, idrid.GRADING):
        return idrid.read_idrid(folder.parent, only=folder.name)
    if annotations := [
        *folder.glob(e_ophtha.ANNOTATIONS),
        *folder.glob(f"*/{e_ophtha.ANNOTATIONS}"),
    ]:
        return e_ophtha.read_e_ophtha(annotations[0].parent)
    if deepdrid.deepdrid_sheets(folder):
        return deepdrid.read_deepdrid(folder)
    if (folder / odir.SHEET).is_file():
        return odir.read_odir(folder)
    if eyepacs.is_eyepacs(folder):
        return eyepacs.read_eyepacs(folder)
    if (folder / "masks").is_dir():
        return read_mask_folder(folder)
    sheets = [path for path in folder.glob("*.[cC][sS][vV]") if not path.name.startswith(".")]
    if len(sheets) == 1:
        return _read_sheet(sheets[0], folder)
    if not sheets and class_folders(folder):
        return read_patch_folder(folder)
    raise UsageError(
        f"{folder} is not IDRiD, e-ophtha, DeepDRiD, EyePACS, ODIR or a folder of masks or of "
        f"patches by class, and holds {len(sheets)} CSV files. "
        "Name the sheet of labels, or the folder above it."
    )


def _read_sheet(path: Path, folder: Path) -> Dataset:
    sheet = LabelSheet(path, folder)
    return read_mark_sheet(sheet) if holds_marks(sheet) else read_grade_sheet(sheet)
