"""The in-process scanner."""

from threading import Event

import numpy as np

from stokesd.drivers.kinds import DeviceFault, Kind, Scan, Unsupported
from stokesd.sim.devices.base import SimulatedDevice
from stokesd.sim.faults import Fault
from stokesd.sim.galvos import Galvos
from stokesd.sim.table import Table

_RAMP_POINTS, _RAMP_RATE_HZ = 1000, 1e4


class SimulatedScanner(SimulatedDevice):
    kind = Kind.SCANNER

    def __init__(self, name: str, table: Table, timeout_s: float) -> None:
        super().__init__(name, table, timeout_s)
        self._galvos = Galvos.on(table)

    def ensure_playable(self, scan: Scan) -> None:
        if not np.isfinite(scan.path_mm).all():
            raise Unsupported(self.name, "cannot follow a path that is not finite")

    def play(self, scan: Scan, cancel: Event) -> None:
        self._request(cancel)
        self.ensure_playable(scan)
        self._ramp(*scan.path_mm[:, 0])
        self._galvos.loop(scan)

    def points_played(self, cancel: Event) -> int:
        self._request(cancel)
        if self.table.faults.take(self.name, Fault.STALL):
            self._galvos.halt()
        if (motion := self._galvos.motion) is None:
            raise DeviceFault(self.name, "is not scanning", "Start again")
        return motion.points_at(self.table.now_s()) + 1

    def park(self) -> None:
        self._ramp(0.0, 0.0)

    def close(self) -> None:
        self.park()
        super().close()

    def _ramp(self, x_mm: float, y_mm: float) -> None:
        self._galvos.halt()
        path_mm = np.linspace(self._galvos.command_mm, [x_mm, y_mm], _RAMP_POINTS, axis=1)
        self._galvos.follow(path_mm, _RAMP_RATE_HZ)

    def _lose_power(self) -> None:
        self._galvos.halt()
