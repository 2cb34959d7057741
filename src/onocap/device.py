"""Device selection, numerical precision and the CPU allocator."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch


def get_default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def supports_bfloat16(device_type: str) -> bool:
    """Return whether bfloat16 is native. Emulated bfloat16 is slower than float32."""
    if device_type == "cpu":
        return bool(torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())
    return torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False)


@contextmanager
def use_float32(device: torch.device) -> Iterator[None]:
    """Disable autocast and cuDNN's TF32, so that outputs do not depend on the hardware."""
    previous, torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.allow_tf32, False
    try:
        with torch.autocast(device.type, enabled=False):
            yield
    finally:
        torch.backends.cudnn.allow_tf32 = previous


def configure_allocator() -> None:
    """Make glibc retain freed pages. Otherwise page faults dominate a training step on a CPU."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # from malloc.h
        ctypes.CDLL(None).mallopt(trim_threshold, 1 << 30)
        ctypes.CDLL(None).mallopt(mmap_threshold, 1 << 28)
