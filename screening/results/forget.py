"""Erases a patient or a file from a results folder, for good."""

import os
import re
from collections.abc import Collection
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from screening.errors import UsageError
from screening.results.folder import ResultsFolder, save_run
from screening.results.journal import Draft
from screening.results.writer import Writer
from screening.storage import layout
from screening.storage.locations import escape, is_s3, locate, unescape

ERASED_SOURCE = "(forgotten)"


class Receipt(BaseModel):
    """Proof of an erasure. It names neither the patient nor any file."""

    commit: int
    forgotten_at: datetime
    images: int
    history_rows: int


def forget(
    output: str | os.PathLike[str], *, patient: str | None = None, path: str | None = None
) -> Receipt:
    if (patient is None) == (path is None):
        raise UsageError("Give either --patient ID or --path PATH.")
    writer = Writer(ResultsFolder.open(output).directory)
    writer.recover()
    patient = None if patient is None else escape(patient).strip()
    paths = set() if path is None else _spellings(path)
    return erase(writer, patient, paths)


def erase(writer: Writer, patient: str | None, paths: Collection[str]) -> Receipt:
    """Each step may be repeated, so an erasure that was cut short is finished by another."""
    receipt = writer.journal.commit(lambda draft: _draft_erasure(writer, draft, patient, paths))
    writer.publish()  # It drops what a run has staged of them meanwhile.
    directory = writer.directory
    for file in list(directory.store.walk(directory.path(layout.REPORT), lambda _: True)):
        if not file.path.endswith("/"):
            directory.store.delete(file.path)
    return receipt


def _draft_erasure(
    writer: Writer, draft: Draft, patient: str | None, given: Collection[str]
) -> Receipt:
    state = writer.state()
    index = writer.index()
    paths = set(index.filter(_concerns(index, patient, given))["path"].to_pylist())
    asked = {state.digest("path", path) for path in given}
    if patient is not None:
        asked.add(state.digest("patient", patient))

    # The bar goes up first, so that no moment has the rows gone and a run free to bring them back.
    barred = asked | {state.digest("path", path) for path in paths}
    history = _history_parts(writer, patient, paths)
    if not (paths or history or asked & state.forgotten):
        # A typing error must not look like an erasure, nor bar a patient who comes later.
        what = "path" if patient is None else "patient id"
        raise UsageError(f"No row has that {what}, so nothing was forgotten. Check its spelling.")
    state.save(draft, forgotten=state.forgotten | barred)
    writer.withdraw(draft, paths)
    history_rows = 0
    for part in history:
        rows = writer.directory.read_table(f"{layout.HISTORY}/{part}")
        kept = rows.filter(pc.invert(_concerns(rows, patient, paths)))
        draft.put_part(layout.HISTORY, part, kept)
        history_rows += len(rows) - len(kept)
    _scrub_runs(ResultsFolder(writer.directory, state), patient, paths)

    receipt = Receipt(
        commit=draft.number,
        forgotten_at=datetime.now(UTC),
        images=len(paths),
        history_rows=history_rows,
    )
    draft.put(f"{layout.RECEIPTS}/{draft.number:08d}.json", receipt.model_dump_json().encode())
    return receipt


def _history_parts(writer: Writer, patient: str | None, paths: Collection[str]) -> list[str]:
    """The parts of the history that have to be rewritten."""
    directory = writer.directory
    return [
        part
        for part in directory.names(layout.HISTORY, ".parquet")
        for rows in [directory.read_table(f"{layout.HISTORY}/{part}", ["path", "patient_id"])]
        if pc.any(_concerns(rows, patient, paths)).as_py()
    ]


def _concerns(rows: pa.Table, patient: str | None, paths: Collection[str]) -> pa.ChunkedArray:
    patients = pa.array([] if patient is None else [patient], pa.string())
    return pc.or_(
        pc.is_in(rows["path"], pa.array(list(paths), pa.string())),
        pc.is_in(rows["patient_id"], patients),
    )


def _scrub_runs(folder: ResultsFolder, patient: str | None, paths: Collection[str]) -> None:
    """A run's source may be the file itself or the patient's folder, and its error may name one."""
    words = [*paths] if patient is None else [*paths, patient]
    named = re.compile("|".join(rf"(?<![^\W_]){re.escape(word)}(?![^\W_])" for word in words))
    for run in folder.runs() if words else []:
        texts = {"source": run.source, "error": run.error or ""}
        if scrubbed := {field: ERASED_SOURCE for field in texts if named.search(texts[field])}:
            save_run(folder.directory, run.model_copy(update=scrubbed))


def _spellings(path: str) -> set[str]:
    """As the table has it, or as a run would have spelled what was typed."""
    located = locate(path)
    return (
        {located}
        if is_s3(located)
        else {located, escape(os.path.abspath(path)), escape(unescape(path))}
    )
