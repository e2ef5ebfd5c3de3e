"""HDF5 of plain types only, which MATLAB's `h5read` and `h5readatt` take."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from stokesd.daemon.offline.selection import Selection, new_file
from stokesd.protocol.recording_store import to_json


def _plain(values: NDArray[Any]) -> NDArray[Any]:
    """Truth values as bytes, and complex numbers as MATLAB itself stores them."""
    if values.dtype.kind == "c":
        part = values.real.dtype
        return np.ascontiguousarray(values).view([("real", part), ("imag", part)])
    return values.astype(np.uint8) if values.dtype.kind == "b" else values


def export_hdf5(selections: Sequence[Selection], folder: Path) -> list[Path]:
    recording = selections[0].recording
    path = folder / f"{recording.id}.h5"
    with new_file(path) as draft, h5py.File(draft, "w") as file:
        for key, value in recording.attributes.items():
            file.attrs[key] = value.replace("\0", "") if isinstance(value, str) else to_json(value)
        stored = {where: int(at) for at, where in recording.attributes["calibration"].items()}
        for where, revision in stored.items():
            calibration = recording.calibration(revision)
            for name, values in calibration.arrays.items() if calibration else ():
                file[f"{where}/{name}"] = _plain(values)
        for selection in selections:
            _write_product(file.create_group(selection.track.name), selection)
    return [path]


def _write_product(group: Any, selection: Selection) -> None:
    track, dims = selection.track, ["frame", *selection.track.dims]
    shape = (len(selection.indices), *track.shape[1:])
    data = group.create_dataset("data", shape, _plain(np.empty(0, track.dtype)).dtype)
    data.attrs["units"] = track.unit
    data.attrs["dims"] = ",".join(dims)
    data.attrs["matlab_dims"] = ",".join(reversed(dims))
    for dim, size in track.spacing_um.items():
        data.attrs[f"spacing_{dim}_um"] = size
    for at, frame in enumerate(selection.frames()):
        data[at] = _plain(frame)
    for name, column in selection.columns().items():
        group[f"log/{name}"] = _plain(column)
