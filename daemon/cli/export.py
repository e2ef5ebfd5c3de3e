"""`export`."""

import re
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from stokesd.daemon.cli.offline_options import ProductsOption, names, progress_bar, sole_recording
from stokesd.daemon.offline.selection import Selection
from stokesd.protocol.recording import open_recording


class Format(StrEnum):
    OME_TIFF = "ome-tiff"
    TIFF = "tiff"
    HDF5 = "hdf5"
    PNG = "png"
    ENVI = "envi"


def export(
    path: Annotated[Path, typer.Argument(metavar="RECORDING")],
    format: Annotated[
        Format, typer.Option("--format", "-f", case_sensitive=False)
    ] = Format.OME_TIFF,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A folder; by default the recording's id.")
    ] = None,
    products: ProductsOption = None,
    frames: Annotated[
        str, typer.Option(metavar="START:STOP:STEP", help="From 0, without STOP; or one frame.")
    ] = ":",
    limits: Annotated[
        tuple[float, float] | None, typer.Option(metavar="LOW HIGH", help="Of PNG's colour bar.")
    ] = None,
) -> None:
    """Write a recording as OME-TIFF for Fiji, HDF5 for MATLAB, PNG pictures or ENVI cubes."""
    recording = open_recording(path := sole_recording(path))
    folder = output or Path(path.resolve().stem)
    if limits is not None and (format != Format.PNG or limits[0] >= limits[1]):
        raise ValueError("--limits takes a low and a higher value, and is for --format png")
    if format == Format.ENVI:
        from stokesd.daemon.rigs.lctf.envi import export_envi

        if frames != ":":
            raise ValueError("an ENVI cube holds every band, so --frames does not apply")
        cubes = [
            f for name in names(products) or ["stokes"] for f in export_envi(path, folder, name)
        ]
        print(*cubes, sep="\n")
        return
    held = [name for name in recording if len(recording[name])]
    if not held:
        raise ValueError(f"{path} holds no frames")
    fitting = [name for name in held if format == Format.HDF5 or len(recording[name].dims) > 1]
    usual = [name for name in fitting if name != "raw"] or fitting or held
    with progress_bar() as bar:
        selections = []
        for name in names(products) or usual:
            track = recording[name]
            if not (indices := range(len(track))[_slice(frames)]):
                raise ValueError(f"--frames {frames} takes none of the {len(track)} of {name}")
            advance = partial(bar.advance, bar.add_task(name, total=len(indices)))
            selections.append(Selection(recording, track, indices, advance))
        if format == Format.HDF5:
            from stokesd.daemon.offline.hdf5 import export_hdf5

            files = export_hdf5(selections, folder)
        elif format == Format.PNG:
            from stokesd.daemon.offline.png import export_png

            files = [file for each in selections for file in export_png(each, folder, limits)]
        else:
            from stokesd.daemon.offline.ome_tiff import export_ome_tiff

            files = [file for each in selections for file in export_ome_tiff(each, folder)]
    print(*files, sep="\n")


def _slice(text: str) -> slice:
    if not re.fullmatch(r"(-?\d+)?(:(-?\d+)?(:([1-9]\d*)?)?)?", text) or not text:
        raise ValueError(
            f"--frames takes a frame such as 5, or a range such as 0:100:10, not {text!r}"
        )
    parts = [int(part) if part else None for part in text.split(":")]
    return slice(*parts) if len(parts) > 1 else slice(parts[0], int(text) + 1 or None)
