"""Takes in screened rows: counts them, keeps them safe, and publishes them in large parts."""

import time

import pyarrow as pa

from screening.errors import ScreeningError
from screening.job.rows import Screened
from screening.reasons import Reason
from screening.results.runs import Run, save_run
from screening.results.staged import lesion_count
from screening.results.writer import PART_IMAGES, PART_LESIONS, Writer
from screening.storage.store import STORAGE_FAILURES

STAGE_SECONDS = 4.0
"""With the batches in flight, this is all the work that a kill can cost."""
STAGE_IMAGES = 2000
PUBLISH_SECONDS = 15 * 60.0
"""In a backfill, this is how long tonight's patients wait to be seen."""
FAILURES_ON_END = 32
"""So many in a row are no accident: storage is down, or the program is broken."""


class Recorder:
    def __init__(self, writer: Writer, run: Run) -> None:
        self.first_failure: str | None = None
        """What storage said about the first file that it did not deliver."""
        self._writer, self._run = writer, run
        self._held: list[pa.Table] = []
        self._held_images = self._images = self._lesions = self._failures_on_end = 0
        self._staged_at = self._published_at = time.monotonic()

    def add(self, screened: Screened) -> None:
        rows = screened.rows
        self._held.append(rows)
        self._held_images += len(rows)
        self._images += len(rows)
        self._lesions += lesion_count(rows)
        if screened.hardware:
            run = self._run
            run.device, run.precision, run.decoder, remark = screened.hardware
            run.device_remark = remark or run.device_remark
        self._count(rows)

        now = time.monotonic()
        full = self._images >= PART_IMAGES or self._lesions >= PART_LESIONS
        if full or now - self._published_at >= PUBLISH_SECONDS:
            self.publish()
            save_run(self._writer.directory, self._run)
        elif self._held_images >= STAGE_IMAGES or now - self._staged_at >= STAGE_SECONDS:
            self._stage()

    def publish(self) -> None:
        self._stage()
        self._writer.publish()
        self._images = self._lesions = 0
        self._published_at = time.monotonic()

    def _stage(self) -> None:
        if self._held:
            self._writer.stage(pa.concat_tables(self._held).combine_chunks())
        self._held, self._held_images = [], 0
        self._staged_at = time.monotonic()

    def _count(self, rows: pa.Table) -> None:
        counts = self._run.counts
        for row in rows.select(["action", "reason", "detail", "cause"]).to_pylist():
            counts.screened += 1
            setattr(counts, row["action"], getattr(counts, row["action"]) + 1)
            if row["reason"] in STORAGE_FAILURES:
                counts.unread += 1
                self.first_failure = self.first_failure or row["detail"]
            # Files that crashed before come together, and say nothing about tonight.
            crashed = row["reason"] == Reason.CRASHED and row["cause"] != "rescreen"
            failed = crashed or row["reason"] == Reason.UNREACHABLE
            self._failures_on_end = self._failures_on_end + 1 if failed else 0
        if self._failures_on_end >= FAILURES_ON_END:
            raise ScreeningError(
                f"Stopped after {self._failures_on_end} failures in a row. {row['detail']}"
            )
