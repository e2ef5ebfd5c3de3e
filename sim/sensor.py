"""The clock and the frame memory of a detector. Every simulated camera and digitizer has one.

It has no thread: a frame is drawn when it is fetched, as the table was during its exposure.
"""

import math
import time
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stokesd.sim.bench import View
from stokesd.sim.faults import Fault
from stokesd.sim.galvos import Galvos, Motion
from stokesd.sim.table import Table

MEMORY_S = 1.0
"""The frame memory holds this much wall-clock time, and at least `_FEWEST_FRAMES`."""
EXPOSURE_LIMITS_S = (1e-5, 10.0)
_FEWEST_FRAMES = 8
_GATE_POLL_S = 0.005


class Exposure(NamedTuple):
    data: NDArray[Any]
    number: int
    """Counts the series' frames from 0, lost ones too."""
    time_ns: int


class Sensor:
    def __init__(self, name: str, table: Table) -> None:
        self._name = name
        self._table = table
        self._exposure_s: float | None = None
        self._drawn = 0
        self._armed_s: float | None = None
        self._armed_ns = 0
        self._galvos: Galvos | None = None
        self._motion: Motion | None = None
        self._first_gate = 0
        self._next = 0
        self._single = self._keep_first = False

    @property
    def exposure_s(self) -> float:
        return View.exposure_s if self._exposure_s is None else self._exposure_s

    @exposure_s.setter
    def exposure_s(self, exposure_s: float) -> None:
        self._exposure_s = exposure_s

    @property
    def period_s(self) -> float:
        """In bench time. An exposure that was set can make it longer than the bench's own."""
        return max(1 / self._table.bench.frame_rate_hz, self._exposure_s or 0.0)

    @property
    def rate_hz(self) -> float:
        """By the wall clock."""
        return 1 / self._table.wall_s(self.period_s)

    def start(self, *, gated: bool = False, single: bool = False, keep_first: bool = False) -> None:
        """Begin a series, or one exposure. On a table with no galvos, nothing gates it.

        With `keep_first`, later frames do not push the first out of memory.
        """
        self._keep_first = keep_first or single
        galvos = self._table.scan_y_mm
        self._galvos = galvos if gated and isinstance(galvos, Galvos) else None
        self._armed_ns, self._armed_s = time.time_ns(), self._table.now_s()
        self._motion, self._next, self._single = None, 0, single
        if single:
            self._table.draw_ahead(self._drawn, self.exposure_s, self._armed_s)

    def stop(self) -> None:
        self._armed_s = None

    def wait_s(self) -> float:
        """Wall-clock time until `fetch` is worth trying: infinite if no frame is coming."""
        if self._armed_s is None:
            return math.inf
        end_s = self._span_s(self._next)[1]
        if end_s == math.inf:
            return _GATE_POLL_S
        return max(self._table.wall_s(end_s - self._table.now_s()), 0.0)

    def fetch(self) -> Exposure | None:
        """The oldest frame in memory, if there is one. Frame faults strike here."""
        while self.wait_s() == 0:
            self._forget_oldest()
            stall, overflow, lost, saturated = (
                self._table.faults.take(self._name, fault)
                for fault in (Fault.STALL, Fault.OVERFLOW, Fault.LOST_FRAME, Fault.SATURATION)
            )
            number, self._next = self._next, self._next + 1
            exposure = None if stall or overflow or lost else self._draw(number, bool(saturated))
            if overflow:
                self._next += 1
            if stall or self._single:
                self.stop()
            if exposure:
                return exposure
        return None

    def _forget_oldest(self) -> None:
        if self._keep_first:
            return
        motion = self._motion
        period_s = motion.period * motion.point_s if motion else self.period_s
        now_s = min(self._table.now_s(), motion.end_s if motion else math.inf)
        waiting = int((now_s - self._span_s(self._next)[1]) / period_s) + 1
        held = max(_FEWEST_FRAMES, int(MEMORY_S / self._table.wall_s(period_s)))
        self._next += max(waiting - held, 0)

    def _span_s(self, number: int) -> tuple[float, float]:
        """When frame `number` begins and ends: never, if its gate has not come."""
        assert self._armed_s is not None
        if self._galvos is None:
            length_s = self.exposure_s if self._single else self.period_s
            return self._armed_s + number * length_s, self._armed_s + (number + 1) * length_s
        scans = (m for m in list(self._galvos.motions) if m.end_s > self._armed_s)
        if self._motion is None and (motion := next(scans, None)) and motion.gate_from_s < math.inf:
            from_s = max(self._armed_s, motion.gate_from_s)
            late = motion.points_at(from_s) - (motion.period - motion.gated)
            self._motion, self._first_gate = motion, max(-(-late // motion.period), 0)
        if (motion := self._motion) is None:
            return math.inf, math.inf
        end_s = motion.start_s + (self._first_gate + number + 1) * motion.period * motion.point_s
        if end_s > motion.end_s:
            return math.inf, math.inf
        return end_s - motion.gated * motion.point_s, end_s

    def _draw(self, number: int, saturated: bool) -> Exposure:
        assert self._armed_s is not None
        table = self._table
        start_s, end_s = self._span_s(number)
        time_ns = self._armed_ns + round(table.wall_s(end_s - self._armed_s) * 1e9)
        if self._galvos and self._motion:
            view = table.view(self._drawn, self.exposure_s, (start_s + end_s - self.exposure_s) / 2)
            lit = self._lit(start_s, end_s)
            data = table.bench.frame(view if view.beam == lit else replace(view, beam=lit))
            data = self._galvos.scanned(data, self._motion, self._first_gate + number)
        else:
            data = table.frame(self._drawn, self.exposure_s, start_s)
        self._drawn += 1
        if saturated:
            data = _overdriven(data, table.bench.format.clip)
        return Exposure(data, number, time_ns)

    def _lit(self, start_s: float, end_s: float) -> bool:
        return min(self._table.shutter.at(start_s), self._table.shutter.at(end_s)) > 0.5


def _overdriven(data: NDArray[Any], clip: tuple[float, float] | None) -> NDArray[Any]:
    """The frame with enough gain to clip its brighter half."""
    low, high = clip or (0, float(data.max()))
    middle = float(np.median(data))
    gained = np.where(data >= middle, high, low + (data - low) * (high - low) / (middle - low or 1))
    return gained.astype(data.dtype)
