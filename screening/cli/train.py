"""`screening train`."""

from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from screening.errors import UsageError


def train(
    recipe: Annotated[Path, typer.Argument(metavar="RECIPE.toml", help="How to make the model.")],
    data: Annotated[
        list[Path] | None, typer.Option(help="A data set's folder, in place of the recipe's.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option(help="The model file.", show_default="models/NAME.safetensors")
    ] = None,
    checkpoints: Annotated[
        str | None, typer.Option(help="A folder or s3:// prefix.", show_default="beside the model")
    ] = None,
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change the recipe: schedule.rounds=2."),
    ] = None,
    workers: Annotated[int, typer.Option(min=1, help="Data-parallel workers.")] = 1,
    cpus: Annotated[int | None, typer.Option(min=1, help="Cores for all workers.")] = None,
    gpu: Annotated[
        bool | None, typer.Option("--gpu/--cpu", help="By default, GPUs if there are enough.")
    ] = None,
    address: Annotated[str | None, typer.Option(help="A running Ray cluster.")] = None,
) -> None:
    """Train a model from a recipe. Repeating the command resumes a training that was stopped."""
    if find_spec("huggingface_hub") is None:
        raise UsageError('Training needs its extra. In the checkout: pip install ".[train]"')
    from screening.cluster.session import is_submitted_job
    from screening.training.recipe import read_recipe

    wanted = read_recipe(recipe, changes or (), data or ())
    output = output or Path("models", f"{wanted.name}.safetensors")
    checkpoints = checkpoints or str(output.parent / "checkpoints")
    local = "://" not in checkpoints
    if is_submitted_job() and not (output.is_absolute() and (checkpoints[0] == "/" or not local)):
        raise UsageError("A submitted job's folder is temporary. Give an absolute --output.")

    from screening.training.ray_train import Placement
    from screening.training.train import train

    storage = str(Path(checkpoints).resolve()) if local else checkpoints
    placement = Placement(storage, address, workers, cpus, gpu)
    model = train(wanted, output, placement, partial(print, flush=True))
    print(f"Wrote {model.label} to {output}")
