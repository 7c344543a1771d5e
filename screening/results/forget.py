"""Erases a patient or a file from a results folder, for good. Nothing else erases."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from screening.errors import ScreeningError, UsageError, check_text
from screening.reading.limits import MAX_BYTES
from screening.results.bars import Bars, Row
from screening.results.directory import Damaged
from screening.results.folder import results_at
from screening.results.journal import Draft
from screening.results.repair import repair
from screening.results.runs import read_runs, save_run, scrubbed
from screening.results.tables import CORRECTION
from screening.results.traces import concerns, find_traces
from screening.results.waiting import without_forgotten
from screening.results.writer import Writer
from screening.storage import layout
from screening.storage.layout import HISTORY, INDEX, WAITING, WAITING_PART
from screening.storage.locations import spellings
from screening.storage.stores import Stores, content_hash


class ErasureReceipt(BaseModel):
    """Proof of an erasure. It names neither the patient nor any file."""

    commit: int
    forgotten_at: datetime
    images: int
    history_rows: int
    repaired: bool = False
    """Whether damaged files had to be written over, since they might have held the patient."""


def forget(
    output: str | os.PathLike[str], *, patient: str | None = None, path: str | None = None
) -> ErasureReceipt:
    """What `screening forget` does."""
    if (patient is None) == (path is None):
        raise UsageError("Give either --patient ID or --path PATH.")
    check_text("patient id", patient or "")
    directory = results_at(output)
    patient, paths = patient and patient.strip(), [] if path is None else spellings(path)
    with suppress(Damaged):
        writer = Writer(directory)
        writer.recover()
        return erase(writer, patient, paths)
    repair(directory)
    writer = Writer(directory)
    writer.recover()
    return erase(writer, patient, paths, repaired=True)


def erase(
    writer: Writer, patient: str | None, paths: Collection[str], repaired: bool = False
) -> ErasureReceipt:
    """Each step may be repeated, so an erasure that was cut short is finished by another."""
    receipt = writer.journal.commit(lambda draft: _draft(writer, draft, patient, paths, repaired))
    writer.publish()  # It drops what a run has staged of them meanwhile.
    directory = writer.directory
    bars = Bars(writer.journal.commit(lambda _: writer.now().state))
    for run in read_runs(directory):
        if scrubbed(run, bars) != run:
            save_run(directory, run)
    for file in list(directory.store.walk(directory.path(layout.REPORT), lambda _: True)):
        if not file.path.endswith("/"):
            directory.store.delete(file.path)
    return receipt


def _draft(
    writer: Writer, draft: Draft, patient: str | None, paths: Collection[str], repaired: bool
) -> ErasureReceipt:
    now = writer.now()
    bars = Bars(now.state)
    traces = find_traces(now, patient, paths)
    waiting = now.read(WAITING)
    listed = concerns(
        now, waiting, patient, [*paths, *(bars.digest("named", path) for path in paths)]
    )
    asked = {bars.digest("named", path) for path in paths}
    asked |= set() if patient is None else {bars.digest("patient", patient)}
    before = asked & now.state.forgotten or any(map(bars.stops_path, paths))
    if not (traces.images or traces.history or pc.any(listed).as_py() or before or repaired):
        # A typing error must not look like an erasure, nor bar a patient who comes later.
        what = "path" if patient is None else "patient id"
        raise UsageError(f"No row has that {what}, so nothing was forgotten. Check its spelling.")

    # The bars go up first, so that no moment has the rows gone and a run free to bring them back.
    unread = list(_hashed(waiting.filter(listed).to_pylist(), paths))
    others = now.read(INDEX, ["sha256"])["sha256"] if unread else pa.chunked_array([], pa.string())
    contents = traces.contents | {
        r["sha256"]
        for r in unread
        if r["sha256"] and r["file_size"] and pc.index(others, r["sha256"]).as_py() < 0
    }
    asked |= {bars.digest("content", content) for content in contents}
    erased = {row["path"] for row in traces.images}
    staying = (
        set(writer.keys(now, [row["path"] for row in traces.history])["path"].to_pylist()) - erased
    )
    owned = [
        row for row in traces.history if row["path"] not in staying or row["sha256"] in contents
    ]
    for row in (
        *traces.images,
        *unread,
        *(row for row in owned if row["replaced_by"] != CORRECTION),
    ):
        content = row["sha256"] or row["file_version"]
        asked.update(bars.against_file(row["path"], row["file_size"], content, row["patient_id"]))
        asked.add(bars.digest("removed", content, row["patient_id"]))
    bars = Bars(now.state.save(draft, asked - now.state.forgotten))

    writer.withdraw(draft, now, erased)
    for part in {row["part"] for row in traces.history}:
        rows = now.read_part(HISTORY, part)
        gone = {row["position"] for row in traces.history if row["part"] == part}
        draft.put_part(HISTORY, part, rows.filter([at not in gone for at in range(len(rows))]))
    if len(waiting):
        waiting = waiting if patient else waiting.filter(pc.invert(listed))
        draft.put_part(WAITING, WAITING_PART, without_forgotten(writer, now, bars, waiting, erased))
    receipt = ErasureReceipt(
        commit=draft.number,
        forgotten_at=datetime.now(UTC),
        images=len(erased),
        history_rows=len(traces.history),
        repaired=repaired,
    )
    draft.put(f"{layout.RECEIPTS}/{draft.number:08d}.json", receipt.model_dump_json().encode())
    return receipt


def _hashed(waiting: Sequence[Row], paths: Collection[str]) -> Iterator[Row]:
    """Files that no run has read are read now, so that they stay out under any name."""
    stores = Stores()
    for row in waiting:
        path = row["path"] if "/" in row["path"] else next(iter(paths), "")
        known = {
            "path": path,
            "file_size": row["size"],
            "file_version": row["version"],
            "patient_id": row["patient_id"],
        }
        yield known | {"sha256": None}
        with suppress(ScreeningError):
            (file,) = stores.find([path])
            if file.version == row["version"] and (file.size or 0) <= MAX_BYTES:
                yield known | {"sha256": content_hash(stores.read(path))}
