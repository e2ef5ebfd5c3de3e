"""The files of a recording: Zarr v3 arrays that grow so that a kill never leaves a false frame.

zarr makes the metadata. Chunks are uncompressed, so they are written and read as plain files:
that saves the library's copies, and gives us the order of writes and the syncs to disk.
"""

import ctypes
import json
import os
import shutil
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from threading import Lock
from typing import Any

import google_crc32c
import numpy as np
from numpy.typing import DTypeLike, NDArray

from stokesd.protocol.recording_chunks import ChunkWriter

FORMAT_VERSION = 1
METADATA = "zarr.json"
LOG_CHUNK = 256
"""Entries in a chunk of a log column."""
FRAME_CODECS = ["bytes", "crc32c"]
_MANY_FILES = 256


class CorruptFrame(ValueError):
    """One frame of a file cannot be read. Its other frames may be sound."""


def to_json(value: Any) -> str:
    """JSON of plain values, NumPy values and paths."""

    def plain(other: Any) -> Any:
        if isinstance(other, Mapping):
            return dict(other)
        return os.fspath(other) if isinstance(other, Path) else other.tolist()

    return json.dumps(value, default=plain)


def read_metadata(node: Path) -> dict[str, Any]:
    document: dict[str, Any] = json.loads((node / METADATA).read_bytes())
    return document


def chunk_path(array: Path, index: int, ndim: int = 1) -> Path:
    """The file of chunk `index` along the first axis, the only one that is split."""
    return array / (f"c.{index}" + ".0" * (ndim - 1))


def staging_folder(recording: Path) -> Path:
    """Where a writer prepares files. It lies beside the group, where zarr does not look."""
    return recording.with_name(f".{recording.stem}.writing")


def _checksum(content: NDArray[np.uint8]) -> bytes:
    return int(google_crc32c.value(content)).to_bytes(4, "little")


def read_frame(path: Path, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """A frame's chunk, checked. zarr would read a missing one as zeros."""
    frame = np.empty(shape, dtype)
    content = frame.reshape(-1).view(np.uint8)
    try:
        with path.open("rb") as file:
            size, checksum = file.readinto(content.data), file.read(5)
    except OSError as error:
        raise CorruptFrame(f"{path} cannot be read: {error.strerror}") from error
    if size != frame.nbytes or checksum != _checksum(content):
        raise CorruptFrame(f"{path} is damaged: its length or checksum is wrong")
    return frame


class Files:
    """Changes to one recording's files. Each is whole or absent, and is remembered until synced."""

    def __init__(self, staging: Path) -> None:
        self.staging = staging
        self.last_progress = time.monotonic()
        self._chunks = ChunkWriter()
        self._lock = Lock()
        self._unsynced: dict[Path, None] = {}

    def write_frame(self, path: Path, frame: NDArray[Any]) -> None:
        """A chunk beyond its array's length, which no reader sees yet."""
        content = frame.reshape(-1).view(np.uint8)
        self._chunks.write(path, content, _checksum(content))
        self._changed(path)

    def patch(self, path: Path, offset: int, content: bytes) -> None:
        """Part of a chunk, beyond its array's length."""
        with path.open("r+b", buffering=0) as file:
            file.seek(offset)
            file.write(content)
        self._changed(path)

    def replace(self, path: Path, content: bytes, *, durable: bool = False) -> None:
        draft = self.staging / os.urandom(8).hex()
        draft.write_bytes(content)
        if durable:
            _sync(draft)
        # Windows refuses to replace a file for as long as a reader has it open.
        deadline = time.monotonic() + 2
        while True:
            try:
                draft.replace(path)
                break
            except PermissionError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.002)
        self._changed(path)

    def draft_group(self, attributes: Mapping[str, Any] | None = None) -> Path:
        draft = self.staging / os.urandom(8).hex()
        make_group(draft, attributes)
        return draft

    def publish(self, draft: Path, path: Path) -> None:
        """Move a finished group or array into place."""
        for part in draft.rglob("*"):
            self._changed(path / part.relative_to(draft))
        draft.rename(path)
        self._changed(path)

    def sync(self) -> None:
        """Wait until the disk holds every change so far. Other threads may go on writing."""
        with self._lock:
            paths, self._unsynced = self._unsynced, {}
        if len(paths) >= _MANY_FILES and _sync_file_system(self.staging):
            self.last_progress = time.monotonic()
            return
        for path in sorted(paths, key=lambda path: path.name == METADATA):
            _sync(path)
            self.last_progress = time.monotonic()
        for folder in {path.parent for path in paths}:
            _sync(folder)

    def clear_staging(self, keep: str) -> None:
        for path in self.staging.iterdir():
            if path.is_dir():
                shutil.rmtree(path)
            elif path.name != keep:
                path.unlink()

    def _changed(self, path: Path) -> None:
        with self._lock:
            self._unsynced[path] = None
        self.last_progress = time.monotonic()


def _sync(path: Path) -> None:
    if os.name == "nt" and path.is_dir():
        return
    try:
        descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    except FileNotFoundError:  # Noted just before it was moved into place.
        return
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _sync_file_system(path: Path) -> bool:
    """One wait for the disk in place of one for each file. False where there is no such call."""
    if sys.platform != "linux":
        return False
    descriptor = os.open(path, os.O_RDONLY)
    try:
        if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
            raise OSError(number := ctypes.get_errno(), os.strerror(number))
    finally:
        os.close(descriptor)
    return True


def open_array(path: Path) -> Any:
    import zarr

    return zarr.open_array(path, mode="r")


def make_group(path: Path, attributes: Mapping[str, Any] | None = None) -> None:
    import zarr

    zarr.create_group(path, attributes=json.loads(to_json(attributes or {})))


def make_array(
    path: Path,
    shape: Sequence[int],
    chunks: Sequence[int],
    dtype: DTypeLike,
    dims: Sequence[str],
    *,
    checksum: bool = False,
    attributes: Mapping[str, Any] | None = None,
) -> Any:
    """An array in which whatever is missing reads as NaN, if its type has that."""
    import zarr
    from zarr.codecs import Crc32cCodec

    return zarr.create_array(
        path,
        shape=tuple(shape),
        chunks=tuple(chunks),
        dtype=str if dtype is str else np.dtype(dtype),
        fill_value=np.nan if np.dtype(dtype).kind in "fc" else None,
        compressors=[Crc32cCodec()] if checksum else None,
        chunk_key_encoding={"name": "default", "separator": "."},
        dimension_names=tuple(dims),
        attributes=dict(attributes or {}),
    )
