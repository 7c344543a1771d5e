"""Screens one image in the caller's process."""

import os
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from screening.errors import UsageError
from screening.findings.findings import Findings
from screening.inference.pipeline import Pipeline
from screening.models.model import Model, load_model
from screening.reading.limits import MAX_BYTES
from screening.reading.photograph import photograph_from_array
from screening.storage.locations import escape


def screen_image(
    image: str | os.PathLike[str] | NDArray[Any], model: str | Path | Model | None = None
) -> Findings:
    """Screen one photograph, given as a file or as a (height, width, 3) RGB array.

    `model` is a shipped model's name or a model file. A file that is damaged or unfit to judge
    gives findings whose summary says so; one that cannot be opened raises `UsageError`.
    """
    if not isinstance(model, Model):
        model = _load(model, _modified(model))
    pipeline = _pipeline(model)
    if isinstance(image, np.ndarray):
        return pipeline.screen(photograph_from_array(image))
    path = Path(image).expanduser().resolve()
    try:
        with path.open("rb") as file:
            # One byte past the limit is enough for it to be refused.
            data = file.read(min(path.stat().st_size, MAX_BYTES + 1))
    except OSError as error:
        raise UsageError(f"Cannot read the image {image}: {error.strerror}.") from error
    findings = pipeline.screen(data)
    name = escape(str(path))
    names = pa.repeat(name, len(findings.lesions))
    return replace(
        findings,
        summary=findings.summary | {"path": name},
        lesions=findings.lesions.set_column(0, "path", names),
    )


def _modified(model: str | Path | None) -> int | None:
    return os.stat(model).st_mtime_ns if model is not None and os.path.isfile(model) else None


@lru_cache(maxsize=2)
def _load(model: str | Path | None, modified: int | None) -> Model:
    """`modified` is in the key so that a file that was written anew is read anew."""
    return load_model(model)


@lru_cache(maxsize=2)
def _pipeline(model: Model) -> Pipeline:
    return Pipeline(model)
