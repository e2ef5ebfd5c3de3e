"""The frames that one picture is made from."""

import io
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from stokesd.daemon.viewer.messages import as_json
from stokesd.protocol import Frame, Header


@dataclass(frozen=True)
class Band:
    wavelength_nm: float
    frames: Mapping[str, Frame]
    current: bool
    """False for a band of the previous sweep that this one has yet to replace."""


@dataclass(frozen=True)
class Scene:
    rig: str = ""
    frames: Mapping[str, Frame] = field(default_factory=dict)
    bands: tuple[Band, ...] = ()
    """Of a cube. The last is the latest, or the one that a recording is open at."""
    missing: Mapping[str, str] = field(default_factory=dict)
    """Why a product cannot be had."""
    clip: tuple[float, float] | None = None
    """The converter's range."""
    newest: Header | None = None
    """Of the stream's last frame; None until one has come since the tab last listened to none."""

    def band(self, wavelength_nm: float | None) -> Band | None:
        """The nearest one, or by default the last."""
        if not self.bands or wavelength_nm is None:
            return self.bands[-1] if self.bands else None
        return min(self.bands, key=lambda band: abs(band.wavelength_nm - wavelength_nm))

    def at(self, wavelength_nm: float | None) -> dict[str, Frame]:
        band = self.band(wavelength_nm)
        frames = {**self.frames, **(band.frames if band else {})}
        return {name: frame for name, frame in frames.items() if name not in self.missing}


def as_npz(frames: Mapping[str, Frame]) -> bytes:
    """Each product under its own name, and `headers`: JSON with their units, axes and `meta`."""
    by_name = {frame.name: frame for frame in frames.values()}
    headers = as_json({name: frame.header for name, frame in by_name.items()}).decode()
    file = io.BytesIO()
    arrays = {name: frame.data for name, frame in by_name.items()}
    np.savez(file, allow_pickle=False, headers=headers, **arrays)
    return file.getvalue()
