"""`screening train`, and `screening teach`, which needs no recipe."""

from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from screening.cli.options import GpuOption, PhotographsOption
from screening.errors import UsageError

if TYPE_CHECKING:
    from screening.models.model import Model
    from screening.training.recipe import Recipe

CpusOption = Annotated[int | None, typer.Option(min=1, help="Cores for all workers.")]
ChangesOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change the recipe: schedule.rounds=2."),
]


def train(
    recipe: Annotated[Path, typer.Argument(metavar="RECIPE.toml", help="How to make the model.")],
    data: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="PATH", help="A data set's folder or CSV file, in place of the recipe's."
        ),
    ] = None,
    photographs: PhotographsOption = None,
    output: Annotated[
        Path | None, typer.Option(help="The model file.", show_default="models/NAME.safetensors")
    ] = None,
    checkpoints: Annotated[
        str | None, typer.Option(help="A folder or s3:// prefix.", show_default="beside the model")
    ] = None,
    changes: ChangesOption = None,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Data-parallel workers.", show_default="the recipe's")
    ] = None,
    cpus: CpusOption = None,
    gpu: GpuOption = None,
    address: Annotated[str | None, typer.Option(help="A running Ray cluster.")] = None,
) -> None:
    """Train a model from a recipe. Repeating the command resumes a training that was stopped."""
    from screening.training.recipe import read_recipe

    wanted = read_recipe(recipe, changes or (), data=data, photographs=photographs)
    output = output or Path("models", f"{wanted.name}.safetensors")
    _train(wanted, output, checkpoints, address, workers, cpus, gpu)


def teach(
    examples: Annotated[
        Path,
        typer.Argument(help="A CSV of points or boxes, or a folder of patches or of masks."),
    ],
    output: Annotated[Path, typer.Option(help="The model file to write.")] = Path(
        "models/taught.safetensors"
    ),
    model: Annotated[
        str | None, typer.Option(metavar="NAME_OR_FILE", help="The model to add to.")
    ] = None,
    photographs: PhotographsOption = None,
    retina_width: Annotated[
        int | None,
        typer.Option(min=1, help="For patches: the retina's width in their photographs' pixels."),
    ] = None,
    changes: ChangesOption = None,
    cpus: CpusOption = None,
    gpu: GpuOption = None,
) -> None:
    """Teach a model a new finding from a few dozen examples. What it already finds is kept."""
    from screening.training.recipe import check_recipe, name_for

    keys = {
        "name": name_for(output),
        "method": "teach",
        "start": model or "default",
        "data": [examples],
        "photographs": photographs,
        "retina_width": retina_width,
    }
    taught = _train(check_recipe(keys, changes or (), "The call"), output, cpus=cpus, gpu=gpu)
    print(f"It has learned: {', '.join(taught.settings.networks[-1].classes)}")
    print(f"Next: screening run SOURCE NEW_OUTPUT --model {output}")


def _train(
    recipe: "Recipe",
    output: Path,
    checkpoints: str | None = None,
    address: str | None = None,
    workers: int | None = None,
    cpus: int | None = None,
    gpu: bool | None = None,
) -> "Model":
    if not all(map(find_spec, ("huggingface_hub", "onnxscript", "xgboost"))):
        raise UsageError('Training needs its extra. In the checkout: pip install ".[train]"')
    from screening.cluster.session import check_outlives_job
    from screening.storage.locations import locate

    storage = locate(checkpoints or output.parent / "checkpoints")
    check_outlives_job("output", locate(output))
    check_outlives_job("folder of checkpoints", storage)

    from screening.training.ray_train import Placement
    from screening.training.train import train

    placement = Placement(storage, address, workers, cpus, gpu)
    model = train(recipe, output, placement, partial(print, flush=True))
    print(f"Wrote {model.label} to {output}")
    return model
