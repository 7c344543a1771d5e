"""A user's own masks: `images/NAME.jpg` with `masks/CLASS/NAME.png`."""

from pathlib import Path

from screening.datasets.label_sheet import class_name, patient_of
from screening.datasets.labels import Dataset, LabelledImage
from screening.datasets.patch_folder import class_folders
from screening.errors import UsageError
from screening.sources.skipped import is_skipped_file


def read_mask_folder(folder: Path) -> Dataset:
    photographs = _by_stem(folder / "images")
    masks = {class_name(each.name): _by_stem(each) for each in class_folders(folder / "masks")}
    for found in masks.values():
        if strays := found.keys() - photographs.keys():
            raise UsageError(f"The mask {found[min(strays)]} has no image in {folder / 'images'}.")
    images = tuple(
        LabelledImage(
            path,
            patient_of(stem),
            folder.name,
            masks={name: found[stem] for name, found in masks.items() if stem in found},
        )
        for stem, path in photographs.items()
    )
    return Dataset(folder.name, images, tuple(masks))


def _by_stem(folder: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in sorted(folder.glob("*")):
        wanted = path.is_file() and not is_skipped_file(str(path))
        if wanted and files.setdefault(path.stem, path) != path:
            raise UsageError(f"{files[path.stem]} and {path.name} share a name. Rename one.")
    return files
