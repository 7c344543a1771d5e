"""Picks the narrowest float that a device computes quickly."""

import os
from functools import cache
from pathlib import Path

import torch

from screening.cores import PRECISION_VARIABLE


def fast_dtype(device: torch.device) -> torch.dtype:
    """On a CPU, bfloat16 if it has instructions for that; emulated, it is slower than float32."""
    if os.environ.get(PRECISION_VARIABLE) == "float32":
        return torch.float32
    if device.type == "cuda":
        return torch.float16  # As quick there, and eight times as exact.
    native = torch.backends.cpu.get_cpu_capability() == "AVX512" and "avx512_bf16" in _cpu_flags()
    return torch.bfloat16 if native else torch.float32


def training_dtype(device: torch.device) -> torch.dtype:
    """Never float16, which would need the loss to be scaled."""
    if (fast := fast_dtype(device)) != torch.float16:
        return fast
    native = torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if native else torch.float32


def low_precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, training_dtype(device) == torch.bfloat16)


@cache
def _cpu_flags() -> set[str]:
    info = Path("/proc/cpuinfo")
    return set(info.read_text().split()) if info.exists() else set()
