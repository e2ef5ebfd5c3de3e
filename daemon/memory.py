"""Giving back the memory that bursts leave behind."""

import ctypes
import gc
import platform

_LIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def release_spare_memory() -> None:
    """glibc keeps each thread's peak for good: that of a stalled subscriber, or a disk's queue."""
    gc.collect()
    if _LIBC:
        _LIBC.malloc_trim(0)
