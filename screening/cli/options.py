"""The options that several commands have."""

from pathlib import Path
from typing import Annotated

import typer

DatasetArgument = Annotated[
    Path,
    typer.Argument(
        metavar="DATASET",
        help="A public data set as published; or your own grades, masks or patches.",
    ),
]
GradesOption = Annotated[
    Path | None,
    typer.Option(help="The CSV of grades, with the columns path and grade, if it lies elsewhere."),
]
ModelOption = Annotated[
    str | None,
    typer.Option(metavar="NAME_OR_FILE", help="default, accurate, paper, or a model file."),
]
WindowOption = Annotated[
    int | None, typer.Option(metavar="PIXELS", help="For --model paper: the window's side.")
]
StrideOption = Annotated[
    int | None, typer.Option(metavar="PIXELS", help="For --model paper: the step between windows.")
]
PhotographsOption = Annotated[
    Path | None,
    typer.Option(
        help="The folder of a CSV's photographs, if not its own. "
        "For patches: whole photographs from the same camera."
    ),
]
GpuOption = Annotated[
    bool | None, typer.Option("--gpu/--cpu", help="By default, GPUs if there are enough.")
]
