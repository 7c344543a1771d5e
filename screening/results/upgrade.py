"""Brings a folder of an earlier format up to date, in commits that are as safe to kill as any.

The first commit sets the format, which keeps earlier releases out. A part whose entry in the
catalog has no checksum is still to be rewritten. A column that a new format adds is null there,
unless its value can be told.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from screening.columns import with_columns
from screening.errors import ScreeningError
from screening.models.model import parse_model
from screening.results.catalog import Catalog
from screening.results.directory import Directory
from screening.results.editor import Editor
from screening.results.journal import Draft
from screening.results.runs import Run, read_runs
from screening.results.state import State
from screening.results.tables import WAITING_SCHEMA
from screening.sources.claims import FILE, MANIFEST, NAME, said_by
from screening.sources.manifest import MANIFEST_SUFFIXES
from screening.sources.name_pattern import NamePattern
from screening.storage import layout

COMMIT_ROWS = 1_500_000
COMMIT_PARTS = 100
"""A commit ends at either count, which bounds what a kill costs and what staging holds."""


def upgrade(editor: Editor) -> None:
    directory = editor.directory

    @cache
    def grading_of(label: str) -> str | None:
        with suppress(ScreeningError):
            return parse_model(directory.read(layout.model_file(label)) or b"", label).grading
        return None

    runs = cache(lambda: read_runs(directory, skip_damaged=True))

    def rewrite_some(draft: Draft) -> bool:
        now = editor.now()
        if now.state.format < layout.FORMAT:
            begin_upgrade(directory, draft, now.state, now.catalog)
            return True
        old = [name for name, entry in now.catalog.items() if entry.sha256 is None]
        written = 0
        for name in sorted(old)[:COMMIT_PARTS]:
            table, _, part = name.rpartition("/")
            if written >= COMMIT_ROWS or name in draft.commit.files:
                break
            # These two are written with the tables that they stand for.
            table = {layout.INDEX: layout.IMAGES, layout.OVERWRITTEN: layout.HISTORY}.get(
                table, table
            )
            rows = now.read_part(table, part)
            if table in (layout.IMAGES, layout.HISTORY):
                labels = pc.unique(rows["model"])
                gradings = pa.array(map(grading_of, labels.fill_null("").to_pylist()), pa.string())
                rows = with_columns(rows, grading=gradings.take(pc.index_in(rows["model"], labels)))
                rows = _with_possible_patients(with_sources(rows, strongest_source(runs())), runs())
            draft.put_part(table, part, rows)
            written += len(rows)
        return bool(old)

    while editor.journal.commit(rewrite_some):
        pass


def begin_upgrade(directory: Directory, draft: Draft, state: State, catalog: Catalog) -> None:
    upgraded_state(directory, state).save(draft, state.forgotten)
    draft.put_part(layout.WAITING, layout.WAITING_PART, WAITING_SCHEMA.empty_table())
    draft.declare(catalog)


def upgraded_state(directory: Directory, state: State) -> State:
    receipts = [
        json.loads(directory.read(name) or b"")
        for name in directory.files(layout.RECEIPTS, ".json")
    ]
    times = [datetime.fromisoformat(receipt["forgotten_at"]).timestamp() for receipt in receipts]
    changes = {
        "format": layout.FORMAT,
        "paths_barred_at": max(times, default=0.0) if state.forgotten else None,
        # Forgetting a file added one digest, and forgetting a patient one more than their files.
        "paths_of_patients": len(state.forgotten) != sum(receipt["images"] for receipt in receipts),
    }
    return state.model_copy(update=changes)


def strongest_source(runs: Sequence[Run]) -> str:
    """Format 1 did not keep who gave an identity, so it counts as the strongest that may have."""
    if not runs or any(run.source.lower().endswith(MANIFEST_SUFFIXES) for run in runs):
        return MANIFEST
    return NAME if any(run.settings.name_pattern for run in runs) else FILE


def with_sources(rows: pa.Table, source: str) -> pa.Table:
    """Only where a row does not say."""
    return with_columns(
        rows, said_by=pc.coalesce(rows["said_by"], said_by(rows, source)["said_by"])
    )


def _with_possible_patients(rows: pa.Table, runs: list[Run]) -> pa.Table:
    """For the names that missed the pattern of the run that screened them."""
    patterns = {
        run.run_id: NamePattern(text) for run in runs if (text := run.settings.name_pattern)
    }
    if not (patterns and rows["patient_id"].null_count):
        return rows
    found = [
        None
        if row["patient_id"] or not (pattern := patterns.get(row["run_id"]))
        else pattern.possible_patients(row["path"])
        for row in rows.select(["path", "run_id", "patient_id"]).to_pylist()
    ]
    return with_columns(rows, possible_patients=pa.array(found, pa.list_(pa.string())))
