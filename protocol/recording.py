"""Reading recordings: `open_recording(path)["entropy"][0]` is a frame."""

import json
import operator
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from stokesd.protocol.calibration import Calibration
from stokesd.protocol.recording_store import (
    FORMAT_VERSION,
    FRAME_CODECS,
    LOG_CHUNK,
    METADATA,
    CorruptFrame,
    chunk_path,
    read_frame,
    read_metadata,
    staging_folder,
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


def _zarr_array(path: Path) -> Any:
    import zarr

    return zarr.open_array(path, mode="r")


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
            if (
                not 0
                < np.prod(self.shape[1:], dtype=float) * self.dtype.itemsize
                < _MAX_FRAME_BYTES
            ):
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
            return np.asarray(_zarr_array(self.path / "data")[index])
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
        wanted = range(len(self))[rows]
        try:
            values = _zarr_array(self.path / "log" / name)[wanted.start : wanted.stop]
        except (KeyError, TypeError, ValueError, OSError) as error:
            raise ValueError(f"{self.path / 'log' / name} cannot be read: {error}") from error
        if len(values) != len(wanted):
            raise ValueError(f"{self.path / 'log' / name} is damaged: it lacks entries")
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


class Recording:
    """A recording as it was when opened. It may still be growing."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.exists():
            raise ValueError(f"{path} does not exist")
        try:
            self.attributes: Mapping[str, Any] = read_metadata(path)["attributes"]
            newer = self.attributes["format_version"] > FORMAT_VERSION
            self.id: str = self.attributes["id"]
            self.rig: str = self.attributes["rig"]
            self.outcome: str = self.attributes["outcome"]
            """`unfinished`, `completed`, `stopped` or `failed`."""
            self.reason: str = self.attributes["reason"]
            self.revisions = sorted(map(int, self.attributes["settings"]))
        except (KeyError, TypeError, ValueError, OSError) as error:
            if inside := list_recordings(path):
                message = f"{path} holds recordings; name one, such as {inside[-1]}"
                raise ValueError(message) from None
            raise ValueError(
                f"{path} is not a stokesd recording, which is a folder named <id>.zarr"
            ) from error
        if newer:
            raise ValueError(f"{path} has a format that needs a newer stokesd")
        self.products = sorted(data.parent.parent.name for data in path.glob(f"*/data/{METADATA}"))

    def __getitem__(self, product: str) -> Track:
        if product not in self.products:
            held = ", ".join(self.products) or "no frames"
            raise ValueError(f"{self.path} has no product {product!r}; it holds {held}")
        return Track(self.path / product)

    def __contains__(self, product: str) -> bool:
        return product in self.products

    def __iter__(self) -> Iterator[str]:
        return iter(self.products)

    def __repr__(self) -> str:
        counts = ", ".join(f"{len(self[product])} {product}" for product in self)
        return f"<Recording {self.id} of {self.rig}, {self.outcome}: {counts or 'no frames'}>"

    @property
    def being_written(self) -> bool:
        """Tells a recording in progress from one that a crash left unfinished."""
        lock = staging_folder(self.path) / "lock"
        try:
            if lock.exists():
                with FileLock(lock, timeout=0):
                    pass
        except Timeout:
            return True
        except OSError:  # A folder that we may only read.
            pass
        return False

    def settings(self, revision: int | None = None) -> Mapping[str, Any]:
        """The settings that frames name by `revision`; by default the first."""
        settings: Mapping[str, Any] = self._by_revision("settings", revision) or {}
        return settings

    def calibration(self, revision: int | None = None) -> Calibration | None:
        """The calibration in force at `revision`, by default the first, if there was one."""
        where = self._by_revision("calibration", revision)
        if where is None:
            return None
        group = self.path / "calibration" / Path(where).name
        arrays = {
            path.name: np.asarray(_zarr_array(path)[...])
            for path in sorted(group.iterdir())
            if path.is_dir()
        }
        return Calibration.described(read_metadata(group)["attributes"], arrays)

    def _by_revision(self, attribute: str, revision: int | None) -> Any:
        if revision is None:
            return self.attributes[attribute].get(str(min(self.revisions, default=0)))
        if revision not in self.revisions:  # It may have been added since.
            self.attributes = read_metadata(self.path)["attributes"]
            self.revisions = sorted(map(int, self.attributes["settings"]))
        if self.revisions and revision not in self.revisions:
            raise ValueError(f"{self.path} has no revision {revision} of its settings")
        return self.attributes[attribute].get(str(revision))


def open_recording(path: str | Path) -> Recording:
    """Open `DIR/<id>.zarr`, finished or not."""
    return Recording(Path(path))


def is_recording(path: Path) -> bool:
    return (path / METADATA).is_file()


def list_recordings(folder: Path) -> list[Path]:
    """The recordings in a folder, by name, which puts the oldest first."""
    return sorted(path for path in folder.glob("*.zarr") if is_recording(path))


__all__ = [
    "CorruptFrame",
    "Entry",
    "Recording",
    "Track",
    "is_recording",
    "list_recordings",
    "open_recording",
]
