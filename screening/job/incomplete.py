"""The error of a run that leaves files unscreened."""

from typing import TYPE_CHECKING

from screening.errors import ScreeningError

if TYPE_CHECKING:
    from screening.results.runs import Run


class IncompleteRun(ScreeningError):
    """The run began, but files are left. What it screened is kept; running again resumes."""

    def __init__(self, run: "Run") -> None:
        super().__init__(run.error)
        self.run = run
