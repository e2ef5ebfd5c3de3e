"""A lab's own images as the steps of a sweep, which is what the `lctf` rig reduces."""

from collections import Counter
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray
from pydantic import BaseModel

from stokesd.drivers.files import Frames
from stokesd.protocol.recording import Entry

_NEEDED = ("wavelength_nm", "waveplate_deg", "exposure_s")


def ensure_geometry_is_stated(processing: BaseModel) -> None:
    """The default is one instrument's. On another's images it gives plausible, wrong values."""
    if "polarizer_deg" not in processing.model_fields_set:
        raise ValueError(
            "at which angle was the polarizer, on the scale of waveplate_deg? "
            "Give it, as in --set polarizer_deg=0"
        )


class SweepFiles:
    """The frames of one wavelength are a band. A step that comes again begins the next repeat."""

    recording = None

    def __init__(self, frames: Frames) -> None:
        self._frames = frames
        self.format, self.files = frames.format, frames.files
        if missing := [name for name in _NEEDED if name not in frames.entry(0).meta]:
            raise ValueError(
                f"the lctf rig must know each frame's {' and '.join(missing)}: set meta to give "
                "them, or a pattern such as '{wavelength_nm}nm_{waveplate_deg}.tif'"
            )
        self._steps: list[tuple[int, float, int]] = []
        """Each frame's repeat and wavelength, and its place in that band."""
        self._parts: Counter[tuple[int, float]] = Counter()
        repeat, taken = 0, set[tuple[float, float]]()
        for index in range(len(frames)):
            meta = frames.entry(index).meta
            if not meta["exposure_s"] > 0:
                raise ValueError(f"exposure_s must be above 0, not {meta['exposure_s']:g}")
            band, angle = meta["wavelength_nm"], meta["waveplate_deg"]
            if (band, angle) in taken:
                repeat, taken = repeat + 1, set()
            taken.add((band, angle))
            self._steps.append((repeat, band, self._parts[repeat, band]))
            self._parts[repeat, band] += 1
        self._bands = {band: at for at, band in enumerate(sorted({b for _, b in self._parts}))}

    def __len__(self) -> int:
        return len(self._steps)

    def entry(self, index: int) -> Entry:
        entry, (repeat, band, part) = self._frames.entry(index), self._steps[index]
        step = {
            "role": "light",
            "repeat": repeat,
            "band": self._bands[band],
            "visit": part,
            "part": part,
            "parts": self._parts[repeat, band],
            "exposed_at_s": 0.0,
        }
        return replace(entry, meta={**entry.meta, **step})

    def read(self, index: int) -> NDArray[Any]:
        return self._frames.read(index)

    def close(self) -> None:
        self._frames.close()
