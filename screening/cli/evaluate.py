"""`screening evaluate`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console
from rich.table import Table

from screening.cli.options import (
    DatasetArgument,
    GradesOption,
    ModelOption,
    StrideOption,
    WindowOption,
)
from screening.cli.progress import show_progress
from screening.errors import make_folder

if TYPE_CHECKING:
    from screening.evaluation.evaluate import Evaluation


def evaluate(
    dataset: DatasetArgument,
    model: ModelOption = None,
    window: WindowOption = None,
    stride: StrideOption = None,
    grades: GradesOption = None,
    patches: Annotated[
        bool, typer.Option("--patches", help="For --model paper: classify patches, not images.")
    ] = False,
    plots: Annotated[Path, typer.Option(help="The folder for the curves.")] = Path("evaluation"),
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Score a model against masks or grades, with 95% intervals, and draw its curves."""
    from screening.datasets.layouts import read_dataset
    from screening.models.model import load_model

    labelled, loaded = read_dataset(dataset, grades), load_model(model).with_window(window, stride)
    patches = patches or bool(labelled.images[0].patch_class)
    if not patches:
        make_folder(plots)

    from screening.evaluation.evaluate import evaluate, evaluate_patches
    from screening.inference.process import dedicate_process

    dedicate_process(threads=1)
    if patches:
        result = evaluate_patches(labelled, loaded)
    else:
        result = evaluate(labelled, loaded, plots, show_progress)
    if as_json:
        print(json.dumps({"dataset": labelled.name, "model": loaded.label, **_keyed(result)}))
        return
    console = Console(markup=False, highlight=False)
    console.print(f"{loaded.label} on {labelled.name}", soft_wrap=True)
    several = result.graded_patients < result.graded_images
    for title, figures in (
        (f"{result.masked_images} images with masks", result.lesions),
        (f"{result.graded_images} graded images", result.grading),
        (f"Their {result.graded_patients} patients", result.patients if several else {}),
        (f"{result.patch_count:,} patches", result.patches),
    ):
        if figures:
            table = Table(title, "value", "95% interval")
            for name, each in figures.items():
                table.add_row(name, f"{each.value:.3f}", f"{each.low:.3f} to {each.high:.3f}")
            console.print(table)
    for path in result.unread:
        console.print(f"Not read, so counted as referred: {path}", soft_wrap=True)
    if not patches:
        console.print(f"Curves go to {plots}", soft_wrap=True)


def _keyed(result: "Evaluation") -> dict[str, Any]:
    """The keys of the JSON are a released interface, in which the AUROC is the "ROC area"."""
    return {
        part: {name.replace("AUROC", "ROC area"): each for name, each in value.items()}
        if isinstance(value, dict)
        else value
        for part, value in asdict(result).items()
    }
