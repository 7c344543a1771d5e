"""The record of one run: kept in `runs/`, printed by `--json`, returned by `screen_archive`."""

import secrets
from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel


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


class Settings(BaseModel, frozen=True):
    """The options of `screening run`."""

    rescreen: bool = False
    limit: int | None = None
    keep: tuple[str, ...] = ()
    name_pattern: str | None = None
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
    settings: Settings = Settings()
    started_at: datetime
    finished_at: datetime | None = None
    device: str | None = None
    precision: str | None = None
    decoder: str | None = None
    """Of large, ordinary JPEGs: `cpu` or `nvjpeg`."""
    device_remark: str | None = None
    """Why a worker passed over a faster way to use its GPU."""
    versions: dict[str, str] = {}
    counts: Counts = Counts()


def new_run_id(started_at: datetime) -> str:
    return f"{started_at.astimezone(UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(3)}"
