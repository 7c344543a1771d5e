"""`screening calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from screening.cli.options import DatasetArgument, GradesOption, ModelOption
from screening.cli.progress import show_progress


def calibrate(
    dataset: DatasetArgument,
    output: Annotated[Path, typer.Option(help="The model file to write.")] = Path(
        "calibrated.safetensors"
    ),
    sensitivity: Annotated[float, typer.Option(help="The least wanted sensitivity.")] = 0.9,
    confidence: Annotated[float, typer.Option(help="How sure to be of reaching it.")] = 0.95,
    grades: GradesOption = None,
    model: ModelOption = None,
) -> None:
    """Set the referral threshold for your site, from a sample that your graders graded."""
    from screening.datasets.layouts import read_dataset
    from screening.models.model import check_model_target, load_model

    labelled, loaded = read_dataset(dataset, grades), load_model(model)
    check_model_target(output)

    from screening.evaluation.calibrate import calibrate
    from screening.inference.process import dedicate_process

    dedicate_process(threads=1)
    result = calibrate(labelled, loaded, sensitivity, confidence, show_progress)
    result.model.save(output)
    assert loaded.settings.decision is not None
    specificity = result.specificity
    print(
        f"Threshold: {result.threshold:.4f} (it was {loaded.settings.decision.threshold:.4f}).\n"
        f"It misses {result.missed} of the sample's {result.patients} referable patients, so with "
        f"{confidence:.0%} confidence its sensitivity is at least {result.least_sensitivity:.1%}.\n"
        f"Specificity on the sample: {specificity.value:.1%} "
        f"(95% interval {specificity.low:.1%} to {specificity.high:.1%}).\n"
        f"Use it with: screening run SOURCE OUTPUT --model {output}"
    )
