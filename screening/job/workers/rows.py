"""Joins what was found in a file with what the run knows about it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

import pyarrow as pa

from screening.job.tasks import Batch
from screening.models.model import Model
from screening.results.staged import staged_rows
from screening.sources.claims import FILE, IDENTITY_SCHEMA, overlay, said_by


class Hardware(NamedTuple):
    device: str
    precision: str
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


def assemble(batch: Batch, verdicts: Sequence[Verdict], model: Model, run_id: str) -> Screened:
    now = datetime.now(UTC)
    rows = [
        verdict.summary
        | {
            "path": task.path,
            "file_size": verdict.summary["file_size"] or task.size,
            "file_version": task.version,
            "file_stamp": task.stamp,
            "run_id": run_id,
            "screened_at": now,
            "cause": task.cause,
            "replaces": task.replaces,
        }
        for task, verdict in zip(batch, verdicts, strict=True)
    ]
    found = staged_rows(model.classes, rows, [verdict.lesions for verdict in verdicts])
    listed = pa.Table.from_pylist([task._asdict() for task in batch], IDENTITY_SCHEMA)
    hardware = next((verdict.hardware for verdict in verdicts if verdict.hardware), None)
    return Screened(overlay(said_by(found, FILE), listed), hardware)
