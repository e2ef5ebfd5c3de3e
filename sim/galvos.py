"""A pair of simulated galvos: where they point, and the worst that was ever asked of them."""

import math
from collections import deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stokesd.drivers.kinds import Scan
from stokesd.sim.table import Table

_REMEMBERED_MOTIONS = 8


@dataclass
class Motion:
    """A looping path, in bench time. The gate is high for the last `gated` points of a period."""

    path_mm: NDArray[np.float64]
    began_s: float
    start_s: float
    """When point 0 was played, or would have been if it began further on."""
    point_s: float
    period: int
    gated: int
    gate_from_s: float = 0.0
    """When the gate output was switched on."""
    end_s: float = math.inf
    orders: dict[tuple[int, int], NDArray[np.intp] | None] = field(default_factory=dict)
    """What `order` gave, since it takes longer than all the rest of a simulated frame."""

    def order(self, first: int, turns: int) -> NDArray[np.intp] | None:
        """The bench's A-lines under a gate that opens at point `first`; None if in place."""
        order = np.arange(self.gated)
        x, y = self.path_mm.take(first + order, axis=1, mode="wrap")
        step = float(np.median(np.diff(x)))
        # A bench draws a straight line along the fast axis; other paths get that line as it is.
        if step == 0 or np.median(np.abs(np.diff(y))) > 1e-3 * abs(step):
            return None
        middle = (self.path_mm[0].max() + self.path_mm[0].min()) / 2
        columns = np.rint((x - middle) / abs(step) + (self.gated - 1) / 2).astype(np.intp)
        columns = columns.clip(0, self.gated - 1) // turns * turns + order % turns
        return None if np.array_equal(columns, order) else np.asarray(columns)

    def points_at(self, time_s: float) -> int:
        return max(int((min(time_s, self.end_s) - self.start_s) / self.point_s), 0)


class Galvos:
    """Simulated outputs drive these at one volt to the millimetre. Rates are by the wall clock."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._held_mm = np.zeros(2)
        self._playing_mm = np.zeros((2, 1))
        self.motions: deque[Motion] = deque(maxlen=_REMEMBERED_MOTIONS)
        self.lag_s = 0.0
        """How far the mirrors trail their command. Set it to see what that does to a picture."""
        self.peak_mm = 0.0
        self.fastest_mm_per_s = 0.0
        self.largest_jump_mm = 0.0
        """The largest change of command between one waveform and the next."""
        table.scan_y_mm = self

    @classmethod
    def on(cls, table: Table) -> "Galvos":
        """The table's galvos, which are put there on first use."""
        return table.scan_y_mm if isinstance(table.scan_y_mm, cls) else cls(table)

    def __call__(self, time_s: float) -> float:
        motion = next((m for m in reversed(list(self.motions)) if m.began_s <= time_s), None)
        if motion is None or time_s > motion.end_s:
            return float(self._held_mm[1])
        return float(motion.path_mm[1, motion.points_at(time_s) % motion.path_mm.shape[1]])

    @property
    def motion(self) -> Motion | None:
        """The scan in progress."""
        return self.motions[-1] if self.motions and self.motions[-1].end_s == math.inf else None

    @property
    def command_mm(self) -> NDArray[np.float64]:
        return self._playing_at(self._table.now_s()) if self.motion else self._held_mm

    def halt(self) -> None:
        """Stop, and hold the last command."""
        if motion := self.motion:
            motion.end_s = self._table.now_s()
            self._held_mm = self._playing_at(motion.end_s)

    def release(self) -> None:
        """The output has lost power, which no driver can soften."""
        self.halt()
        self._held_mm = np.zeros(2)

    def jump(self, place_mm: NDArray[np.float64]) -> None:
        self.halt()
        self._note_jump(place_mm - self._held_mm)
        self.peak_mm = max(self.peak_mm, float(np.abs(place_mm).max()))
        self._held_mm = place_mm

    def follow(self, path_mm: NDArray[np.float64], rate_hz: float) -> None:
        """Run through a path once."""
        self.jump(path_mm[:, 0])
        self._note_path(path_mm, rate_hz)
        self._held_mm = path_mm[:, -1]

    def loop(self, scan: Scan, first_point: int = 0, gate_from_s: float = 0.0) -> None:
        path_mm, point_s = scan.path_mm, self._table.time_scale / scan.rate_hz
        once_round = np.arange(first_point, first_point + path_mm.shape[1] + 1)
        self.follow(path_mm.take(once_round, axis=1, mode="wrap"), scan.rate_hz)
        began_s = self._table.now_s()
        start_s = began_s - first_point * point_s
        self._playing_mm = path_mm
        self.motions.append(
            Motion(path_mm, began_s, start_s, point_s, scan.period, scan.gated, gate_from_s)
        )

    def reshape(self, path_mm: NDArray[np.float64]) -> None:
        """Change the running scan's size or place, without a pause."""
        motion = self.motions[-1]
        self._note_jump(path_mm - self._playing_mm)
        self._note_path(path_mm, self._table.time_scale / motion.point_s)
        self._playing_mm = path_mm

    def scanned(self, frame: NDArray[Any], motion: Motion, index: int) -> NDArray[Any]:
        """A bench's frame, its A-lines in the order in which gate `index` passed over them.

        Input states that take turns follow the clock, whichever way the beam goes.
        """
        if motion.gated != frame.shape[-2] or motion.gated < 3:
            return frame
        lag = round(self.lag_s * self._table.time_scale / motion.point_s)
        first = ((index + 1) * motion.period - motion.gated - lag) % motion.path_mm.shape[1]
        states = getattr(getattr(self._table.bench, "settings", None), "input_states", None)
        gate = first, 2 if states == "alternating" else 1
        if gate not in motion.orders:
            motion.orders[gate] = motion.order(*gate)
        columns = motion.orders[gate]
        return frame if columns is None else frame.take(columns, axis=-2)

    def _playing_at(self, time_s: float) -> NDArray[np.float64]:
        return self._playing_mm[:, self.motions[-1].points_at(time_s) % self._playing_mm.shape[1]]

    def _note_jump(self, change_mm: NDArray[np.float64]) -> None:
        self.largest_jump_mm = max(self.largest_jump_mm, float(np.abs(change_mm).max()))

    def _note_path(self, path_mm: NDArray[np.float64], rate_hz: float) -> None:
        self.peak_mm = max(self.peak_mm, float(np.abs(path_mm).max()))
        fastest = float(np.abs(np.diff(path_mm)).max(initial=0.0)) * rate_hz
        self.fastest_mm_per_s = max(self.fastest_mm_per_s, fastest)
