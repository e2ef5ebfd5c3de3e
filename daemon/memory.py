"""Keeping the memory of one frame for the next, and giving back what bursts leave behind."""

import ctypes
import gc
import platform

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -2, -3, -8


def reuse_freed_memory() -> None:
    """glibc gives freed arrays back to the system, which then clears each page for the next frame.

    That can take as long as a kernel. This holds for the whole process, and leaves its peak as is.
    """
    if _GLIBC:
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, 2**25)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 2**28)
        _GLIBC.mallopt(_M_TOP_PAD, 2**26)


def share_one_heap() -> None:
    """For threads started from now on. glibc would give each its own, whose end is never released.

    Every run and recording has new threads, so that memory would creep up heap by heap.
    """
    if _GLIBC:
        _GLIBC.mallopt(_M_ARENA_MAX, 1)


def release_spare_memory() -> None:
    """glibc keeps a peak for good: that of a stalled subscriber, or a disk's queue."""
    gc.collect()
    if _GLIBC:
        _GLIBC.malloc_trim(0)
