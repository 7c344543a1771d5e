"""Keeps freed memory in the process, where the next image can use it."""

import ctypes
import platform

M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3
KEPT_BYTES = 2**30


def reuse_freed_memory() -> None:
    """Stop glibc from returning each large array to the kernel.

    Faulting those pages back in can take longer than the convolution that fills them.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, KEPT_BYTES)
        libc.mallopt(M_TRIM_THRESHOLD, KEPT_BYTES)
