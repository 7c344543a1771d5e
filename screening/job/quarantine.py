"""Runs a function in a child process, so that a file that crashes a decoder kills only that.

`multiprocessing` would import the caller's script again, and its pools cannot tell which call
died. This child needs no guard in the caller, and ends by itself when its parent is killed.
"""

import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Generic, TypeVar

from screening.errors import ScreeningError
from screening.reasons import Reason, Unfit

T = TypeVar("T")

ATTEMPTS = 3
"""A process can die through no fault of its file, for example when memory is short."""


class Quarantine(Generic[T]):
    """Calls go one at a time, from any thread. The child starts when it is first needed."""

    def __init__(self, build: Callable[[], Callable[[bytes], T]], threads: int) -> None:
        """`build` is pickled, and called once in each child."""
        self._build = build
        self._threads = threads
        self._lock = threading.Lock()
        self._child: tuple[subprocess.Popen[bytes], Connection] | None = None

    def __call__(self, data: bytes) -> T | Unfit:
        with self._lock:
            for _ in range(ATTEMPTS):
                connection = self._connect()
                try:
                    connection.send_bytes(data)
                    answer: T | Unfit = connection.recv()
                except (EOFError, ConnectionError):
                    self.close()
                else:
                    return answer
        return Unfit(Reason.CRASHED)

    def start(self) -> None:
        with self._lock:
            self._connect()

    def close(self) -> None:
        if self._child is not None:
            (process, connection), self._child = self._child, None
            process.kill()
            process.wait()
            connection.close()

    def _connect(self) -> Connection:
        """A child that cannot even start is no file's fault, so that fails the run."""
        if self._child is not None:
            return self._child[1]
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(sys.path),
            "OMP_NUM_THREADS": str(self._threads),
            "OPENBLAS_NUM_THREADS": "1",
        }
        for _ in range(ATTEMPTS):
            ours, theirs = Pipe()
            with tempfile.TemporaryFile() as log:
                with theirs:
                    process = subprocess.Popen(
                        [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                        pass_fds=[theirs.fileno()],
                        stdin=subprocess.DEVNULL,
                        stdout=log,
                        stderr=log,
                        env=environment,
                        process_group=0,  # Ctrl-C is for the parent to handle.
                    )
                self._child = process, ours
                with suppress(EOFError, ConnectionError):
                    ours.send(self._build)
                    ours.recv()
                    return ours
                self.close()
                log.seek(0)
                last_words = log.read().decode(errors="replace").strip().rpartition("\n")[2]
        raise ScreeningError(f"A worker cannot start: {last_words or 'it is killed at once'}")


def contained(function: Callable[..., T], *arguments: object) -> T | Unfit:
    """A bug that one file triggers costs that file its verdict, and not the archive its night."""
    try:
        return function(*arguments)
    except Exception as error:
        why = f"{type(error).__name__}: {error}".partition("\n")[0]
        return Unfit(Reason.CRASHED, f"{Reason.CRASHED.detail} ({why})")


def _serve(connection: Connection) -> None:
    function = connection.recv()()
    connection.send("ready")
    while True:
        connection.send(contained(function, connection.recv_bytes()))


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):
        _serve(Connection(int(sys.argv[1])))
