"""OME-TIFF, for Fiji: frames are time points, and components are channels."""

import csv
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from stokesd.daemon.offline.selection import Selection, new_file

_CLASSIC_BYTES = 2**32 - 2**28


def export_ome_tiff(selection: Selection, folder: Path) -> list[Path]:
    """The stack, and its log as CSV."""
    track, recording = selection.track, selection.recording
    names, in_parts = selection.channel_names(), track.dtype.kind == "c"
    if in_parts:
        names = [f"{name}, {part}" for name in names for part in ("real", "imaginary")]
    dtype = np.dtype(np.uint8) if track.dtype.kind == "b" else np.empty(0, track.dtype).real.dtype
    sizes = dict(zip(track.dims, track.shape[1:], strict=True))
    shape = (len(selection.indices), len(names), *(sizes[dim] for dim in selection.plane))

    def planes() -> Iterator[NDArray[Any]]:
        for frame in selection.frames():
            for picture in selection.pictures(frame):
                for part in (picture.real, picture.imag) if in_parts else (picture,):
                    yield np.ascontiguousarray(part, dtype)

    times_ns = selection.columns()["time_ns"]
    facts = [f"{track.name} in {track.unit or 'no unit'}", selection.caveat, recording.id]
    metadata: dict[str, Any] = {
        "axes": "TCYX",
        "Name": track.name,
        "Description": "; ".join(filter(None, facts)),
        "Channel": {"Name": [f"{n} ({track.unit})" if track.unit else n for n in names]},
    }
    if times_ns.all():
        elapsed_s = np.repeat((times_ns - times_ns[0]) / 1e9, len(names)).tolist()
        metadata["Plane"] = {"DeltaT": elapsed_s, "DeltaTUnit": ["s"] * len(elapsed_s)}
    spacing = [track.spacing_um.get(dim) for dim in selection.plane]
    for axis, size in zip("YX", spacing, strict=True):
        if size:
            metadata |= {f"PhysicalSize{axis}": size, f"PhysicalSize{axis}Unit": "\N{MICRO SIGN}m"}
    per_cm = tuple(1e4 / size for size in reversed(spacing) if size)
    scale: dict[str, Any] = {"resolution": per_cm, "resolutionunit": "CENTIMETER"}
    stack, table = folder / f"{track.name}.ome.tif", folder / f"{track.name}.csv"
    with new_file(stack) as stack_draft, new_file(table) as table_draft:
        big = math.prod(shape) * dtype.itemsize > _CLASSIC_BYTES
        with tifffile.TiffWriter(stack_draft, bigtiff=big, ome=True) as tiff:
            tiff.write(
                planes(),
                shape=shape,
                dtype=dtype,
                photometric="minisblack",
                metadata=metadata,
                **(scale if len(per_cm) == 2 else {}),
            )
        columns = selection.columns()
        with table_draft.open("w", newline="", encoding="utf-8") as file:
            rows = zip(*(column.tolist() for column in columns.values()), strict=True)
            csv.writer(file).writerows([list(columns), *rows])
    return [stack, table]
