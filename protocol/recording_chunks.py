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
        if self._direct and content.size >= _DIRECT_FROM_BYTES:
            try:
                self._write_direct(path, content, trailer)
                return
            except OSError as error:
                if error.errno != errno.EINVAL:
                    raise
                self._direct = False  # Not on this file system, or with a disk nearly full.
        with path.open("wb") as file:
            file.write(content.data)
            file.write(trailer)

    def _write_direct(self, path: Path, content: NDArray[np.uint8], trailer: bytes) -> None:
        """Such writes take whole pages from aligned memory; the excess is cut off afterwards."""
        if self._aligned is None:
            self._aligned = np.frombuffer(mmap.mmap(-1, _BLOCK_BYTES + mmap.PAGESIZE), np.uint8)
        aligned = self._aligned
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | _DIRECT, 0o666)
        try:
            for start in range(0, content.size, _BLOCK_BYTES):
                size = min(_BLOCK_BYTES, content.size - start)
                aligned[:size] = content[start : start + size]
                if start + size == content.size:
                    aligned[size : size + len(trailer)] = np.frombuffer(trailer, np.uint8)
                    size += len(trailer)
                left = aligned[: size + -size % mmap.PAGESIZE]
                while left.size:
                    left = left[os.write(descriptor, left.data) :]
            os.ftruncate(descriptor, content.size + len(trailer))
        finally:
            os.close(descriptor)
