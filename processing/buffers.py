"""Memory for kernels, beginning on a cache line so that no vector straddles two."""

import math
import threading
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_MOST_KEPT = 2**21
"""Floats. Work that needs more takes so long that allocating them does not count."""
_kept = threading.local()


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """An empty array."""
    memory = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % 64)


def scratch(floats: int) -> NDArray[np.float32]:
    """At least so many, for one call. A thread's kernels share them, which spares its cache."""
    kept: NDArray[np.float32] | None = getattr(_kept, "floats", None)
    if kept is None or len(kept) < floats:
        kept = aligned((floats,), np.float32)
        if floats <= _MOST_KEPT:
            _kept.floats = kept
    return kept
