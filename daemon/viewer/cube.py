"""The bands of a spectral sweep, as they arrive or from its recording."""

import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from stokesd.daemon.viewer.layers import STOKES_PRODUCTS
from stokesd.daemon.viewer.scene import Band
from stokesd.protocol import Frame

MAX_CUBE_BYTES = 2**31
"""Past this, the earliest bands are let go."""


def pass_of(frame: Frame) -> tuple[str, int]:
    """Names one pass over the wavelengths."""
    return frame.header.run, frame.meta.get("repeat", 0)


class Cube:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pass = ("", -1)
        self._bands: dict[float, Band] = {}
        self.received = 0
        """Bands of the latest run, over all its repeats."""

    def add(self, frames: Mapping[str, Frame]) -> None:
        """The products of one band. Whichever Stokes image it has goes by the name `stokes`."""
        stokes = next((frames[name] for name in STOKES_PRODUCTS if name in frames), None)
        if stokes is None:
            return
        wavelength_nm, (run, repeat) = stokes.meta["wavelength_nm"], pass_of(stokes)
        with self._lock:
            if run == self._pass[0] and repeat < self._pass[1]:
                return
            if (run, repeat) != self._pass:
                self.received *= run == self._pass[0]
                self._pass = run, repeat
                kept = (band for band in self._bands.values() if band.current)
                self._bands = {band.wavelength_nm: replace(band, current=False) for band in kept}
            if (known := self._bands.get(wavelength_nm)) and known.current:
                frames = {**known.frames, **frames}
            else:
                self.received += 1
            self._bands[wavelength_nm] = Band(wavelength_nm, {**frames, "stokes": stokes}, True)
            size = sum({f.name: f.data.nbytes for f in frames.values()}.values())
            for band in self._ordered()[: -max(1, MAX_CUBE_BYTES // size)]:
                del self._bands[band.wavelength_nm]

    def fill(self, fetch: Callable[[int], Frame], indices: Iterable[int]) -> None:
        """Add recorded Stokes images for as long as they belong to the same pass as the first."""
        first = None
        for index in indices:
            frame = fetch(index)
            first = first or pass_of(frame)
            if pass_of(frame) != first:
                return
            self.add({frame.name: frame})

    def forget_previous(self) -> bool:
        """Drop what is left of the sweep before. Returns whether there was any."""
        with self._lock:
            count = len(self._bands)
            self._bands = {nm: band for nm, band in self._bands.items() if band.current}
            return len(self._bands) < count

    def bands(self) -> tuple[Band, ...]:
        with self._lock:
            return tuple(self._ordered())

    def _ordered(self) -> list[Band]:
        return sorted(self._bands.values(), key=lambda b: (b.current, b.frames["stokes"].seq))
