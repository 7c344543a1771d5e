"""Tunes a process that does nothing but screen or train. Not for a caller's own process."""

import ctypes
import platform

import cv2

M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3
KEPT_BYTES = 2**30


def dedicate_process(threads: int, networks: bool = True) -> None:
    """One that runs no `networks` is spared PyTorch's import."""
    if networks:
        import torch

        torch.set_num_threads(threads)
    cv2.setNumThreads(threads)
    _reuse_freed_memory()


def _reuse_freed_memory() -> None:
    """Stop glibc from returning each large array to the kernel.

    Faulting those pages back in can take longer than the convolution that fills them.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, KEPT_BYTES)
        libc.mallopt(M_TRIM_THRESHOLD, KEPT_BYTES)
