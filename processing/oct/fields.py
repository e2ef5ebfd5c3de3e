"""From raw fringes of two channels to Jones fields."""

import math
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stokesd.processing.buffers import aligned
from stokesd.processing.oct.interpolation import Interpolation
from stokesd.processing.oct.jitter import LagFilter, LagFinder, moving_background
from stokesd.processing.oct.records import Records, read_record
from stokesd.processing.oct.spectra import curve, resampler, window
from stokesd.processing.oct.transform import Tables, split, transform

InputStates = Literal["depth-encoded", "alternating", "single"]

ZERO_DELAY_DEPTHS = 2
"""A sample puts power there that is no echo, and that no dark calibration has measured."""


@dataclass(frozen=True)
class Optics:
    """What is known of an instrument. None leaves a correction out."""

    background: ArrayLike | None = None
    """`(channel, n)`, subtracted."""
    jitter_limit: float = 0.0
    """Lags of up to so many samples are read from the background's lines, and undone."""
    resampling: ArrayLike | None = None
    dispersion: ArrayLike | None = None
    delay: float | None = None
    """How many bins deeper the second state lies, where states are depth-encoded."""
    q_hv: ArrayLike | None = None
    q_12: ArrayLike | None = None
    """By wavenumber: what multiplies the V channel, and the second state, in the instrument."""
    q_depth: ArrayLike | None = None
    """`(z, channel, state)`: what multiplies each element, by depth."""


def usable_depths(samples: int, delay: float | None) -> int:
    """How many depths hold no other state, and lie below the Nyquist frequency."""
    return min(round(delay), math.ceil(samples / 2 - delay)) if delay else samples // 2


class FieldPlan:
    """Turns `(channel, x, n)` fringes into a complex64 field `(x, z, channel, state)`.

    Rows are H and V. "single" gives one column, and "alternating" half as many A-lines, the
    first of each pair being state 1. Threads may share a plan.
    """

    def __init__(
        self,
        samples: int,
        optics: Optics,
        input_states: InputStates = "depth-encoded",
        *,
        channels: int = 2,
        depths: int | None = None,
        interpolation: Interpolation = "sinc",
    ) -> None:
        if input_states not in get_args(InputStates):
            raise ValueError(f"input_states must be one of {', '.join(get_args(InputStates))}")
        self.delay = 0.0
        if input_states == "depth-encoded":
            if optics.delay is None or not 1 <= optics.delay < samples / 2:
                raise ValueError(f"depth-encoded states need a delay below {samples // 2} bins")
            self.delay = optics.delay
        most = usable_depths(samples, self.delay)
        self.depths = most if depths is None else depths
        if not 1 <= self.depths <= most:
            raise ValueError(f"depths must lie between 1 and {most}, not {depths}")
        states = 1 if input_states == "single" else 2

        background = curve("background", optics.background, np.zeros((channels, samples)))
        first, weights = resampler(samples, optics.resampling, interpolation)
        ones = np.ones(samples, complex)
        carrier = np.exp(2j * np.pi * self.delay / samples * np.arange(samples))
        by_channel = np.array([ones, curve("q_hv", optics.q_hv, ones)])[:channels, None]
        by_state = np.array([ones, curve("q_12", optics.q_12, ones) * carrier])[:states]
        by_depth = curve("q_depth", optics.q_depth, np.ones((most, channels, states), complex))
        if not (by_channel.all() and by_state.all() and by_depth.all()):
            raise ValueError("q_hv, q_12 and q_depth must not be zero")

        self._finder = LagFinder(background, optics.jitter_limit) if optics.jitter_limit else None
        spacing = np.gradient(curve("resampling", optics.resampling, np.arange(samples) * 1.0))
        fastest = float(spacing[np.hanning(samples) > 0.3].min())
        self.sound_depths = min(self.depths, round(samples * (fastest - 0.5) - self.delay))
        """Where the sweep is fastest, deep fringes alias, and land beyond so many depths."""
        turn = 2 * np.pi / samples / float(np.average(spacing, weights=np.hanning(samples) ** 2))
        self._tables = Tables(
            moving_background(background) if self._finder else background[:, None].astype("f4"),
            first,
            split(weights),
            (window(samples, optics.dispersion) / by_channel / by_state).astype(np.complex64),
            np.ascontiguousarray(np.moveaxis(1 / by_depth[: self.depths], 0, -1), np.complex64),
            2 if input_states == "alternating" else 1,
            self._finder.matched if self._finder else LagFilter(),
            turn if self._finder else 0.0,
            turn * self.delay,
        )
        gains = self._tables.gains.copy()
        gains[..., :ZERO_DELAY_DEPTHS] = gains[..., max(self.sound_depths, 0) :] = np.nan
        self._sound_tables = self._tables._replace(gains=gains)

    def field(
        self, raw: ArrayLike, *, only_sound: bool = False, threads: int | None = None
    ) -> NDArray[np.complex64]:
        """With `only_sound`, zero delay and all that lies beyond `sound_depths` are NaN."""
        records = self._records(raw)
        lines, visits = records.data.shape[1], self._tables.visits
        if lines % visits:
            raise ValueError(f"alternating states need an even number of A-lines, not {lines}")
        out = aligned((lines // visits, self.depths, *self._tables.gains.shape[:2]), np.complex64)
        transform(records, self._sound_tables if only_sound else self._tables, out, threads)
        return out

    def fringes(self, raw: ArrayLike) -> NDArray[np.float32]:
        """The records less their background, moved by the whole samples of their lags."""
        records = self._records(raw)
        out = np.empty((*records.data.shape[:2], len(self._tables.first)), np.float32)
        lags = self._finder(np.asarray(raw)) if self._finder else np.zeros(out.shape[1], "f4")
        for channel, x in np.ndindex(out.shape[:2]):
            background = self._tables.background[channel]
            read_record(
                records.data[channel, x], records.kind, lags[x], background, out[channel, x]
            )
        return out

    def noise(self, by_bin: ArrayLike) -> NDArray[np.float32]:
        """The noise power in `field`, `(z, channel, state)`, from that of plain A-lines.

        `by_bin` is `(channel, n // 2)`.
        """
        channels, states, n = self._tables.windows.shape
        profiles = curve("noise", by_bin, np.zeros((channels, n // 2)))
        bins = np.arange(self.depths) + self.delay * np.arange(states)[:, None]
        power = np.array([np.interp(bins, np.arange(n // 2), profile) for profile in profiles])
        power *= (np.abs(self._tables.windows) ** 2).sum(axis=-1, keepdims=True)
        power *= np.abs(self._tables.gains) ** 2 / (np.hanning(n) ** 2).sum()
        return np.ascontiguousarray(np.moveaxis(power, -1, 0), np.float32)

    def _records(self, raw: ArrayLike) -> Records:
        fringes: NDArray[Any] = np.asarray(raw)
        channels, _, n = self._tables.windows.shape
        if fringes.ndim != 3 or fringes.shape[::2] != (channels, n):
            raise ValueError(f"fringes must have shape ({channels}, x, {n}), not {fringes.shape}")
        return Records.of(fringes)
