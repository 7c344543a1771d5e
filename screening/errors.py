"""The failures that users see as one line, and never as a traceback."""


class ScreeningError(Exception):
    """The work did not finish. The command exits with 1."""

    exit_code = 1


class UsageError(ScreeningError):
    """The call was wrong, and the message names the fix. The command exits with 2."""

    exit_code = 2
