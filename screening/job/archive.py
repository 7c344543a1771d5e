"""`screen_archive`, which gives a small run's worker its head start."""

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from screening.job.head_start import head_start

if TYPE_CHECKING:
    from screening.models.model import Model
    from screening.results.runs import Run


def screen_archive(
    source: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    model: "str | Path | Model | None" = None,
    window: int | None = None,
    stride: int | None = None,
    rescreen: bool = False,
    limit: int | None = None,
    keep: Sequence[str] = (),
    column: Mapping[str, str] | Sequence[str] = (),
    date_order: str | None = None,
    name_pattern: str | None = None,
    allow_empty: bool = False,
    ray: bool | None = None,
    address: str | None = None,
    cpus: int | None = None,
    gpus: int | None = None,
    dry_run: bool = False,
    progress: bool = False,
) -> "Run":
    """Screen what `output` still lacks of `source`. The options are those of `screening run`.

    Raises `UsageError` for a wrong call, and another `ScreeningError` if files are left unread.
    """
    idle = dry_run or ray or address or gpus or (cpus is not None and cpus < 1)
    ahead = nullcontext() if idle else head_start(os.fspath(source), os.fspath(output), cpus)
    with ahead as spare:
        from screening.job.start import start_night
        from screening.results.runs import RunSettings
        from screening.sources.manifest_columns import parse_headers

        if isinstance(column, Mapping):
            column = [f"{name}={header}" for name, header in column.items()]
        settings = RunSettings(
            rescreen=rescreen,
            limit=limit,
            keep=(keep,) if isinstance(keep, str) else tuple(keep),
            column=parse_headers([column] if isinstance(column, str) else column),
            date_order=date_order and date_order.lower(),
            name_pattern=name_pattern,
            allow_empty=allow_empty,
            ray=ray,
            address=address,
            cpus=cpus,
            gpus=gpus,
        )
        return start_night(
            source,
            output,
            model,
            settings,
            window=window,
            stride=stride,
            dry_run=dry_run,
            progress=progress,
            spare=spare,
        )
