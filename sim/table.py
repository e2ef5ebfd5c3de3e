"""The one optical table that all the simulated devices of a rig share."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from threading import Event, Lock
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stokesd.drivers.kinds import pause
from stokesd.sim.bench import Bench, View
from stokesd.sim.faults import Faults

_REMEMBERED_MOVES = 256
_SMEAR_OFFSETS = -1 / 2, -1 / 6, 1 / 6, 1 / 2


class _Move(NamedTuple):
    start_s: float
    end_s: float
    origin: float
    target: float


class Track:
    """Where one part really is, now or in the recent past. It moves at constant speed."""

    def __init__(self, clock: Callable[[], float], value: float) -> None:
        self._clock = clock
        self._lock = Lock()
        self._moves = deque([_Move(0.0, 0.0, value, value)], maxlen=_REMEMBERED_MOVES)

    def at(self, time_s: float) -> float:
        if (move := self._moves[-1]).start_s > time_s:
            with self._lock:
                earlier = (m for m in reversed(self._moves) if m.start_s <= time_s)
                move = next(earlier, self._moves[0])
        if time_s >= move.end_s:
            return move.target
        if time_s <= move.start_s:
            return move.origin
        done = (time_s - move.start_s) / (move.end_s - move.start_s)
        return move.origin + done * (move.target - move.origin)

    @property
    def value(self) -> float:
        return self.at(self._clock())

    @property
    def target(self) -> float:
        return self._moves[-1].target

    @property
    def remaining_s(self) -> float:
        """Bench time until it is at rest; 0 when it is."""
        return max(self._moves[-1].end_s - self._clock(), 0.0)

    def move(self, target: float, duration_s: float = 0.0) -> None:
        """Set off from wherever it is now. With no duration, it is there at once."""
        now = self._clock()
        move = _Move(now, now + duration_s, self.at(now), target)
        with self._lock:
            self._moves.append(move)

    def halt(self) -> None:
        self.move(self.value)


class Table:
    """A bench, its clock, the true state of its moving parts, and the faults in store.

    Bench time runs `time_scale` times as fast as the wall clock. Every time here is bench time.
    """

    def __init__(self, bench: Bench | None = None, time_scale: float = 1.0) -> None:
        if not 0 < time_scale < float("inf"):
            raise ValueError(f"time_scale must be positive and finite, not {time_scale}")
        self._bench = bench
        self.time_scale = time_scale
        self._switched_on = time.perf_counter()
        self._ahead: tuple[Bench, View, NDArray[Any]] | None = None
        self.faults = Faults()
        rest = View()
        self.rotator_deg = Track(self.now_s, rest.rotator_deg)
        self.wavelength_nm = Track(self.now_s, rest.wavelength_nm)
        self.shutter = Track(self.now_s, 1.0)
        """1 is open and 0 closed; open on a table that has no shutter."""
        self.filter_passes = Track(self.now_s, 1.0)
        """0 while the filter blocks the light."""
        self.scan_y_mm: Callable[[float], float] = lambda time_s: 0.0
        """Where the slow galvo points at a given time. A scanner replaces this."""

    @property
    def bench(self) -> Bench:
        """Assign another to change the sample. Only a table with no detector can do without."""
        if self._bench is None:
            raise ValueError("this table has no bench for a detector to look at")
        return self._bench

    @bench.setter
    def bench(self, bench: Bench) -> None:
        self._bench = bench

    def now_s(self) -> float:
        return (time.perf_counter() - self._switched_on) * self.time_scale

    def wall_s(self, bench_s: float) -> float:
        """How long a span of bench time takes on the wall clock."""
        return bench_s / self.time_scale

    def sleep(self, bench_s: float, cancel: Event) -> None:
        """Let bench time pass; raises `Interrupted` when `cancel` is set."""
        pause(self.wall_s(bench_s), cancel)

    def view(self, index: int, exposure_s: float, start_s: float | None = None) -> View:
        """The table in the middle of an exposure that begins at `start_s` (default: now)."""
        middle_s = (self.now_s() if start_s is None else start_s) + exposure_s / 2
        parts = self._parts_at(middle_s)
        return View(index, middle_s, exposure_s, scan_y_mm=self.scan_y_mm(middle_s), **parts)

    def frame(self, index: int, exposure_s: float, start_s: float | None = None) -> NDArray[Any]:
        """What the detector gives for that exposure: smeared, if a part moved during it."""
        bench, middle = self.bench, self.view(index, exposure_s, start_s)
        parts = [self._parts_at(middle.time_s + exposure_s * offset) for offset in _SMEAR_OFFSETS]
        if all(each.items() <= vars(middle).items() for each in parts):
            ahead = self._ahead
            return ahead[2] if ahead and ahead[:2] == (bench, middle) else bench.frame(middle)
        frames = [bench.frame(replace(middle, **each)) for each in parts]
        mean: NDArray[Any] = np.mean(frames, axis=0)
        return (mean.round() if frames[0].dtype.kind in "iu" else mean).astype(frames[0].dtype)

    def draw_ahead(self, index: int, exposure_s: float, start_s: float) -> None:
        """Draw a frame during its exposure. `frame` gives it, unless the table has changed."""
        bench, view = self.bench, self.view(index, exposure_s, start_s)
        self._ahead = bench, view, bench.frame(view)

    def _parts_at(self, time_s: float) -> dict[str, Any]:
        return {
            "rotator_deg": self.rotator_deg.at(time_s),
            "wavelength_nm": self.wavelength_nm.at(time_s),
            "beam": self.shutter.at(time_s) > 0.5 and self.filter_passes.at(time_s) > 0.5,
        }
