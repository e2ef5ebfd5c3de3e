"""The frames of a product that an export takes, and how they become pictures."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import product as combinations
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stokesd.protocol.recording import CorruptFrame, Recording, Track

log = logging.getLogger(__name__)

_PLANES = (("z", "x"), ("y", "x"), ("x", "k"))


@dataclass
class Selection:
    recording: Recording
    track: Track
    indices: range
    advance: Callable[[], None] = lambda: None
    damaged: set[int] = field(default_factory=set)

    def frame(self, index: int) -> NDArray[Any]:
        """A damaged frame is reported, and comes out blank."""
        try:
            return self.track[index]
        except CorruptFrame as error:
            if index not in self.damaged:
                log.warning("frame %d is exported blank, and marked: %s", index, error)
            self.damaged.add(index)
            dtype = self.track.dtype
            return np.full(self.track.shape[1:], np.nan if dtype.kind in "fc" else 0, dtype)

    def frames(self) -> Iterator[NDArray[Any]]:
        for index in self.indices:
            yield self.frame(index)
            self.advance()

    def columns(self) -> dict[str, NDArray[Any]]:
        """The log of these frames; complete once they have been read."""
        rows = np.array(self.indices)
        columns = {"frame": rows, **{name: c[rows] for name, c in self.track.log.items()}}
        return {**columns, "valid": columns["valid"] & ~np.isin(rows, list(self.damaged))}

    @property
    def plane(self) -> tuple[str, ...]:
        """The dimensions of a picture's rows and columns. Depth runs downwards."""
        dims = self.track.dims
        if len(dims) < 2:
            raise ValueError(f"{self.track.name} is not an image; export it as hdf5")
        return next((plane for plane in _PLANES if set(plane) <= set(dims)), dims[-2:])

    def pictures(self, frame: NDArray[Any]) -> NDArray[Any]:
        """`(channel, row, column)`, with the channels that `channel_names` lists."""
        moved = np.moveaxis(frame, [self.track.dims.index(dim) for dim in self.plane], [-2, -1])
        return moved.reshape(-1, *moved.shape[-2:])

    def channel_names(self) -> list[str]:
        track = self.track

        def label(dim: str, at: int) -> str:
            if dim == "component" and track.name.endswith("stokes"):
                return f"S{at}"
            return ("red", "green", "blue")[at] if dim == "rgb" else f"{dim} {at}"

        axes = [
            [label(dim, at) for at in range(length)]
            for dim, length in zip(track.dims, track.shape[1:], strict=True)
            if dim not in self.plane
        ]
        return [", ".join(parts) or track.name for parts in combinations(*axes)]

    @property
    def caveat(self) -> str:
        return "simulated" if self.recording.attributes.get("simulated") else ""


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """A draft to write, which becomes `path` only once it is whole. Nothing is overwritten."""
    if os.path.lexists(path):
        raise FileExistsError(f"{path} exists, and is never overwritten; choose another --output")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.partial")
    try:
        yield draft
        draft.rename(path)
    finally:
        draft.unlink(missing_ok=True)
