"""The `.npz` file of a calibration or a model: plain arrays, and a versioned description."""

import json
import math
import zipfile
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import Any, TypeVar

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

T = TypeVar("T")
Arrays = Mapping[str, NDArray[Any]]

_MAX_INFLATED_BYTES = 2**30
"""Ours are not compressed. One that has been since may unpack to this, or to its own size."""
_MAX_ARRAYS = 1024
# zipfile raises RuntimeError for encryption and unknown compression, and NumPy lets the errors of
# Python's parser through for a damaged header.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, SyntaxError, TokenError)


@dataclass(frozen=True)
class Archive:
    """One kind of file. Its description is JSON, in the entry `stokesd_<kind>`."""

    kind: str
    made_by: str
    max_bytes: int

    def save(self, path: Path, description: Mapping[str, Any], arrays: Arrays) -> None:
        """An existing file is never replaced, and a failure leaves none."""
        entries: dict[str, Any] = {**arrays, f"stokesd_{self.kind}": json.dumps(description)}
        file = path.open("xb")
        try:
            with file:
                np.savez(file, allow_pickle=False, **entries)
        except BaseException:
            path.unlink()
            raise

    def load(self, path: Path, build: Callable[[dict[str, Any], Arrays], T]) -> T:
        """`build` gets the description and the arrays. Bad content is a `ValueError`."""
        file = path.open("rb")
        try:
            with file, zipfile.ZipFile(file) as archive:
                members = {m.filename.removesuffix(".npy"): m for m in archive.infolist()}
                described = members.pop(f"stokesd_{self.kind}")
                self._ensure_within_limits(archive, path.stat().st_size)
                description = dict(json.loads(str(_read(archive, described))))
                arrays = {name: _read(archive, member) for name, member in members.items()}
            return build(description, arrays)
        except (KeyError, TypeError, *_DAMAGE) as error:
            raise ValueError(
                f"{path} is not a stokesd {self.kind}, or is damaged; `{self.made_by}` makes one"
            ) from error
        except (ValueError, OSError) as error:
            raise ValueError(f"the {self.kind} {path} cannot be read: {error}") from error

    def _ensure_within_limits(self, archive: zipfile.ZipFile, file_bytes: int) -> None:
        limit = min(self.max_bytes, max(file_bytes, _MAX_INFLATED_BYTES))
        if sum(member.file_size for member in archive.infolist()) > limit:
            raise ValueError(f"it holds more than {limit >> 20} MiB")
        if len(archive.infolist()) > _MAX_ARRAYS:
            raise ValueError(f"it holds more than {_MAX_ARRAYS} arrays")


def ensure_readable(version: int, newest: int) -> None:
    if version > newest:
        raise ValueError(f"its format, version {version}, needs a newer stokesd")


def _read(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> NDArray[Any]:
    """NumPy allocates whatever the header claims, so that is checked first."""
    with archive.open(member) as file:
        old = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
        if file.tell() + math.prod(shape) * dtype.itemsize != member.file_size:
            raise ValueError(f"{member.filename:.60} is not a plain array of the size it claims")
    with archive.open(member) as file:
        array: NDArray[Any] = npy.read_array(file, allow_pickle=False)
    return array
