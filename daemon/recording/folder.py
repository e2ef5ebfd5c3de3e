"""The data folder, as far as remote commands may see it."""

import re
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from stokesd.daemon.acquisition import Product
from stokesd.daemon.offline.preview import Preview
from stokesd.protocol import CommandError
from stokesd.protocol.recording import is_recording, list_recordings, open_recording
from stokesd.protocol.recording_commands import Fetch

_PLAIN_NAME = re.compile(r"\w([\w .+-]*[\w+-])?")
_MAX_LISTED = 200


def inside(folder: Path, name: str) -> Path:
    """`folder / name`, if that stays inside it, links included."""
    parts = PurePosixPath(name).parts
    path = folder.joinpath(*parts)
    plain = all(_PLAIN_NAME.fullmatch(part) and not part.endswith(".zarr") for part in parts)
    if not plain or not path.resolve().is_relative_to(folder.resolve()):
        raise CommandError(
            "forbidden",
            f"{name!r} is not a plain name inside the data folder {folder}: "
            "use letters, digits, spaces and _ . + -, with / between folders",
        )
    return path


def find(folder: Path, recording: str) -> Path:
    """The recording with an id that `listing` gave."""
    named = inside(folder, recording.removesuffix(".zarr"))
    path = named.with_name(f"{named.name}.zarr")
    if not path.resolve().is_relative_to(folder.resolve()) or not is_recording(path):
        raise ValueError(f"{folder} has no recording {recording!r}")
    return path


def listing(folder: Path) -> list[dict[str, Any]]:
    """The newest recordings first, of the folder and of its sub-folders."""
    paths, folders = [], [folder] if folder.is_dir() else []
    while folders:
        paths += list_recordings(parent := folders.pop())
        folders += [
            path
            for path in parent.iterdir()
            if path.is_dir() and not path.is_symlink() and path.suffix not in (".zarr", ".writing")
        ]
    found = []
    for path in sorted(paths, key=lambda path: path.name, reverse=True)[:_MAX_LISTED]:
        try:
            recording = open_recording(path)
            frames = {name: len(recording[name]) for name in recording}
        except ValueError:  # Some other Zarr group.
            continue
        facts = {k: recording.attributes.get(k) for k in ("rig", "created", "sample", "outcome")}
        name = path.relative_to(folder).with_suffix("").as_posix()
        found.append({"id": name, "path": str(path), **facts, "frames": frames})
    return found


def fetch(path: Path, args: Fetch, preview: Preview) -> dict[str, Any]:
    """A frame's `header`, as on the stream but for `index`, and its `payload`."""
    if args.seq is not None and args.index is not None:
        raise ValueError("give seq or index, not both")
    recording = open_recording(path)
    computed = args.process and args.product not in recording
    track = recording["raw" if computed else args.product]
    index = -1 if args.index is None else args.index
    if args.seq is not None:
        found = np.flatnonzero(track.column("seq") == args.seq)
        if not found.size:
            raise ValueError(f"{recording.id} has no {track.name} with seq {args.seq}")
        index = int(found[-1])
    if not -len(track) <= index < len(track):
        raise ValueError(f"{recording.id} has {len(track)} frames of {track.name}")
    index %= len(track)
    if computed:
        product, entry = preview.make(path, args.product, index)
    else:
        entry = track.entry(index)
        meta = dict(entry.meta)
        sources = meta.pop("sources", ())
        product = Product(track.name, track[index], track.dims, track.unit, meta, sources)
    header, data = product.on_wire(
        run=recording.attributes.get("run", recording.id),
        seq=entry.seq,
        index=index,
        time_ns=entry.time_ns,
    )
    return {
        "header": header.model_dump(),
        "payload": data.tobytes(),
        "frames": len(track),
        "clip": recording.settings(entry.revision).get("frame", {}).get("clip"),
    }
