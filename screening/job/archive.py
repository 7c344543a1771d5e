"""One run, from a source to its results folder."""

import os
import platform
from collections.abc import Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from screening.cluster.session import check_address, check_outlives_job
from screening.errors import ScreeningError, UsageError, check_text
from screening.job.engine import screen_tasks
from screening.job.plan import Plan, make_plan
from screening.job.progress import ConsoleObserver, Observer
from screening.job.recorder import Recorder
from screening.network.model import Model, load_model
from screening.results.folder import ResultsFolder, check_vacant, directory_at, save_run
from screening.results.forget import ERASED_SOURCE, erase
from screening.results.runs import Run, Settings, new_run_id
from screening.results.state import State
from screening.results.writer import Writer, check_classes
from screening.sources.listing import Listing, list_source
from screening.storage.locations import locate
from screening.storage.store import FETCH_FAILURES

RECORDED_PACKAGES = ("screening", "ray", "torch", "numpy", "pyarrow", "opencv-python-headless")
DRY_RUN_PATHS = 10


class IncompleteRun(ScreeningError):
    """The run began, but files are left. What it screened is kept; running again resumes."""

    def __init__(self, run: Run) -> None:
        super().__init__(run.error)
        self.run = run


def screen_archive(
    source: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    model: str | Path | Model | None = None,
    window: int | None = None,
    stride: int | None = None,
    rescreen: bool = False,
    limit: int | None = None,
    keep: Sequence[str] = (),
    name_pattern: str | None = None,
    allow_empty: bool = False,
    ray: bool | None = None,
    address: str | None = None,
    cpus: int | None = None,
    gpus: int | None = None,
    dry_run: bool = False,
    progress: bool = False,
) -> Run:
    """Screen what `output` still lacks of `source`. The options are those of `screening run`.

    Raises `UsageError` for a wrong call, and another `ScreeningError` if files are left unread.
    """
    started_at = datetime.now(UTC)
    settings = Settings(
        rescreen=rescreen,
        limit=limit,
        keep=(keep,) if isinstance(keep, str) else tuple(keep),
        name_pattern=name_pattern,
        allow_empty=allow_empty,
        ray=ray,
        address=address,
        cpus=cpus,
        gpus=gpus,
    )
    _check_settings(settings)
    writer = Writer(directory_at(output))
    check_outlives_job("output", writer.directory.location)
    check_outlives_job("source", locate(source))
    check_vacant(writer.directory)
    if not dry_run:
        writer.recover()
    state = State.read(writer.directory)
    chosen = _choose_model(writer, state, model).with_window(window, stride)
    listing = list_source(
        source, keep=settings.keep, name_pattern=name_pattern, allow_empty=allow_empty
    )
    plan = make_plan(listing, writer.index(), state, chosen.label, settings)
    # A source that holds only what was forgotten is that file itself, or the patient's folder.
    names_forgotten = 0 < plan.counts.forgotten == plan.counts.listed
    run = Run(
        run_id=new_run_id(started_at),
        source=ERASED_SOURCE if names_forgotten else listing.source,
        output=writer.directory.location,
        model=chosen.label,
        settings=settings,
        started_at=started_at,
        versions=_versions(),
        counts=plan.counts,
    )
    unlisted = _unlisted(listing)
    del listing  # A million paths need not stay in memory for the night.

    with closing(ConsoleObserver() if progress else Observer()) as observer:
        if dry_run:
            run.state = "dry_run"
            for task in plan.tasks[:DRY_RUN_PATHS].select(["cause", "path"]).to_pylist():
                observer.note(f"{task['cause']:<9}{task['path']}")
            run.counts.from_earlier_models = _from_earlier_models(writer, chosen)
        else:
            _carry_out(plan, writer, chosen, run, observer, unlisted)
    return run


def _carry_out(
    plan: Plan, writer: Writer, model: Model, run: Run, observer: Observer, unlisted: str | None
) -> None:
    # These writes also show a full or read-only output, before any work is spent on it.
    writer.adopt(model)
    save_run(writer.directory, run)
    recorder = Recorder(writer, run)
    try:
        if plan.to_forget:
            erase(writer, None, plan.to_forget)
        writer.correct(plan.corrections)
        _screen(plan.tasks, model, run, recorder, observer)
        recorder.publish()
        run.counts.from_earlier_models = _from_earlier_models(writer, model)
    except BaseException as error:
        interrupted = not isinstance(error, Exception)
        run.state = "interrupted" if interrupted else "failed"
        run.error = str(error) if isinstance(error, ScreeningError) else type(error).__name__
        # If the output is what failed, the next run publishes what is staged.
        with suppress(ScreeningError):
            recorder.publish()
        with suppress(ScreeningError):
            _close(writer, run)
        if isinstance(error, ScreeningError) and not isinstance(error, UsageError):
            raise IncompleteRun(run) from error
        raise
    if run.counts.unread:
        why = unlisted or recorder.first_failure
        run.error = f"Storage failures left {run.counts.unread:,} unread. {why}"
    run.state = "failed" if run.error else "finished"
    _close(writer, run)
    if run.error:
        raise IncompleteRun(run)


def _screen(tasks: pa.Table, model: Model, run: Run, recorder: Recorder, seen: Observer) -> None:
    if not len(tasks):
        return
    seen.note(f"Screening {len(tasks):,} of {run.counts.listed:,} files with {model.label}.")
    seen.advance(0, len(tasks))
    with closing(screen_tasks(tasks, model, run.run_id, run.settings, seen.note)) as results:
        for screened in results:
            recorder.add(screened)
            seen.advance(run.counts.screened, len(tasks))


def _close(writer: Writer, run: Run) -> None:
    run.finished_at = datetime.now(UTC)
    save_run(writer.directory, run)


def _check_settings(settings: Settings) -> None:
    for role, text in (("name pattern", settings.name_pattern), ("address", settings.address)):
        check_text(role, text or "")
    check_text("column to keep", "".join(settings.keep))
    for name, least in (("limit", 0), ("cpus", 1), ("gpus", 0)):
        if (value := getattr(settings, name)) is not None and value < least:
            raise UsageError(f"--{name} must be {least} or more.")
    if settings.ray is False and (settings.address or settings.gpus):
        raise UsageError("--address and --gpus need Ray. Leave out --no-ray.")
    if settings.address:
        check_address(settings.address)


def _choose_model(writer: Writer, state: State | None, named: str | Path | Model | None) -> Model:
    if named is None and state is not None:
        return ResultsFolder(writer.directory, state).model()
    model = named if isinstance(named, Model) else load_model(named)
    if state is not None:
        check_classes(writer.directory, state, model)
    return model


def _unlisted(listing: Listing) -> str | None:
    return next((f"Cannot list {f}. Check its permissions." for f in listing.unlisted), None)


def _from_earlier_models(writer: Writer, model: Model) -> int:
    rows = writer.index().select(["model", "reason"])
    was_read = ~pc.field("reason").isin([reason.value for reason in FETCH_FAILURES])
    return len(rows.filter((pc.field("model") != model.label) & was_read))


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in RECORDED_PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions
