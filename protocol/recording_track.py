"""Reading one product of a recording: its frames, and the log that describes them."""

import json
import math
import operator
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from stokesd.protocol.recording_store import (
    FRAME_CODECS,
    LOG_CHUNK,
    METADATA,
    chunk_path,
    open_array,
    read_frame,
    read_metadata,
)

if TYPE_CHECKING:
    import xarray

_MAX_FRAME_BYTES = 1 << 32


@dataclass(frozen=True)
class Entry:
    """What the log says of one frame."""

    seq: int
    time_ns: int
    revision: int
    valid: bool
    """False for a frame that only holds the place of one that could not be made."""
    meta: Mapping[str, Any]


class Track:
    """The frames of one product, as many as were committed when it was opened."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = path.name
        try:
            metadata = read_metadata(path / "data")
            self.shape: tuple[int, ...] = tuple(map(operator.index, metadata["shape"]))
            self.dtype: np.dtype[Any] = np.dtype(metadata["data_type"]).newbyteorder("<")
            self.dims: tuple[str, ...] = tuple(metadata["dimension_names"][1:])
            """Of one frame, whereas `shape` begins with the number of frames."""
            self.unit: str = metadata["attributes"].get("units", "")
            self._as_written = (
                [codec["name"] for codec in metadata["codecs"]] == FRAME_CODECS
                and metadata["chunk_grid"]["configuration"]["chunk_shape"] == [1, *self.shape[1:]]
                and metadata["chunk_key_encoding"]["configuration"]["separator"] == "."
            )
            if not 0 < math.prod(self.shape[1:]) * self.dtype.itemsize < _MAX_FRAME_BYTES:
                raise ValueError(f"no frame has the shape {self.shape[1:]}")
        except (KeyError, TypeError, ValueError, AttributeError, OSError) as error:
            raise ValueError(f"{path / 'data' / METADATA} is damaged: {error}") from error
        self._entries: tuple[int, list[Entry]] = (-1, [])

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: int | slice) -> NDArray[Any]:
        """A frame, or a stack of them. Raises `CorruptFrame` for one that is missing or damaged."""
        if isinstance(index, slice):
            frames = [self[at] for at in range(len(self))[index]]
            return np.array(frames, self.dtype).reshape(len(frames), *self.shape[1:])
        index = self._checked(index)
        if not self._as_written:  # Rechunked or compressed since, for an archive.
            return np.asarray(open_array(self.path / "data")[index])
        chunk = chunk_path(self.path / "data", index, len(self.shape))
        return read_frame(chunk, self.shape[1:], self.dtype)

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return (self[index] for index in range(len(self)))

    def entry(self, index: int) -> Entry:
        block, offset = divmod(self._checked(index), LOG_CHUNK)
        held, entries = self._entries
        if held != block:
            rows = slice(block * LOG_CHUNK, min((block + 1) * LOG_CHUNK, len(self)))
            names = ("seq", "time_ns", "revision", "valid", "meta")
            columns = [self.column(name, rows).tolist() for name in names]
            try:
                entries = [
                    Entry(seq, time_ns, revision, valid, json.loads(meta))
                    for seq, time_ns, revision, valid, meta in zip(*columns, strict=True)
                ]
            except ValueError as error:
                raise ValueError(f"{self.path / 'log'} is damaged: {error}") from error
            self._entries = block, entries
        return entries[offset]

    def column(self, name: str, rows: slice = slice(None)) -> NDArray[Any]:
        """One column of the log, with one value for each frame."""
        wanted, path = range(len(self))[rows], self.path / "log" / name
        try:
            values = open_array(path)[wanted.start : wanted.stop]
        except (KeyError, TypeError, ValueError, OSError) as error:
            raise ValueError(f"{path} cannot be read: {error}") from error
        # zarr reads a missing chunk as zeros. In a column of floats it is NaN, and no fault.
        chunks = range(wanted.start // LOG_CHUNK, math.ceil(wanted.stop / LOG_CHUNK))
        needed = chunks if self._as_written and values.dtype.kind != "f" else ()
        if len(values) != len(wanted) or not all(chunk_path(path, n).exists() for n in needed):
            raise ValueError(f"{path} is damaged: it lacks entries")
        return np.asarray(values)

    @cached_property
    def log(self) -> dict[str, NDArray[Any]]:
        """`seq`, `time_ns`, `revision`, `valid` and each number of the frames' `meta`."""
        columns = sorted(path.name for path in (self.path / "log").iterdir() if path.is_dir())
        return {name: self.column(name) for name in columns if name != "meta"}

    @property
    def spacing_um(self) -> dict[str, float]:
        """The size of a pixel along each dimension where it is known, and the same throughout."""
        _, firsts = np.unique(self.log["revision"][self.log["valid"]], return_index=True)
        valid = np.flatnonzero(self.log["valid"])
        sizes = [self.entry(int(valid[at])).meta.get("spacing_um") or {} for at in firsts]
        return {
            dim: size
            for dim in self.dims
            if sizes and (size := sizes[0].get(dim)) and all(s.get(dim) == size for s in sizes)
        }

    def to_xarray(self) -> "xarray.DataArray":
        """The frames, read when used, with the log and pixel positions as coordinates."""
        import xarray

        group = xarray.open_dataset(self.path, engine="zarr", consolidated=False, cache=False)
        array = group["data"].isel(frame=slice(len(self))).rename(self.name)
        array = array.assign_coords(
            {name: ("frame", values) for name, values in self.log.items() if name not in self.dims}
        )
        for dim, size in self.spacing_um.items():
            positions = size * np.arange(array.sizes[dim])
            array = array.assign_coords({dim: (dim, positions, {"units": "um"})})
        return array.set_xindex("wavelength_nm") if "wavelength_nm" in self.log else array

    def _checked(self, index: int) -> int:
        if not -len(self) <= index < len(self):
            raise IndexError(f"{self.name} has {len(self)} frames, so no frame {index}")
        return operator.index(index) % len(self)
