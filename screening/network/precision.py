"""Picks the narrowest float that a device computes quickly."""

import os

import torch


def fast_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has instructions for it; emulated, it is slower than float32."""
    if os.environ.get("SCREENING_PRECISION") == "float32":
        return torch.float32
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    native = torch.backends.cpu.get_cpu_capability() == "AVX512" and bool(
        torch.cpu._is_avx512_bf16_supported()
    )
    return torch.bfloat16 if native else torch.float32


def low_precision(device: torch.device) -> torch.autocast:
    """Mixed precision for training, where it is faster and needs no scaling of the loss."""
    return torch.autocast(device.type, torch.bfloat16, fast_dtype(device) == torch.bfloat16)
