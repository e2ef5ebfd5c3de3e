"""Files that hold named arrays: NumPy, MATLAB and HDF5."""

import math
import zipfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stokesd.drivers.files.matlab import matlab_arrays
from stokesd.drivers.files.stored import Stored, choose, flat

SUFFIXES = (".npy", ".npz", ".mat", ".h5", ".hdf5", ".hdf", ".nxs")


def open_array(path: Path, variable: str | None, files: ExitStack, *, frames: bool) -> Stored:
    """An array of a file with one of `SUFFIXES`, readable until `files` is closed."""
    pick = partial(choose, variable=variable, frames=frames)
    suffix = path.suffix.lower()
    if suffix == ".npy":
        array = _npy(files.enter_context(path.open("rb")), path.stat().st_size)
        if array is None:
            raise ValueError("it holds Python objects, text or records, not an array of numbers")
        return array
    if suffix == ".npz":
        return _npz(files.enter_context(zipfile.ZipFile(path)), pick, files)

    import h5py

    if suffix == ".mat" and not h5py.is_hdf5(path):
        return pick(matlab_arrays(files.enter_context(path.open("rb"))))
    return pick(_hdf5(files.enter_context(h5py.File(path, "r")), suffix == ".mat"))


def _npz(
    archive: zipfile.ZipFile, pick: Callable[[dict[str, Stored]], Stored], files: ExitStack
) -> Stored:
    def opened(name: str) -> Stored | None:
        member = archive.getinfo(f"{name}.npy")
        return _npy(files.enter_context(archive.open(member)), member.file_size)

    names = [name[:-4] for name in archive.namelist() if name.endswith(".npy")]
    arrays = {name: array for name in names if (array := opened(name))}
    chosen = pick(arrays)
    # Opened again, last: some releases of Python 3.12 and 3.13 seek in a member from wherever
    # another member was last read, and would give the wrong bytes.
    array = opened(next(name for name in arrays if arrays[name] is chosen))
    assert array
    return array


def _npy(file: Any, size: int) -> Stored | None:
    old = np.lib.format.read_magic(file) == (1, 0)
    header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
    shape, fortran, dtype = header(file)
    if dtype.kind not in "uifc":
        return None
    needed = file.tell() + math.prod(shape) * dtype.itemsize
    if size != needed or min(shape, default=0) < 0:
        raise ValueError(f"it has {size} bytes, but its shape {shape} of {dtype} takes {needed}")
    return flat(file, file.tell(), shape[::-1] if fortran else shape, dtype, fortran)


def _hdf5(file: Any, matlab: bool) -> dict[str, Stored]:
    import h5py

    arrays = {}

    def visit(name: str, node: Any) -> None:
        if not isinstance(node, h5py.Dataset) or not node.shape or name.startswith("#"):
            return
        if node.attrs.get("MATLAB_class") in (b"char", b"logical") or "MATLAB_empty" in node.attrs:
            return
        in_parts = node.dtype.names == ("real", "imag")

        def read(axis: int, start: int, stop: int) -> NDArray[Any]:
            part = node[(slice(None),) * axis + (slice(start, stop),)]
            return np.asarray(part["real"] + 1j * part["imag"] if in_parts else part)

        if in_parts or node.dtype.kind in "uifc":
            dtype = np.dtype(complex) if in_parts else node.dtype
            chunks = node.chunks if node.compression else None
            arrays[name] = Stored(node.shape, dtype, read, matlab, chunks)

    file.visititems(visit)
    return arrays
