"""What the commands that read labelled images share."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.progress import track

DatasetArgument = Annotated[
    Path,
    typer.Argument(
        metavar="DATASET",
        help="IDRiD, e-ophtha or DeepDRiD as published; or a folder of images and a CSV of grades.",
    ),
]
GradesOption = Annotated[
    Path | None,
    typer.Option(help="The CSV of grades, with the columns path and grade, if it lies elsewhere."),
]
ModelOption = Annotated[
    str | None, typer.Option(metavar="NAME_OR_FILE", help="default, accurate, or a model file.")
]


def show_progress(results: Iterable[Any], total: int) -> Iterable[Any]:
    console = Console(stderr=True)
    if not console.is_terminal:
        console.print(f"Screening {total:,} images")
    return track(
        results,
        "Screening",
        total,
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
