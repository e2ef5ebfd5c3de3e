"""`info`."""

import json
import math
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from stokesd.daemon.cli.offline_options import LayoutOption, layout_hints, parse_layout
from stokesd.drivers.files import Frames, open_frames
from stokesd.protocol.recording import (
    CorruptFrame,
    Recording,
    Track,
    is_recording,
    list_recordings,
    open_recording,
)
from stokesd.protocol.recording_store import to_json

_MAX_SHOWN = 10


@layout_hints()
def info(
    path: Annotated[Path, typer.Argument(help="A recording, a folder of them, or other input.")],
    verify: Annotated[bool, typer.Option("--verify", help="Read and check every frame.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print all of it, as JSON.")] = False,
    layout: LayoutOption = None,
) -> None:
    """Describe a recording, or show how a file would be read."""
    if recordings := [path] if is_recording(path) else [] if layout else list_recordings(path):
        found = [_of_recording(open_recording(each), verify) for each in recordings]
    else:
        with closing(open_frames(path, parse_layout(layout))) as frames:
            found = [_of_files(path, frames, verify)]
    if as_json:
        print(json.dumps(json.loads(to_json(found[0] if len(found) == 1 else found)), indent=2))
    else:
        print("\n\n".join(map(_text, found)))
    if count := sum(len(p["damaged"]) for facts in found for p in facts["products"].values()):
        raise ValueError(f"{count} frames are damaged")


def _damaged(read: Any, count: int) -> dict[int, str]:
    damaged = {}
    for index in range(count):
        try:
            read(index)
        except CorruptFrame as error:
            damaged[index] = str(error)
    return damaged


def _of_files(path: Path, frames: Frames, verify: bool) -> dict[str, Any]:
    files, format = frames.files, frames.format
    raw = {
        "shape": [len(frames), *format.shape],
        "dtype": format.dtype,
        "damaged": _damaged(frames.read, len(frames) if verify else 0),
    }
    span = f"{len(files)}, from {files[0].name} to {files[-1].name}" if len(files) > 1 else ""
    return {"path": path, "files": span, "products": {"raw": raw}}


def _of_track(track: Track, verify: bool) -> dict[str, Any]:
    log = track.log
    return {
        "shape": track.shape,
        "dtype": track.dtype.name,
        "dims": ["frame", *track.dims],
        "unit": track.unit,
        "spacing_um": track.spacing_um,
        "duration_s": np.ptp(log["time_ns"]) / 1e9 if len(track) else 0,
        "wavelength_nm": sorted({w for w in log.get("wavelength_nm", ()) if math.isfinite(w)}),
        "invalid": np.flatnonzero(~log["valid"]),
        "damaged": _damaged(track.__getitem__, len(track) if verify else 0),
    }


def _of_recording(recording: Recording, verify: bool) -> dict[str, Any]:
    calibration = recording.calibration()
    return {
        **recording.attributes,
        "path": recording.path,
        "being_written": recording.being_written,
        "calibration": calibration
        and {**calibration.description(), "arrays": [*calibration.arrays]},
        "products": {name: _of_track(recording[name], verify) for name in recording},
    }


def _text(facts: dict[str, Any]) -> str:
    lines = [("path", str(facts["path"])), ("files", facts.get("files", ""))]
    if "outcome" in facts:
        unfinished = "being written" if facts["being_written"] else "its writer is gone"
        reason = unfinished if facts["outcome"] == "unfinished" else facts["reason"]
        calibration = facts["calibration"]
        lines += [
            ("rig", facts["rig"] + (", SIMULATED" if facts.get("simulated") else "")),
            ("outcome", facts["outcome"] + (f": {reason}" if reason else "")),
            *((key, facts.get(key, "")) for key in ("created", "sample", "notes")),
            ("source", facts.get("source", {}).get("path", "")),
            ("revisions", ", ".join(facts["settings"])),
            ("calibration", ", ".join(calibration["arrays"]) if calibration else "none"),
        ]
        for name, device in facts.get("devices", {}).items():
            lines.append((name, " ".join(device.get(k, "") for k in ("vendor", "model", "serial"))))
    for name, product in facts["products"].items():
        lines += [(name, _product_text(product))]
        lines += [
            ("", f"frame {at}: {why}") for at, why in [*product["damaged"].items()][:_MAX_SHOWN]
        ]
    corrupt = facts.get("progress", {}).get("corrupt", {})
    lines += [("left out", f"frame {at}: {why}") for at, why in [*corrupt.items()][:_MAX_SHOWN]]
    width = max(len(label) for label, _ in lines)
    # Notes are anybody's text, and must not steer the terminal.
    printable = (
        (label, "".join(c if c.isprintable() else " " for c in text)) for label, text in lines
    )
    return "\n".join(f"{label:{width}}  {text}".rstrip() for label, text in printable if text)


def _product_text(product: dict[str, Any]) -> str:
    count, *shape = product["shape"]
    dims = f" ({', '.join(product['dims'][1:])})" if "dims" in product else ""
    size = math.prod(product["shape"]) * np.dtype(product["dtype"]).itemsize
    parts = [f"{count} frames of {' x '.join(map(str, shape))}{dims} {product['dtype']}"]
    parts += [f"in {product['unit']}"] if product.get("unit") else []
    parts += [f"{size / 1e6:,.1f} MB"]
    parts += [f"{product['duration_s']:.3g} s"] if product.get("duration_s") else []
    parts += [f"{dim} {um:.4g} um/px" for dim, um in product.get("spacing_um", {}).items()]
    if bands := product.get("wavelength_nm"):
        parts.append(" to ".join(f"{band:g}" for band in sorted({bands[0], bands[-1]})) + " nm")
    if len(invalid := product.get("invalid", ())):
        parts.append(f"{len(invalid)} marked as invalid")
    return ", ".join(parts)
