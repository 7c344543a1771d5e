"""The folder that holds a report."""

import os

from screening.errors import UsageError
from screening.results.directory import Directory
from screening.results.folder import ResultsFolder, directory_at
from screening.storage import layout

CASES = "cases"


class Site:
    """Replaces an earlier report, which keeps working until the new lists are written."""

    def __init__(self, folder: ResultsFolder, to: str | os.PathLike[str] | None) -> None:
        own = Directory(folder.directory.store, folder.directory.path(layout.REPORT))
        self._directory = own if to is None else directory_at(to)
        self._written: set[str] = set()
        if self._directory.location != own.location:
            taken = self._directory.names("") + self._directory.names(CASES)
            if taken and layout.REPORT_MARK not in taken:
                raise UsageError(
                    f"{self._directory.location} holds other files. Give --to an empty folder."
                )

    def path(self, name: str) -> str:
        return self._directory.path(name)

    def write(self, name: str, data: bytes) -> None:
        self._directory.store.write(self.path(name), data, self._directory.location)
        self._written.add(name)

    def drop_earlier_cases(self) -> None:
        for name in self._directory.names(CASES):
            if f"{CASES}/{name}" not in self._written:
                self._directory.delete(f"{CASES}/{name}")

    def erase(self) -> None:
        while self._written:
            self._directory.delete(self._written.pop())
        self.drop_earlier_cases()
