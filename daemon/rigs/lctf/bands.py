"""Sorting a sweep's frames into bands, less their dark and the lamp's drift."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stokesd.daemon.rigs.lctf.instrument import Instrument
from stokesd.processing.polarimetry.kernels import Floats
from stokesd.processing.polarimetry.radiometry import (
    Dark,
    common_means,
    count_rate,
    lamp_change,
    same_scene,
)

_MAX_DRIFT = 0.25
"""A larger change between two views of the same thing is not drift, and cannot be interpolated."""
_MOVED = "the sample moved or changed during the sweep, which fakes polarization"


class _Frame(NamedTuple):
    seq: int
    visit: int
    time_s: float
    waveplate_deg: float
    exposure_s: float


@dataclass
class _Open:
    began_s: float
    """When the first band of its block began."""
    sums: dict[int, Floats] = field(default_factory=dict)
    frames: list[_Frame] = field(default_factory=list)
    doubt: str | None = None


@dataclass(frozen=True)
class Band:
    wavelength_nm: float
    angles_deg: list[float]
    """As read back, one for each image."""
    images: Floats
    """Counts a second. All NaN if there is a `problem`."""
    shortest_exposure_s: float
    sources: tuple[int, ...]
    dark_subtracted: bool
    lamp_drift: float | None
    """The lamp's relative change from the first image to the last; None if it was not corrected."""
    problem: str | None
    doubt: str | None
    """Why the images may not agree with each other."""


class Bands:
    """Give `add` every frame of a sweep, in order.

    A `bridge` frame repeats the last step after a pause or a crash. The lamp's jump between the
    two is divided out of all later frames and the time between them is cut out, so that what is
    left of the drift is smooth.
    """

    def __init__(self, instrument: Instrument) -> None:
        self._instrument = instrument
        self.dark = instrument.dark
        self._darks: list[tuple[NDArray[Any], float]] = []
        self._repeat = 0
        self._open: dict[int, _Open] = {}
        self._last: tuple[Floats, float] | None = None
        self._jump, self._cut_s = 1.0, 0.0

    def add(self, data: NDArray[Any], seq: int, meta: Mapping[str, Any]) -> Band | None:
        """The band that this frame completes, if any. Frames of no sweep are ignored."""
        if meta.get("role") == "dark":
            self._add_dark(data, meta)
        if meta.get("role") not in ("light", "revisit", "bridge"):
            return None
        instrument, exposure_s = self._instrument, meta["exposure_s"]
        if meta["repeat"] != self._repeat:
            self._repeat, self._open, self._last = meta["repeat"], {}, None
            self._jump, self._cut_s = 1.0, 0.0
        rate = count_rate(data, exposure_s, self.dark, instrument.saturation)
        rate /= np.float32(self._jump)
        time_s = meta["exposed_at_s"] - self._cut_s
        if meta["role"] == "bridge":
            self._bridge(rate, time_s, instrument.floor_counts / exposure_s)
            return None
        self._last = rate, time_s

        key, visit = meta["band"], meta["visit"]
        if meta["part"] == 0:
            self._open.pop(key, None)
        began_s = next((other.began_s for other in self._open.values()), time_s)
        band = self._open.setdefault(key, _Open(began_s))
        band.sums[visit] = band.sums[visit] + rate if visit in band.sums else rate
        band.frames.append(_Frame(seq, visit, time_s, meta["waveplate_deg"], exposure_s))
        return self._close(self._open.pop(key), meta) if meta["part"] == meta["parts"] - 1 else None

    def _add_dark(self, data: NDArray[Any], meta: Mapping[str, Any]) -> None:
        self._darks = [*self._darks[: meta["part"]], (data, meta["exposure_s"])]
        if len(self._darks) == meta["parts"]:
            self.dark = Dark.fit(*zip(*self._darks, strict=True))
            self._darks = []

    def _bridge(self, rate: Floats, time_s: float, least: float) -> None:
        if self._last and self._instrument.settings.correct_drift:
            before, then_s = self._last
            jump = lamp_change(before, rate, least)
            if jump is not None and jump > 0.1:
                self._jump *= jump
                self._cut_s += time_s - then_s
                if not same_scene(before, rate):
                    self._doubt_all(_MOVED)
            elif not self._instrument.settings.reference_patch:
                self._doubt_all(
                    "the frame before a break was too dark to follow the lamp across it"
                )

    def _doubt_all(self, doubt: str) -> None:
        for band in self._open.values():
            band.doubt = doubt

    def _close(self, band: _Open, meta: Mapping[str, Any]) -> Band:
        visits = [[frame for frame in band.frames if frame.visit == key] for key in band.sums]
        images = np.stack(list(band.sums.values()))
        images /= np.array([len(frames) for frames in visits], np.float32)[:, None, None]
        times_s = np.array([np.mean([frame.time_s for frame in each]) for each in visits])
        shortest_s = min(frame.exposure_s for frame in band.frames)
        revisited, drift, problem = meta["role"] == "revisit", None, None
        try:
            if len(band.frames) != meta["parts"]:
                raise ValueError(f"it has {len(band.frames)} of its {meta['parts']} frames")
            least = self._instrument.floor_counts / shortest_s
            lamp = self._lamp(images, times_s - band.began_s, revisited, least)
        except ValueError as error:
            problem = str(error)
            images[:] = np.nan
        else:
            if lamp is not None:
                images /= lamp.astype(np.float32)[:, None, None]
                drift = float(lamp[-1] / lamp[0] - 1)
                if revisited and not same_scene(images[0], images[-1]):
                    band.doubt = _MOVED
            elif revisited and self._instrument.settings.correct_drift:
                band.doubt = "the first angle was too dark to measure the lamp's drift"
        angles = [float(np.mean([frame.waveplate_deg for frame in each])) for each in visits]
        sources = tuple(frame.seq for frame in band.frames)
        dark = self.dark is not None
        return Band(
            meta["wavelength_nm"],
            angles,
            images,
            shortest_s,
            sources,
            dark,
            drift,
            problem,
            band.doubt,
        )

    def _lamp(
        self, images: Floats, times_s: NDArray[np.float64], revisited: bool, least: float
    ) -> NDArray[np.float64] | None:
        """The lamp's relative brightness in each image, if it can be told."""
        settings = self._instrument.settings
        if not settings.correct_drift or len(images) == 1:
            return None
        if patch := settings.reference_patch:
            levels = common_means(*(image[patch.box] for image in images))
            if not levels.min() > least:
                raise ValueError("the reference patch is saturated or dark")
            relative: NDArray[np.float64] = levels / levels[0]
            return relative
        if not revisited or times_s[-1] <= times_s[0]:
            return None
        typical = common_means(*images[:, ::4, ::4]).mean()
        change = lamp_change(images[0], images[-1], max(least, 0.1 * typical))
        if change is None:
            return None
        if abs(change - 1) > _MAX_DRIFT:
            raise ValueError(f"the light changed by {change - 1:+.0%} during the sweep")
        line: NDArray[np.float64] = 1 + (change - 1) * (times_s - times_s[0]) / np.ptp(times_s)
        return line / float(1 - (change - 1) * times_s[0] / np.ptp(times_s))
