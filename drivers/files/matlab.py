"""MAT-files of level 5, which MATLAB saves with -v6 and -v7, read a part at a time.

SciPy can only load a variable whole. This finds where each numeric array lies, at the top or
in a struct, and leaves it there.
"""

import math
import os
import struct
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from stokesd.drivers.files.stored import Bytes, Stored, flat, read_exactly

_MATRIX, _COMPRESSED = 14, 15
_STRUCT_CLASS = 2
_COMPLEX_FLAG, _LOGICAL_FLAG = 0x800, 0x200
_ELEMENT_TYPES = {
    1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8",
}  # fmt: skip
_CLASS_TYPES = {
    6: "f8", 7: "f4", 8: "i1", 9: "u1", 10: "i2", 11: "u2", 12: "i4", 13: "u4", 14: "i8", 15: "u8",
}  # fmt: skip
_MAX_DEPTH = 16
_MAX_FIELD_BYTES = 2**20
_BLOCK_BYTES = 2**16


class _Inflated:
    """The bytes of a compressed element. Going back means starting again."""

    def __init__(self, file: BinaryIO, start: int, size: int) -> None:
        self._file, self._start, self._end = file, start, start + size
        self._rewind()

    def _rewind(self) -> None:
        self._inflater = zlib.decompressobj()
        self._source, self._position = self._start, 0

    def _next(self, limit: int) -> bytes:
        while not self._inflater.eof:
            block = self._inflater.unconsumed_tail
            if not block:
                self._file.seek(self._source)
                block = self._file.read(min(_BLOCK_BYTES, self._end - self._source))
                self._source += len(block)
            if content := self._inflater.decompress(block, min(limit, 16 * _BLOCK_BYTES)):
                self._position += len(content)
                return content
            if not block:
                break
        raise ValueError("a compressed variable ends before its data does")

    def seek(self, offset: int, /) -> None:
        if offset < self._position:
            self._rewind()
        while self._position < offset:
            self._next(offset - self._position)

    def readinto(self, buffer: Any, /) -> int:
        filled = 0
        while filled < len(buffer):
            content = self._next(len(buffer) - filled)
            buffer[filled : filled + len(content)] = content
            filled += len(content)
        return filled


class _Elements:
    """Steps through tagged elements."""

    def __init__(self, file: Bytes, order: str, offset: int) -> None:
        self.file, self.order, self.offset = file, order, offset

    def _bytes(self, offset: int, size: int) -> bytes:
        if size > _MAX_FIELD_BYTES:
            raise ValueError(f"it is damaged: a name or a shape takes {size} bytes")
        content = np.empty(size, np.uint8)
        read_exactly(self.file, offset, content)
        return content.tobytes()

    def skip(self) -> tuple[int, int, int]:
        """The next element's type, and the offset and size of its content."""
        (kind,) = struct.unpack(self.order + "I", self._bytes(self.offset, 4))
        if kind >> 16:  # A small element: its size and content are in the tag.
            self.offset += 8
            return kind & 0xFFFF, self.offset - 4, kind >> 16
        (size,) = struct.unpack(self.order + "I", self._bytes(self.offset + 4, 4))
        start = self.offset + 8
        self.offset = start + size + (0 if kind == _COMPRESSED else -size % 8)
        return kind, start, size

    def content(self) -> bytes:
        return self._bytes(*self.skip()[1:])

    def integers(self) -> list[int]:
        return [int(number) for number in np.frombuffer(self.content(), self.order + "u4")]

    def numbers(self, shape: tuple[int, ...]) -> Stored:
        kind, start, size = self.skip()
        if kind not in _ELEMENT_TYPES:
            raise ValueError(f"it is damaged: {kind} is not a type of number")
        dtype = np.dtype(self.order + _ELEMENT_TYPES[kind])
        if size != (needed := math.prod(shape) * dtype.itemsize):
            raise ValueError(f"an array has {size} bytes, but its shape {shape} takes {needed}")
        return flat(self.file, start, shape[::-1], dtype, reversed=True)


def _arrays(parts: _Elements, path: tuple[str, ...]) -> Iterator[tuple[str, Stored]]:
    flags = parts.integers()[0]
    kind = flags & 0xFF
    if kind != _STRUCT_CLASS and (kind not in _CLASS_TYPES or flags & _LOGICAL_FLAG):
        return
    shape, name = tuple(parts.integers()), parts.content().decode("latin-1")
    path = path or (name,)
    if kind in _CLASS_TYPES:
        # MATLAB stores whole numbers in the smallest type that holds them, whatever their class.
        real = parts.numbers(shape)
        imaginary = parts.numbers(shape) if flags & _COMPLEX_FLAG else None
        dtype = np.dtype(complex if imaginary else _CLASS_TYPES[kind])

        def read(axis: int, start: int, stop: int) -> NDArray[Any]:
            values = real.read(axis, start, stop).astype(dtype, copy=False)
            return values + 1j * imaginary.read(axis, start, stop) if imaginary else values

        if path[0]:  # The one without a name is MATLAB's own store of objects.
            yield ".".join(path), replace(real, dtype=dtype, read=read)
    elif math.prod(shape) == 1 and len(path) < _MAX_DEPTH:
        width, names = parts.integers()[0], parts.content()
        for at in range(0, len(names), width):
            field = names[at : at + width].split(b"\0")[0].decode("latin-1")
            _, start, size = parts.skip()
            if size:
                yield from _arrays(_Elements(parts.file, parts.order, start), (*path, field))


def matlab_arrays(file: BinaryIO) -> dict[str, Stored]:
    """Every numeric array, by its name in MATLAB."""
    order = {b"IM": "<", b"MI": ">"}.get(file.read(128)[126:])
    if order is None:
        raise ValueError("it is not a MAT-file that MATLAB saved with -v6, -v7 or -v7.3")
    source: Any = file
    end, variables = file.seek(0, os.SEEK_END), _Elements(source, order, 128)
    arrays: dict[str, Stored] = {}
    while variables.offset < end:
        kind, start, size = variables.skip()
        if start + size > end:
            raise ValueError(f"it has {end} bytes, but its variables take {start + size}")
        if kind == _COMPRESSED:
            arrays.update(_arrays(_Elements(_Inflated(file, start, size), order, 8), ()))
        elif kind == _MATRIX and size:
            arrays.update(_arrays(_Elements(source, order, start), ()))
    return arrays
