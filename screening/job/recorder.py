"""The driver's side of recording: it counts receipts, and has what is staged published."""

import time

from screening.errors import ScreeningError
from screening.job.progress import Observer
from screening.job.workers.staging import FAILURES_ON_END, Receipt
from screening.results.runs import Run, save_run
from screening.results.staged import stage
from screening.results.writer import PART_IMAGES, PART_LESIONS, Drafter, Writer

PUBLISH_SECONDS = 15 * 60.0
"""In a backfill, this is how long tonight's patients wait to be seen."""


class Recorder:
    def __init__(self, writer: Writer, run: Run, observer: Observer, planned: int) -> None:
        self.run, self.observer = run, observer
        self.first_unread: str | None = None
        self.crashed: list[str] = []
        self._writer, self._planned = writer, planned
        self._images = self._lesions = self._failures_on_end = 0
        self._published_at = time.monotonic()

    def add(self, receipt: Receipt, drafter: Drafter | None = None) -> None:
        for part in receipt.parts:
            stage(self._writer.directory, part)
        if not (images := sum(receipt.counts)):
            return
        self._note(receipt, images)
        self.observer.advance(self.run.counts.screened, self._planned)
        if self._failures_on_end >= FAILURES_ON_END:
            raise ScreeningError(
                f"Stopped after {self._failures_on_end} failures in a row. {receipt.last_failure}"
            )
        full = self._images >= PART_IMAGES or self._lesions >= PART_LESIONS
        if full or time.monotonic() - self._published_at >= PUBLISH_SECONDS:
            self.publish(drafter)
            save_run(self._writer.directory, self.run)

    def publish(self, drafter: Drafter | None = None) -> None:
        self._writer.publish(drafter)
        self._images = self._lesions = 0
        self._published_at = time.monotonic()

    def take_back(self, most: int) -> list[str]:
        """Some of the files that crashed, which will be counted again."""
        paths = self.crashed[:most]
        self.run.counts.screened -= len(paths)
        self.run.counts.unjudged -= len(paths)
        self._failures_on_end = 0
        return paths

    def _note(self, receipt: Receipt, images: int) -> None:
        run, counts = self.run, self.run.counts
        self._images += images
        self._lesions += receipt.lesions
        counts.screened += images
        counts.unread += receipt.unread
        for action, count in zip(receipt.actions, receipt.counts, strict=True):
            setattr(counts, action, getattr(counts, action) + count)
        self.first_unread = self.first_unread or receipt.first_unread
        self.crashed += receipt.crashed
        unbroken = receipt.failures_on_end == images
        self._failures_on_end = receipt.failures_on_end + unbroken * self._failures_on_end
        if receipt.hardware:
            run.device, run.precision, remark = receipt.hardware
            run.decoder, run.device_remark = "cpu", remark or run.device_remark
