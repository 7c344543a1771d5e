"""Checks a call, lists its source, and starts the night's work."""

import os
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from screening.cluster.session import check_address, check_outlives_job
from screening.errors import UsageError, check_text
from screening.job.isolation import Child
from screening.job.night import Night
from screening.job.planning.folder_model import choose_model
from screening.job.progress import ConsoleObserver, Observer
from screening.models.model import Model
from screening.results.folder import check_vacant, directory_at
from screening.results.runs import Run, RunSettings
from screening.results.state import State
from screening.results.writer import Writer
from screening.sources.identity import DATE_ORDERS
from screening.sources.listing import Listing, list_source
from screening.storage.locations import locate


def start_night(
    source: str | os.PathLike[str],
    output: str | os.PathLike[str],
    model: str | Path | Model | None,
    settings: RunSettings,
    *,
    window: int | None,
    stride: int | None,
    dry_run: bool,
    progress: bool,
    spare: Child | None,
) -> Run:
    started_at = datetime.now(UTC)
    _check_settings(settings)
    writer = Writer(directory_at(output))
    check_outlives_job("output", writer.directory.location)
    check_outlives_job("source", locate(source))
    check_vacant(writer.directory)
    # Before anything is written, so that a run which must stop here upgrades nothing.
    directory = writer.directory
    chosen = choose_model(directory, State.read(directory), model, os.fspath(source))
    if not dry_run:
        writer.recover()
        if model is None and (state := State.read(directory)) and state.model != chosen.label:
            chosen = choose_model(directory, state, None, os.fspath(source))
    chosen = chosen.with_window(window, stride)
    with closing(ConsoleObserver() if progress else Observer()) as observer:
        night = Night(writer, chosen, settings, observer, started_at, spare)
        night.prepare(_list(source, settings))
        return night.rehearse() if dry_run else night.carry_out(model_named=model is not None)


def _list(source: str | os.PathLike[str], settings: RunSettings) -> Listing:
    return list_source(
        source,
        keep=settings.keep,
        name_pattern=settings.name_pattern,
        headers=settings.column,
        date_order=settings.date_order,
        allow_empty=settings.allow_empty,
    )


def _check_settings(settings: RunSettings) -> None:
    for role, text in (("name pattern", settings.name_pattern), ("address", settings.address)):
        check_text(role, text or "")
    check_text("column's name", "".join([*settings.keep, *settings.column.values()]))
    if settings.date_order not in (None, *DATE_ORDERS):
        raise UsageError(f"--date-order takes one of: {', '.join(DATE_ORDERS)}.")
    for name, least in (("limit", 0), ("cpus", 1), ("gpus", 0)):
        if (value := getattr(settings, name)) is not None and value < least:
            raise UsageError(f"--{name} must be {least} or more.")
    if settings.ray is False and (settings.address or settings.gpus):
        raise UsageError("--address and --gpus need Ray. Leave out --no-ray.")
    if settings.address:
        check_address(settings.address)
