"""Cubes as ENVI files: a text header beside band-sequential float32."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

import numpy as np

from stokesd.protocol.recording import Track, open_recording


def export_envi(recording_path: Path, out_dir: Path, product: str = "stokes") -> list[Path]:
    """One cube for each repeat and Stokes component, in order of wavelength. Returns the headers.

    Masked pixels stay NaN. No existing file is replaced.
    """
    recording = open_recording(recording_path)
    track = recording[product]
    if product == "raw" or not len(track) or not {"wavelength_nm", "repeat"} <= track.log.keys():
        raise ValueError(f"{product} of {recording.id} is not a spectral cube, which ENVI needs")
    repeats = defaultdict(list)
    for index in np.argsort(track.log["wavelength_nm"], kind="stable").tolist():
        if track.log["valid"][index]:
            repeats[int(track.log["repeat"][index])].append(index)
    components = [f"_S{i}" for i in range(track.shape[1])] if len(track.dims) == 3 else [""]
    cubes = {
        repeat: [
            out_dir / f"{recording.id}_{product}{name}{f'_{repeat:04d}' * (len(repeats) > 1)}.hdr"
            for name in components
        ]
        for repeat in sorted(repeats)
    }
    for header in chain(*cubes.values()):
        for path in filter(Path.exists, (header, header.with_suffix(".img"))):
            raise FileExistsError(f"{path} exists already, and is never replaced")
    out_dir.mkdir(parents=True, exist_ok=True)
    simulated = ", simulated" * bool(recording.attributes.get("simulated"))
    for repeat, headers in cubes.items():
        _write_bands(track, repeats[repeat], [header.with_suffix(".img") for header in headers])
        # The header comes last, so that a cube that has one is whole.
        for header, name in zip(headers, components, strict=True):
            about = f"{product}{name}, {track.unit or 'dimensionless'}{simulated}"
            header.write_text(_header(track, repeats[repeat], about), "ascii", "replace")
    return list(chain(*cubes.values()))


def _write_bands(track: Track, frames: Sequence[int], paths: Sequence[Path]) -> None:
    """Each component of the frames goes to its own file."""
    with ExitStack() as opened:
        files = [opened.enter_context(path.open("xb")) for path in paths]
        for index in frames:
            planes = np.ascontiguousarray(track[index], "<f4").reshape(len(files), -1)
            for file, plane in zip(files, planes, strict=True):
                file.write(plane.data)


def _header(track: Track, frames: Sequence[int], description: str) -> str:
    wavelengths = ", ".join(f"{nm:g}" for nm in track.log["wavelength_nm"][frames])
    fields = {
        "description": f"{{{description}}}",
        "samples": track.shape[-1],
        "lines": track.shape[-2],
        "bands": len(frames),
        "header offset": 0,
        "file type": "ENVI Standard",
        "data type": 4,
        "interleave": "bsq",
        "byte order": 0,
        "wavelength units": "Nanometers",
        "wavelength": f"{{{wavelengths}}}",
    }
    return "ENVI\n" + "".join(f"{key} = {value}\n" for key, value in fields.items())
