"""Recognizes a labelled data set by its layout."""

from pathlib import Path

from screening.datasets import deepdrid, e_ophtha, idrid
from screening.datasets.grade_sheet import read_grade_sheet
from screening.datasets.labels import Dataset
from screening.datasets.mask_folder import read_mask_folder
from screening.errors import UsageError


def read_dataset(folder: Path, grades: Path | None = None) -> Dataset:
    """`grades` is a sheet for the images in `folder`. A sheet alone grades those beside it."""
    if grades is None and folder.is_file():
        folder, grades = folder.parent, folder
    if not folder.is_dir():
        raise UsageError(f"The data set {folder} does not exist.")
    dataset = _recognize(folder) if grades is None else read_grade_sheet(folder, grades)
    if not dataset.images:
        raise UsageError(f"The data set {folder} holds no labelled image.")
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
    if (folder / "masks").is_dir():
        return read_mask_folder(folder)
    sheets = [path for path in folder.glob("*.[cC][sS][vV]") if not path.name.startswith(".")]
    if len(sheets) == 1:
        return read_grade_sheet(folder, sheets[0])
    raise UsageError(
        f"{folder} is not IDRiD, e-ophtha, DeepDRiD or a folder of masks, and holds {len(sheets)} "
        "CSV files. Name the sheet of grades with --grades."
    )
