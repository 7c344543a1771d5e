"""Put on the PYTHONPATH, this makes marked photographs misbehave in whatever process hashes them.

POISON kills the process. BUG raises. SLOW takes five seconds. HOLD writes its process id into the
folder TEST_GATE, and waits for a file `open` there. WHERE leaves a file there named for
TEST_NODE. With TEST_PAUSE set, a process stops itself
just before that move into `images/`, counted from 1.
"""

import hashlib
import os
import signal
import time
from pathlib import Path

_sha256, _replace = hashlib.sha256, os.replace
_moves = 0


def sha256(data=b"", **options):
    mark = data[-16:] if isinstance(data, bytes) and data.startswith(b"\xff\xd8") else b""
    if b"POISON" in mark:
        os.kill(os.getpid(), signal.SIGKILL)
    if b"BUG" in mark:
        raise ZeroDivisionError("a bug")
    if b"SLOW" in mark:
        time.sleep(5)
    if b"WHERE" in mark:
        Path(os.environ["TEST_GATE"], f"{os.environ.get('TEST_NODE')}.node").touch()
    if b"HOLD" in mark:
        gate = Path(os.environ["TEST_GATE"])
        (gate / f"{os.getpid()}.pid").touch()
        while gate.exists() and not (gate / "open").exists():
            time.sleep(0.05)
    return _sha256(data, **options)


def replace(source, target, **options):
    global _moves
    if Path(target).parent.name == "images":
        _moves += 1
        if _moves == int(os.environ.get("TEST_PAUSE", 0)):
            os.kill(os.getpid(), signal.SIGSTOP)
    _replace(source, target, **options)


hashlib.sha256, os.replace = sha256, replace
