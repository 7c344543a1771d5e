"""Runs a function in a child process, so that a file that crashes a decoder kills only that.

`multiprocessing` would import the caller's script again, and its pools cannot tell which call
died. This child needs no guard in the caller, and ends by itself when its parent is killed.
"""

import gc
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection, Pipe
from typing import Generic, TypeVar

from screening.errors import WorkerError
from screening.reasons import Reason, Unfit

T = TypeVar("T")

ATTEMPTS = 3
"""A process can die through no fault of its file, for example when memory is short."""


class Child:
    """A process that imports `module`, and then waits for its arguments."""

    def __init__(self, module: str, threads: int) -> None:
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(sys.path),
            "OMP_NUM_THREADS": str(threads),
            "OPENBLAS_NUM_THREADS": "1",
        }
        self.connection, theirs = Pipe()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, module, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                env=environment,
                process_group=0,  # Ctrl-C is for the parent to handle.
            )

    def close(self) -> str:
        """Returns its last words."""
        self._process.kill()
        self._process.wait()
        self.connection.close()
        with self._log as log:
            log.seek(0)
            return log.read().decode(errors="replace").strip().rpartition("\n")[2]


spare_children: dict[tuple[str, int], Child] = {}
"""Started ahead of need, by module and threads."""


class Quarantine(Generic[T]):
    """Calls go one at a time, from any thread. The child starts when it is first needed."""

    def __init__(self, module: str, arguments: tuple[object, ...], threads: int) -> None:
        """In each child, `module.FileScreener(*arguments)` turns files into results."""
        self.on_gpu = False
        """What the last child said of itself."""
        self._module, self._arguments, self._threads = module, arguments, threads
        self._lock = threading.Lock()
        self._child: Child | None = None

    def __call__(self, files: Sequence[bytes]) -> list[T | Unfit]:
        """If the files fail together, each is tried alone, and only the culprit gets `Unfit`."""
        with self._lock:
            if len(files) > 1 and isinstance(together := self._ask(files), list):
                return together
            return [self._alone(data) for data in files]

    def start(self) -> None:
        with self._lock:
            self._connect()

    def close(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            child.close()

    def _alone(self, data: bytes) -> T | Unfit:
        for _ in range(ATTEMPTS):
            if (answer := self._ask([data])) is not None:
                return answer[0] if isinstance(answer, list) else answer
        return Unfit(Reason.CRASHED)

    def _ask(self, files: Sequence[bytes]) -> list[T | Unfit] | Unfit | None:
        """None if the child died. One that raised is ended too, since a GPU stays broken."""
        connection = self._connect()
        answer: list[T | Unfit] | Unfit | WorkerError | None = None
        with suppress(EOFError, ConnectionError):
            connection.send(len(files))
            for data in files:
                connection.send_bytes(data)
            answer = connection.recv()
        if not isinstance(answer, list):
            self.close()
        if isinstance(answer, WorkerError):
            raise answer
        return answer

    def _connect(self) -> Connection:
        """A child that cannot even start is no file's fault, so that fails the run."""
        if self._child is not None:
            return self._child.connection
        for _ in range(ATTEMPTS):
            key = (self._module, self._threads)
            self._child = child = spare_children.pop(key, None) or Child(*key)
            with suppress(EOFError, ConnectionError):
                child.connection.send(self._arguments)
                self.on_gpu = child.connection.recv()
                return child.connection
            self._child, last_words = None, child.close()
        raise WorkerError(f"A worker cannot start: {last_words or 'it is killed at once'}")


def _serve(module: str, connection: Connection) -> None:
    # Imports make millions of objects and no garbage. Looking for some takes a fifth of their time.
    gc.disable()
    function = import_module(module).FileScreener(*connection.recv())
    gc.freeze()
    gc.enable()
    connection.send(function.on_gpu)
    while True:
        files = [connection.recv_bytes() for _ in range(connection.recv())]
        try:
            answer = function(files)
        except WorkerError as error:
            answer = error
        except Exception as error:
            # A bug that one file triggers costs that file its verdict, not the archive its night.
            why = f"{type(error).__name__}: {error}".partition("\n")[0]
            answer = Unfit(Reason.CRASHED, f"{Reason.CRASHED.detail} ({why})")
        connection.send(answer)


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):
        _serve(sys.argv[1], Connection(int(sys.argv[2])))
