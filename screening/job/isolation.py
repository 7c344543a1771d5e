"""Runs a step in a child process, so that a file that crashes a decoder kills only that.

`multiprocessing` would import the caller's script again, and a pool's workers outlive a parent
that is killed. This child needs no guard in the caller, and ends with its parent.
"""

import gc
import os
import pickle
import socket
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from io import BufferedRWPair
from typing import Any, Generic, TypeVar

from screening.errors import WorkerError
from screening.reasons import Reason, Unfit

T = TypeVar("T")

ATTEMPTS = 3
"""A process can die through no fault of its file, for example when memory is short."""
SOCKET_BYTES = 4 * 2**20
"""Room for a frame, where the system allows that much."""
GONE = (EOFError, ConnectionError, pickle.UnpicklingError)


class Child:
    """A process that imports `module`, and then waits for its arguments."""

    def __init__(self, module: str, threads: int) -> None:
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(sys.path),
            "OMP_NUM_THREADS": str(threads),
            "OPENBLAS_NUM_THREADS": "1",
        }
        ours, theirs = socket.socketpair()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        with ours, theirs:
            self.stream = _stream(ours)
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, module, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                env=environment,
                process_group=0,  # Ctrl-C is for the parent to handle.
            )

    def ask(self, question: object) -> Any:
        _send(self.stream, question)
        return pickle.load(self.stream)

    def close(self) -> str:
        """Returns its last words."""
        self._process.kill()
        self._process.wait()
        with suppress(ConnectionError):
            self.stream.close()
        if self._log.closed:
            return ""
        with self._log as log:
            log.seek(0)
            return log.read().decode(errors="replace").strip().rpartition("\n")[2]


class Isolated(Generic[T]):
    """In a child, `module.start(*arguments)` gives the step: files in, a result for each out."""

    def __init__(
        self, module: str, arguments: tuple[object, ...], threads: int, spare: Child | None = None
    ) -> None:
        """The child starts when it is first needed, unless a `spare` one has."""
        self._module, self._arguments, self._threads = module, arguments, threads
        self._spare = spare
        self._child: Child | None = None

    def __call__(self, files: Sequence[bytes]) -> list[T | Unfit]:
        """If the files fail together, each is tried alone, and only the culprit gets `Unfit`."""
        if len(files) > 1 and isinstance(together := self._ask(files), list):
            return together
        return [self._alone(data) for data in files]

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
        child = self._child or self._start()
        answer: list[T | Unfit] | Unfit | WorkerError | None = None
        try:
            with suppress(*GONE):
                answer = child.ask(files)
        finally:
            # After an interruption too, or the next files would get the answer for these.
            if not isinstance(answer, list):
                self.close()
        if isinstance(answer, WorkerError):
            raise answer
        return answer

    def _start(self) -> Child:
        """A child that cannot even start is no file's fault, so that fails the run."""
        for _ in range(ATTEMPTS):
            child, self._spare = self._spare or Child(self._module, self._threads), None
            with suppress(*GONE):
                child.ask(self._arguments)
                self._child = child
                return child
            last_words = child.close()
        raise WorkerError(f"A worker cannot start: {last_words or 'it is killed at once'}")


def crashed(error: Exception) -> Unfit:
    """A bug that one file triggers costs that file its verdict, not the archive its night."""
    why = f"{type(error).__name__}: {error}".partition("\n")[0]
    return Unfit(Reason.CRASHED, f"{Reason.CRASHED.detail} ({why})")


def _stream(end: socket.socket) -> BufferedRWPair:
    with suppress(OSError):
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SOCKET_BYTES)
    return end.makefile("rwb")


def _send(stream: BufferedRWPair, value: object) -> None:
    pickle.dump(value, stream, protocol=5)  # This one writes arrays without a copy.
    stream.flush()


def _serve(module: str, stream: BufferedRWPair) -> None:
    # Imports make millions of objects and no garbage. Looking for some takes a fifth of their time.
    gc.disable()
    step = import_module(module).start(*pickle.load(stream))
    gc.freeze()
    gc.enable()
    _send(stream, "ready")
    while True:
        files = pickle.load(stream)
        try:
            answer = step(files)
        except WorkerError as error:
            answer = error
        except Exception as error:
            answer = crashed(error)
        _send(stream, answer)


if __name__ == "__main__":
    with suppress(*GONE):
        _serve(sys.argv[1], _stream(socket.socket(fileno=int(sys.argv[2]))))
