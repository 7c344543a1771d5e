"""Joins what was found in a file with what the run knows about it."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

import pyarrow as pa

from screening.findings.findings import unread_row
from screening.job.tasks import Batch
from screening.network.model import Model
from screening.reasons import Unfit
from screening.results.staged import staged_rows
from screening.sources.identity import Identity


class Hardware(NamedTuple):
    device: str
    precision: str
    decoder: str
    remark: str | None


class Verdict(NamedTuple):
    """Findings without their maps, which are too large to send between processes."""

    summary: dict[str, Any]
    lesions: pa.Table | None = None
    hardware: Hardware | None = None


@dataclass(frozen=True)
class Screened:
    rows: pa.Table
    """In `staged_schema`."""
    hardware: Hardware | None


def assemble(
    batch: Batch, outcomes: Iterable[Verdict | Unfit], model: Model, run_id: str
) -> Screened:
    verdicts = [
        Verdict(unread_row(model, each.reason, each.detail)) if isinstance(each, Unfit) else each
        for each in outcomes
    ]
    now = datetime.now(UTC)
    rows = [
        verdict.summary
        | {name: given for name in Identity._fields if (given := getattr(task, name)) is not None}
        | {
            "path": task.path,
            "file_size": verdict.summary["file_size"] or task.size,
            "file_version": task.version,
            "run_id": run_id,
            "screened_at": now,
            "cause": task.cause,
            "replaces": task.replaces,
        }
        for task, verdict in zip(batch, verdicts, strict=True)
    ]
    hardware = next((verdict.hardware for verdict in verdicts if verdict.hardware), None)
    return Screened(staged_rows(model.classes, rows, [v.lesions for v in verdicts]), hardware)
