"""What this process may use: cores, memory, and perhaps a GPU."""

import os
import sys
from contextlib import suppress
from pathlib import Path

CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
GPU_DEVICES = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")
"""NVIDIA's, AMD's, and any under WSL."""
PRECISION_VARIABLE = "SCREENING_PRECISION"
"""Set to `float32`, it keeps every device from narrower numbers."""


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def usable_memory() -> int:
    """In bytes."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def may_have_gpu() -> bool:
    """To know for sure takes PyTorch's import."""
    return sys.platform != "linux" or any(map(os.path.exists, GPU_DEVICES))
