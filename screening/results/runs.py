"""The record of one run: kept in `runs/`, printed by `--json`, returned by `screen_archive`."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import lru_cache
from typing import Literal

from pydantic import BaseModel, ValidationError

from screening.results.bars import Bars
from screening.results.directory import PARALLEL_READS, Directory
from screening.results.state import State
from screening.storage import layout

ERASED = "(forgotten)"


class Counts(BaseModel):
    listed: int = 0
    """Image files in the source."""
    skipped: int = 0
    """Files and folders whose names say that they hold no photograph."""
    unmatched: int = 0
    """Files whose names do not fit the name pattern."""
    forgotten: int = 0
    """Files left out because of `screening forget`."""
    up_to_date: int = 0
    recognized: int = 0
    """Of those, files that were touched, copied or moved, and whose content has a result."""
    new: int = 0
    changed: int = 0
    rescreen: int = 0
    deferred: int = 0
    """Left for a later run by `--limit`."""
    corrected: int = 0
    """Rows whose patient, eye, date or extra columns were corrected."""
    screened: int = 0
    """The sum of the next four."""
    refer: int = 0
    clear: int = 0
    recapture: int = 0
    unjudged: int = 0
    unread: int = 0
    """Files and folders that storage failed to deliver. Any makes the run exit with 1."""
    from_earlier_models: int = 0
    """Rows in the folder that another model judged."""

    @property
    def planned(self) -> int:
        return self.new + self.changed + self.rescreen


class RunSettings(BaseModel, frozen=True):
    """The options of `screening run`."""

    rescreen: bool = False
    limit: int | None = None
    keep: tuple[str, ...] = ()
    name_pattern: str | None = None
    column: dict[str, str] = {}
    date_order: str | None = None
    allow_empty: bool = False
    ray: bool | None = None
    address: str | None = None
    cpus: int | None = None
    gpus: int | None = None


class Run(BaseModel):
    run_id: str
    state: Literal["unfinished", "finished", "failed", "interrupted", "dry_run"] = "unfinished"
    """`unfinished` is a run that is still going, or was killed."""
    error: str | None = None
    source: str
    output: str
    model: str
    settings: RunSettings = RunSettings()
    started_at: datetime
    finished_at: datetime | None = None
    device: str | None = None
    precision: str | None = None
    decoder: str | None = None
    """Where the files were decoded."""
    device_remark: str | None = None
    """Why a worker passed over a faster way to use its GPU."""
    versions: dict[str, str] = {}
    counts: Counts = Counts()


def new_run_id(started_at: datetime) -> str:
    return f"{started_at.astimezone(UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(3)}"


def read_runs(directory: Directory, *, skip_damaged: bool = False) -> list[Run]:
    """Oldest first."""

    def read(name: str) -> Run | None:
        try:
            return Run.model_validate_json(directory.read(name) or b"")
        except ValidationError as error:
            if skip_damaged:
                return None
            raise directory.damaged(name) from error

    with ThreadPoolExecutor(PARALLEL_READS) as pool:
        runs = pool.map(read, directory.files(layout.RUNS, ".json"))
        return sorted(filter(None, runs), key=lambda run: run.started_at)


def run_file(run_id: str) -> str:
    return f"{layout.RUNS}/{run_id}.json"


def save_run(directory: Directory, run: Run) -> None:
    """An erasure may come at any moment, so the bars are read again after the write."""
    applied = None
    while (state := State.read(directory)) and state.forgotten != applied:
        record = scrubbed(run, Bars(state)).model_dump_json(indent=2)
        directory.write(run_file(run.run_id), record.encode())
        applied = state.forgotten


def scrubbed(run: Run, bars: Bars) -> Run:
    """A run's source may be the file itself or the patient's folder, and its error may name one."""
    texts = {"source": run.source, "error": run.error or ""}
    return run.model_copy(update={key: ERASED for key in texts if _quotes(bars, texts[key])})


_quotes = lru_cache(maxsize=256)(Bars.is_quoted_in)
