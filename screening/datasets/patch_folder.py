"""A user's own patches, each cropped around one example: `CLASS/NAME.png`."""

import re
from pathlib import Path

from screening.datasets.label_sheet import class_name, patient_of, pictures_in
from screening.datasets.labels import NORMAL, Dataset, LabelledImage
from screening.errors import UsageError
from screening.retina.outline import find_outline
from screening.sources.skipped import is_skipped_folder

LEAST_PHOTOGRAPH_SIDE = 400


def class_folders(folder: Path) -> list[Path]:
    inside = sorted(folder.glob("[!.]*/"))
    return [each for each in inside if not is_skipped_folder(str(each))]


def read_patch_folder(folder: Path) -> Dataset:
    images = []
    for each in class_folders(folder):
        if not (paths := pictures_in(each)):
            raise UsageError(f"The class folder {each} is empty. Add patches, or remove it.")
        images += [
            LabelledImage(path, _source(path, each), folder.name, patch_class=class_name(each.name))
            for path in paths
        ]
    for image in {image.patch_class: image for image in images}.values():
        _check_is_patch(image, folder)
    names = {name for image in images for name in image.classes} - {NORMAL}
    return Dataset(folder.name, tuple(images), tuple(sorted(names)))


def _check_is_patch(image: LabelledImage, folder: Path) -> None:
    pixels = image.patch()
    outline = find_outline(pixels) if min(pixels.shape[:2]) >= LEAST_PHOTOGRAPH_SIDE else None
    if outline is not None and outline.radius is not None:
        raise UsageError(
            f"{folder} has no CSV of labels and no folder `masks`, and {image.path} is a whole "
            "photograph, not a cropped patch. Name the CSV file, or give it with --grades."
        )


def _source(path: Path, class_folder: Path) -> str:
    """Patches of one patient share a folder, or a numbered name: `p17_1.png` and `p17_2.png`."""
    if path.parent != class_folder:
        return path.relative_to(class_folder).parts[0]
    numbered = re.fullmatch(r"(.*\d.*?)[ _-]+\(?\d+\)?", path.stem)
    return patient_of(numbered[1] if numbered else path.stem)
