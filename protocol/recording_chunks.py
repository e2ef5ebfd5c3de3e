"""Getting a frame's bytes onto the disk with little work for the processor."""

import errno
import mmap
import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

_DIRECT = getattr(os, "O_DIRECT", 0)
_DIRECT_FROM_BYTES = 2**19
_BLOCK_BYTES = 2**23


class ChunkWriter:
    """Large chunks bypass the system's cache where they can.

    Filling the cache takes several times the processor time of the write itself, which the
    kernels need, and a recording is seldom read again at once.
    """

    def __init__(self) -> None:
        self._direct = bool(_DIRECT)
        self._aligned: NDArray[np.uint8] | None = None

    def write(self, path: Path, content: NDArray[np.uint8], trailer: bytes) -> None:
        done = 0
        if self._direct and content.size >= _DIRECT_FROM_BYTES:
            try:
                done = self._write_direct(path, content)
            except OSError as error:
                if error.errno != errno.EINVAL:
                    raise
                self._direct = False  # Not on this file system, or with a disk nearly full.
        with path.open("ab" if done else "wb") as file:
            file.write(content[done:].data)
            file.write(trailer)

    def _write_direct(self, path: Path, content: NDArray[np.uint8]) -> int:
        """Such writes take only whole pages, from aligned memory. Returns the bytes written."""
        if self._aligned is None:
            self._aligned = np.frombuffer(mmap.mmap(-1, _BLOCK_BYTES), np.uint8)
        pages = content[: content.size - content.size % mmap.PAGESIZE]
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | _DIRECT, 0o666)
        try:
            for start in range(0, pages.size, _BLOCK_BYTES):
                left = self._aligned[: pages.size - start]
                left[:] = pages[start : start + _BLOCK_BYTES]
                while left.size:
                    left = left[os.write(descriptor, left.data) :]
        finally:
            os.close(descriptor)
        return pages.size
