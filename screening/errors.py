"""The failures that users see as one line, and never as a traceback."""

from pathlib import Path


class ScreeningError(Exception):
    """The work did not finish. The command exits with 1."""

    exit_code = 1


class UsageError(ScreeningError):
    """The call was wrong, and the message names the fix. The command exits with 2."""

    exit_code = 2


def make_folder(folder: Path) -> None:
    """Make a folder that the user named for an output."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot make the folder {folder}: {error.strerror}.") from error
