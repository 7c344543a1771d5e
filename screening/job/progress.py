"""Shows how a run is going: a bar on a terminal, and a few plain lines in a log."""

import time
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

FIRST_LINE_SECONDS, LONGEST_SILENCE_SECONDS = 10.0, 600.0


class Observer:
    """Shows nothing."""

    def note(self, text: str) -> None:
        """Something that happened, as a sentence."""

    def advance(self, done: int, total: int) -> None:
        """So many of the planned files have their rows."""

    def close(self) -> None:
        """No more work comes."""


class ConsoleObserver(Observer):
    def __init__(self, console: Console | None = None) -> None:
        self._console = console or Console(stderr=True)
        self._bar: Progress | None = None
        self._first: tuple[float, int] | None = None
        self._silence = FIRST_LINE_SECONDS
        self._line_at = time.monotonic()

    def note(self, text: str) -> None:
        self._console.print(text, markup=False, highlight=False, emoji=False, soft_wrap=True)

    def advance(self, done: int, total: int) -> None:
        now = time.monotonic()
        words = f"{done:,} of {total:,} files{self._pace(now, done, total)}"
        if self._console.is_terminal:
            if self._bar is None:
                self._bar = Progress(
                    BarColumn(), TextColumn("{task.description}"), console=self._console
                )
                self._bar.add_task(words, total=total)
                self._bar.start()
            self._bar.update(self._bar.task_ids[0], completed=done, description=words)
        elif done and now - self._line_at >= self._silence:
            self.note(words)
            self._line_at = now
            self._silence = min(2 * self._silence, LONGEST_SILENCE_SECONDS)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()

    def _pace(self, now: float, done: int, total: int) -> str:
        """Measured from the first result, so that the start-up does not count."""
        if self._first is None:
            self._first = (now, done) if done else None
            return ""
        since, before = self._first
        if now - since < 1 or done == before:
            return ""
        rate = (done - before) / (now - since)
        return f", {rate:.1f} a second, {timedelta(seconds=round((total - done) / rate))} left"
