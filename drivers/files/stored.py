"""Arrays that stay in their files until a part of them is asked for."""

import math
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

MAX_FRAME_BYTES = 2**30
_SLAB_BYTES = 2**22

# What the libraries raise on a damaged file.
_DAMAGE = (
    ArithmeticError,
    AssertionError,
    AttributeError,
    EOFError,
    LookupError,
    MemoryError,  # A damaged length can ask for any amount.
    OSError,
    RuntimeError,
    SyntaxError,
    TokenError,
    TypeError,
    ValueError,
    struct.error,
    zipfile.BadZipFile,
    zlib.error,
)


@contextmanager
def reading(path: Path, error_type: type[ValueError] = ValueError) -> Iterator[None]:
    """Whatever goes wrong inside becomes one error that names the file."""
    try:
        yield
    except _DAMAGE as error:
        problem = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise error_type(problem if str(path) in problem else f"{path}: {problem}") from error


class Bytes(Protocol):
    def seek(self, offset: int, /) -> Any: ...

    def readinto(self, buffer: Any, /) -> int: ...


@dataclass(frozen=True)
class Stored:
    """An array, with its axes in the order of the file: the last one runs fastest."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[int, int, int], NDArray[Any]]
    """`read(axis, start, stop)` is that range of one axis, and all of the others."""
    reversed: bool = False
    """Its users know the axes in the opposite order, as in MATLAB."""
    chunks: tuple[int, ...] | None = None
    """The shape of the blocks that can only be read whole, if they are compressed."""

    @property
    def shown_shape(self) -> tuple[int, ...]:
        return self.shape[::-1] if self.reversed else self.shape

    def whole(self) -> NDArray[Any]:
        """With its axes as its users know them."""
        array = self.read(0, 0, self.shape[0])
        return array.T if self.reversed else array


def read_exactly(file: Bytes, offset: int, into: NDArray[Any]) -> None:
    file.seek(offset)
    content = into.reshape(-1).view(np.uint8)
    if file.readinto(content.data) != content.size:
        raise ValueError("it ends before its data does")


def flat(
    file: Bytes, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any], reversed: bool = False
) -> Stored:
    """An array whose bytes lie in a row. Mapping them would make memory grow with the file."""

    def read(axis: int, start: int, stop: int) -> NDArray[Any]:
        rows, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
        step, row_bytes = inner * dtype.itemsize, shape[axis] * inner * dtype.itemsize
        part = np.empty((rows, stop - start, inner), dtype)
        if rows == 1 or row_bytes > _SLAB_BYTES // 64:
            for row in range(rows):
                read_exactly(file, offset + row * row_bytes + start * step, part[row])
        else:
            for row in range(0, rows, count := _SLAB_BYTES // row_bytes):
                slab = np.empty((min(count, rows - row), shape[axis], inner), dtype)
                read_exactly(file, offset + row * row_bytes, slab)
                part[row : row + count] = slab[:, start:stop]
        return part.reshape(*shape[:axis], stop - start, *shape[axis + 1 :])

    return Stored(shape, dtype, read, reversed)


def choose(arrays: Mapping[str, Stored], variable: str | None, *, frames: bool) -> Stored:
    """The array that the user named, or else the only one that is more than a number.

    For `frames`, curves that were saved beside the one table or stack do not count either.
    """
    candidates = {name: array for name, array in arrays.items() if math.prod(array.shape) > 1}
    wide = [array for array in candidates.values() if math.prod(array.shape) > max(array.shape)]
    likely = wide if frames and wide else list(candidates.values())
    if variable is None and len(likely) == 1:
        return likely[0]
    for name, array in candidates.items():
        if variable and name.replace("/", ".") == variable.strip("/").replace("/", "."):
            return array
    if not candidates:
        raise ValueError("it holds no array of numbers")
    held = [f"{name} {array.shown_shape}" for name, array in candidates.items()]
    problem = "it holds several arrays" if variable is None else f"it has no array {variable!r}"
    raise ValueError(f"{problem}; set variable to one of: {', '.join(held[:30])}")
