"""The failures that users see as one line, and never as a traceback."""

from pathlib import Path


class ScreeningError(Exception):
    """The work did not finish. The command exits with 1."""

    exit_code = 1


class UsageError(ScreeningError):
    """The call was wrong, and the message names the fix. The command exits with 2."""

    exit_code = 2


class WorkerError(ScreeningError):
    """A worker cannot go on, through no fault of the file that it holds."""


def check_text(role: str, text: str) -> None:
    """Python hands on the bytes of an argument that are not UTF-8 as surrogates."""
    if any("\ud800" <= letter <= "\udfff" for letter in text):
        raise UsageError(f"The {role} is not UTF-8. Type it again in a terminal that uses UTF-8.")


def make_folder(folder: Path) -> None:
    """Make a folder that the user named for an output."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot make the folder {folder}: {error.strerror}.") from error
