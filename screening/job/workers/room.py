"""Lets a machine's workers take turns at the files that need far more memory than usual."""

import fcntl
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from itertools import cycle
from pathlib import Path

from screening.cores import usable_memory
from screening.reading.formats import format_of
from screening.reading.photograph import Photograph

LARGE_PIXELS = 20_000_000
"""Of a picture that has to be decoded whole. A worker's usual memory holds any smaller one."""
LARGE_BYTES = 2 * 2**30
"""What a PNG of 90 megapixels takes."""
MEMORY_SHARE = 0.25
"""Of the machine's. Ray's count of memory, by which the workers are planned, leaves out more."""
LARGE_JPEG_BYTES = 2**24
PAUSE_SECONDS = 0.02


def room_for(data: bytes, photograph: Photograph) -> AbstractContextManager[None]:
    reduced = format_of(data) == "JPEG" and len(data) < LARGE_JPEG_BYTES  # While it is decoded.
    usual = reduced or photograph.width * photograph.height <= LARGE_PIXELS
    return nullcontext() if usual else _turn()


@contextmanager
def _turn() -> Iterator[None]:
    """The system lets go of a lock when its process dies."""
    for slot in cycle(range(_slots())):
        with Path(tempfile.gettempdir(), f"screening-{os.getuid()}-room-{slot}").open("a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(PAUSE_SECONDS)
                continue
            yield
            return


@cache
def _slots() -> int:
    return max(int(MEMORY_SHARE * usable_memory() / LARGE_BYTES), 1)
