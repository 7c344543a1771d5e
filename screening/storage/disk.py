"""A local disk or a mounted share."""

import errno
import os
import secrets
import stat
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from screening.reasons import Reason
from screening.storage.locations import escape, unescape
from screening.storage.store import StorageError, StoredFile

TEMPORARY_SUFFIX = ".tmp"
_NO_SUCH_NAME = (errno.ELOOP, errno.ENAMETOOLONG)


class Disk:
    def walk(self, folder: str, enter: Callable[[str], bool]) -> Iterator[StoredFile]:
        # Each real folder is listed once, which ends loops. Links wait at the back of the queue,
        # so that a folder with two names goes by its own.
        root = unescape(folder)
        seen = {os.fspath(above) for above in Path(root).parents}
        waiting = deque([root])
        while waiting:
            current = waiting.popleft()
            if (real := os.path.realpath(current)) in seen:
                continue
            seen.add(real)
            try:
                entries = sorted(os.scandir(current), key=lambda entry: entry.name)
            except OSError as error:
                if current != root and isinstance(error, FileNotFoundError):
                    continue
                yield StoredFile(escape(current) + "/", fault=_reason(error))
                continue
            for entry in entries:
                if found := _file_at(entry.path):
                    yield found
                elif entry.is_dir() and enter(escape(entry.path)):
                    (waiting.append if entry.is_symlink() else waiting.appendleft)(entry.path)

    def find(self, paths: Iterable[str]) -> Iterator[StoredFile]:
        for path in paths:
            yield _file_at(unescape(path)) or StoredFile(path, fault=Reason.MISSING)

    def names(self, folder: str) -> list[str]:
        with _reporting("list", folder), suppress(FileNotFoundError):
            return sorted(escape(e.name) for e in os.scandir(unescape(folder)) if e.is_file())
        return []

    def read(self, path: str, most: int | None = None) -> bytes:
        with _reporting("read", path), open(unescape(path), "rb", opener=_open_at_once) as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                raise OSError("it is a pipe or a device")
            return file.read(most)

    def write(self, path: str, data: bytes, scratch: str) -> None:
        _place(path, data, scratch, os.replace)

    def create(self, path: str, data: bytes, scratch: str) -> None:
        _place(path, data, scratch, _link_if_absent)

    def move_once(self, source: str, target: str) -> None:
        with _reporting("write", target):
            destination = Path(unescape(target))
            destination.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):
                os.replace(unescape(source), destination)
                _sync(destination.parent)

    def delete(self, path: str) -> None:
        with _reporting("delete", path):
            Path(unescape(path)).unlink(missing_ok=True)

    def seems_unmounted(self, folder: str) -> bool:
        """A share that has gone leaves no folder, or an empty mount point."""
        with suppress(OSError), os.scandir(unescape(folder)) as entries:
            return next(entries, None) is None
        return True


def _file_at(native: str) -> StoredFile | None:
    """None for a folder, a pipe or a device."""
    try:
        status = os.stat(native)
    except OSError as error:
        return StoredFile(escape(native), fault=_reason(error))
    if not stat.S_ISREG(status.st_mode):
        return None
    version, stamp = str(status.st_mtime_ns), f"{status.st_ctime_ns}:{status.st_ino}"
    return StoredFile(escape(native), status.st_size, version, status.st_mtime, None, stamp)


def _open_at_once(native: str, flags: int) -> int:
    """Opening a pipe would wait for its writer."""
    return os.open(native, flags | os.O_NONBLOCK)


def _place(path: str, data: bytes, scratch: str, put: Callable[[Path, Path], None]) -> None:
    target = Path(unescape(path))
    with _reporting("write", path):
        while True:
            temporary = Path(unescape(scratch), secrets.token_hex(8) + TEMPORARY_SUFFIX)
            temporary.parent.mkdir(parents=True, exist_ok=True)
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                with temporary.open("wb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                # Another run may take the temporary file for a dead run's, and sweep it away.
                with suppress(FileNotFoundError):
                    put(temporary, target)
                    _sync(target.parent)
                    return
            finally:
                with suppress(OSError):
                    temporary.unlink()


def _link_if_absent(source: Path, target: Path) -> None:
    with suppress(FileExistsError):
        os.link(source, target)


def _sync(folder: Path) -> None:
    """Make a rename outlast a power cut, on the file systems that offer it."""
    descriptor = os.open(folder, os.O_RDONLY)
    with suppress(OSError):
        os.fsync(descriptor)
    os.close(descriptor)


def _reason(error: OSError) -> Reason:
    if isinstance(error, FileNotFoundError | NotADirectoryError) or error.errno in _NO_SUCH_NAME:
        return Reason.MISSING
    return Reason.NO_PERMISSION if isinstance(error, PermissionError) else Reason.UNREACHABLE


@contextmanager
def _reporting(verb: str, location: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"Cannot {verb} {location}: {error.strerror or error}."
        raise StorageError(message, _reason(error)) from error
