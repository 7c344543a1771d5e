"""e-ophtha MA in its publisher's layout. Its licence is for research, so it only reports."""

from pathlib import Path

from screening.datasets.labels import Dataset, LabelledImage

NAME = "e-ophtha"
ANNOTATIONS = "Annotation_MA"


def read_e_ophtha(folder: Path) -> Dataset:
    masks = {(m.parent.name, m.stem): m for m in (folder / ANNOTATIONS).glob("*/*.png")}
    images = [
        LabelledImage(path, path.parent.name, NAME, {"microaneurysm": mask}, report_only=True)
        for path in _photographs(folder / "MA")
        if (mask := masks.get((path.parent.name, path.stem)))
    ]
    images += [
        LabelledImage(path, path.stem, NAME, grade=0, report_only=True)
        for path in _photographs(folder / "healthy")
    ]
    return Dataset(NAME, tuple(images), ("microaneurysm",))


def _photographs(folder: Path) -> list[Path]:
    return sorted(folder.rglob("*.[jJ][pP][gG]"))
