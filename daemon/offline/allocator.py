"""Keeping the memory of one frame for the next."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3


def reuse_freed_memory() -> None:
    """glibc gives freed arrays back to the system, which then clears each page for the next frame.

    That can take as long as a kernel. This holds for the whole process, and leaves its peak as is.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 2**25)
        mallopt(_M_TRIM_THRESHOLD, 2**28)
        mallopt(_M_TOP_PAD, 2**26)
