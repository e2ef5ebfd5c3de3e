"""Appending to one product of a recording: its frames, and the log that describes them."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from stokesd.protocol.recording_store import (
    LOG_CHUNK,
    METADATA,
    Files,
    chunk_path,
    make_array,
    make_group,
    read_metadata,
    to_json,
)

_COLUMNS: dict[str, DTypeLike] = {
    "seq": "<i8",
    "time_ns": "<i8",
    "revision": "<i8",
    "valid": "?",
    "meta": str,
}
_COLUMN_NAME = re.compile(r"[a-z][a-z0-9_]{0,63}")
_MAX_COLUMNS = 32


class _Growing:
    """An array whose length is changed by replacing its metadata."""

    def __init__(self, files: Files, path: Path) -> None:
        self.files = files
        self.path = path
        self.metadata = read_metadata(path)

    @property
    def length(self) -> int:
        return int(self.metadata["shape"][0])

    def resize(self, length: int) -> None:
        resized = {**self.metadata, "shape": [length, *self.metadata["shape"][1:]]}
        self.files.replace(self.path / METADATA, to_json(resized).encode())
        self.metadata = resized


class _Numbers(_Growing):
    def write(self, start: int, values: Sequence[Any]) -> None:
        """`values` lie within one chunk."""
        dtype = np.dtype(self.metadata["data_type"]).newbyteorder("<")
        chunk, offset = chunk_path(self.path, start // LOG_CHUNK), start % LOG_CHUNK
        if not chunk.exists():
            blank = np.full(LOG_CHUNK, np.nan if dtype.kind == "f" else 0, dtype)
            self.files.replace(chunk, blank.tobytes())
        self.files.patch(chunk, offset * dtype.itemsize, np.array(values, dtype).tobytes())


class _Texts(_Growing):
    def write(self, start: int, values: Sequence[Any]) -> None:
        """`values` lie within one chunk."""
        from numcodecs import VLenUTF8

        chunk, offset = chunk_path(self.path, start // LOG_CHUNK), start % LOG_CHUNK
        texts = VLenUTF8().decode(chunk.read_bytes()) if offset else np.full(LOG_CHUNK, "", object)
        texts[offset : offset + len(values)] = values
        self.files.replace(chunk, bytes(VLenUTF8().encode(texts)))


def _make_column(path: Path, name: str, dtype: DTypeLike, length: int) -> None:
    # A dimension for each column: a kill between two of them must not give xarray a conflict.
    make_array(path, [length], [LOG_CHUNK], dtype, [f"{name}_entry"])


class TrackWriter:
    """Frame first, log second, length last."""

    def __init__(self, files: Files, path: Path) -> None:
        self._files = files
        self._path = path
        self._data = _Growing(files, path / "data")
        self._shape = tuple(self._data.metadata["shape"][1:])
        self._dtype = np.dtype(self._data.metadata["data_type"]).newbyteorder("<")
        self._columns: dict[str, _Numbers | _Texts] = {
            column.name: (_Texts if column.name == "meta" else _Numbers)(files, column)
            for column in (path / "log").iterdir()
            if column.is_dir()
        }
        self._pending: list[dict[str, Any]] = []

    @classmethod
    def create(
        cls,
        files: Files,
        path: Path,
        shape: Sequence[int],
        dtype: DTypeLike,
        dims: Sequence[str],
        unit: str,
    ) -> "TrackWriter":
        if len({"frame", *dims}) != len(shape) + 1:
            raise ValueError(f"{path.name} of shape {tuple(shape)} cannot have dimensions {dims}")
        draft = files.draft_group()
        make_array(
            draft / "data",
            [0, *shape],
            [1, *shape],
            np.dtype(dtype).newbyteorder("<"),
            ["frame", *dims],
            checksum=True,
            attributes={"units": unit},
        )
        make_group(draft / "log")
        for name, column_type in _COLUMNS.items():
            _make_column(draft / "log" / name, name, column_type, 0)
        files.publish(draft, path)
        return cls(files, path)

    @property
    def committed(self) -> int:
        return self._data.length

    def __len__(self) -> int:
        return self.committed + len(self._pending)

    def append(
        self, frame: NDArray[Any], entry: Mapping[str, Any], meta: Mapping[str, Any]
    ) -> None:
        if frame.shape != self._shape or frame.dtype.name != self._dtype.name:
            raise ValueError(
                f"{self._path.name} changed from {self._dtype.name} {self._shape} to "
                f"{frame.dtype.name} {frame.shape}; one recording holds one shape of each product"
            )
        numbers = {
            name: value
            for name, value in meta.items()
            if isinstance(value, int | float | np.integer | np.floating)
            and not isinstance(value, bool)
            and _COLUMN_NAME.fullmatch(name)
        }
        line = {**numbers, **entry, "meta": to_json(meta)}
        chunk = chunk_path(self._data.path, len(self), frame.ndim + 1)
        self._files.write_frame(chunk, np.ascontiguousarray(frame, self._dtype))
        self._pending.append(line)

    def commit(self) -> None:
        """Make the appended frames part of the recording."""
        if not self._pending:
            return
        start, stop = self.committed, len(self)
        for name in dict.fromkeys(name for entry in self._pending for name in entry):
            if name not in self._columns and len(self._columns) < _MAX_COLUMNS:
                self._add_column(name)
        for name, column in self._columns.items():
            values = [entry.get(name, np.nan) for entry in self._pending]
            at = start
            while at < stop:
                end = min(stop, (at // LOG_CHUNK + 1) * LOG_CHUNK)
                column.write(at, values[at - start : end - start])
                at = end
            column.resize(stop)
        self._data.resize(stop)
        self._pending.clear()

    def truncate(self, length: int) -> None:
        """Forget the frames from `length` on, and whatever a crash left beyond them."""
        self._pending.clear()
        for array in (self._data, *self._columns.values()):
            if array.length > length:
                array.resize(length)
        ndim = len(self._shape) + 1
        while (chunk := chunk_path(self._data.path, length, ndim)).exists():
            chunk.unlink()
            length += 1

    def _add_column(self, name: str) -> None:
        draft, path = self._files.staging / f"column-{name}", self._path / "log" / name
        _make_column(draft, name, "<f8", self.committed)
        self._files.publish(draft, path)
        self._columns[name] = _Numbers(self._files, path)
