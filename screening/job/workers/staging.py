"""A worker's side of recording: it stages its rows, and gives the driver a receipt for them."""

import time
from collections import Counter
from dataclasses import dataclass, field

import pyarrow as pa

from screening.errors import ScreeningError
from screening.job.workers.rows import Screened
from screening.reasons import Reason
from screening.results.directory import Directory, parquet_bytes
from screening.results.staged import lesion_count, stage
from screening.storage.store import STORAGE_FAILURES

STAGE_SECONDS = 4.0
"""With the files in hand, this is all the work that a kill can cost."""
STAGE_IMAGES = 2000
FAILURES_ON_END = 32
"""So many in a row are no accident: storage is down, or the program is broken."""


@dataclass
class Receipt:
    """For the files that a worker has screened since its last one."""

    actions: list[str] = field(default_factory=list)
    counts: list[int] = field(default_factory=list)
    """Of each of `actions`."""
    lesions: int = 0
    unread: int = 0
    first_unread: str | None = None
    """What storage said about the first file that it did not deliver."""
    failures_on_end: int = 0
    """Of its last files."""
    last_failure: str | None = None
    crashed: list[str] = field(default_factory=list)
    hardware: list[str | None] | None = None
    parts: list[bytes] = field(default_factory=list)
    """Encoded rows that the worker could not stage itself."""
    node: str | None = None
    """The Ray node that it ran on, if that reaches the output."""


RECEIPT_SCHEMA = pa.schema(
    [
        *((name, pa.list_(pa.string())) for name in ("actions", "crashed", "hardware")),
        *((name, pa.int64()) for name in ("lesions", "unread", "failures_on_end")),
        *((name, pa.string()) for name in ("first_unread", "last_failure", "node")),
        ("counts", pa.list_(pa.int64())),
        ("parts", pa.list_(pa.large_binary())),
    ]
)


class Stager:
    def __init__(self, output: Directory | None = None) -> None:
        """Without an `output`, the parts go into the receipts."""
        self.output = output
        self._receipt, self._actions = Receipt(), Counter[str]()
        self._held: list[pa.Table] = []
        self._staged_at = time.monotonic()

    @property
    def hopeless(self) -> bool:
        return self._receipt.failures_on_end >= FAILURES_ON_END

    def add(self, screened: Screened) -> None:
        self._held.append(screened.rows)
        self._count(screened)
        late = time.monotonic() - self._staged_at >= STAGE_SECONDS
        if late or sum(map(len, self._held)) >= STAGE_IMAGES:
            self.flush()

    def flush(self) -> None:
        held, self._held = self._held, []
        self._staged_at = time.monotonic()
        if not held:
            return
        part = parquet_bytes(pa.concat_tables(held).combine_chunks())
        if self.output is not None:
            try:
                stage(self.output, part)
                return
            except ScreeningError:
                self.output = None  # The driver says why, if it cannot write there either.
        self._receipt.parts.append(part)

    def take_receipt(self) -> Receipt:
        receipt = self._receipt
        receipt.actions, receipt.counts = [*self._actions], [*self._actions.values()]
        self._receipt, self._actions = Receipt(), Counter()
        return receipt

    def _count(self, screened: Screened) -> None:
        receipt = self._receipt
        receipt.lesions += lesion_count(screened.rows)
        receipt.hardware = [*screened.hardware] if screened.hardware else receipt.hardware
        columns = ["path", "action", "reason", "detail", "cause"]
        for row in screened.rows.select(columns).to_pylist():
            self._actions[row["action"]] += 1
            if row["reason"] in STORAGE_FAILURES:
                receipt.unread += 1
                receipt.first_unread = receipt.first_unread or row["detail"]
            if crashed := row["reason"] == Reason.CRASHED:
                receipt.crashed.append(row["path"])
            # Files that crashed before come together, and say nothing about tonight.
            if (crashed and row["cause"] != "rescreen") or row["reason"] == Reason.UNREACHABLE:
                receipt.failures_on_end += 1
                receipt.last_failure = row["detail"]
            else:
                receipt.failures_on_end = 0
