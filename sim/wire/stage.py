"""The mechanics of a rotation stage, whichever controller drives it."""

import math

from stokesd.sim.faults import Fault
from stokesd.sim.table import Track
from stokesd.sim.wire.device import WireDevice

_LEFT_AT_DEG = 17.0


class Stage:
    """Turns `optic`, whose axis is horizontal when a homed stage reads `zero_deg`.

    The counter starts from zero wherever the stage stands when the power comes on, so a driver
    that trusts an unhomed stage sets a wrong angle.
    """

    def __init__(
        self, device: WireDevice, optic: Track, zero_deg: float = 0.0, direction: int = 1
    ) -> None:
        self._device = device
        self._optic = optic
        self._zero_deg = zero_deg
        self._direction = direction
        self._origin_deg = 0.0
        self._seeking = self._found = self.jammed = False
        optic.move(direction * (_LEFT_AT_DEG - zero_deg))

    @property
    def mounting(self) -> dict[str, float]:
        """The driver's settings for it."""
        return {"zero_deg": self._zero_deg, "direction": self._direction}

    @property
    def reading_deg(self) -> float:
        return self._from_home_deg - self._origin_deg

    @property
    def remaining_s(self) -> float:
        return self._optic.remaining_s

    @property
    def moving(self) -> bool:
        return self.jammed or self.remaining_s > 0

    @property
    def homing(self) -> bool:
        return self._seeking and self.moving

    @property
    def homed(self) -> bool:
        return self._found or (self._seeking and not self.moving)

    def power_on(self) -> None:
        self.stop()
        self._found = False
        self.define(0.0)

    def define(self, reading_deg: float) -> None:
        self._origin_deg = self._from_home_deg - reading_deg

    def move(self, reading_deg: float, duration_s: float) -> None:
        """A stall leaves it jammed halfway until it is stopped."""
        self.stop()
        self.jammed = self._device.strikes(Fault.STALL)
        if self.jammed:
            reading_deg, duration_s = (reading_deg + self.reading_deg) / 2, duration_s / 2
        target_deg = self._direction * (reading_deg + self._origin_deg - self._zero_deg)
        self._optic.move(target_deg, duration_s)

    def home(self, speed_deg_s: float, search_s: float, miss_deg: float = 0.0) -> None:
        self._origin_deg = 0.0
        self.move(miss_deg, search_s + abs(self.reading_deg) / speed_deg_s)
        self._seeking, self._found = True, False

    def stop(self) -> None:
        self._found = self.homed
        self._seeking = self.jammed = False
        self._optic.halt()

    def ramp_to(self, reading_deg: float, speed_deg_s: float, acceleration_deg_s2: float) -> None:
        """Takes as long as a move with ramps. At zero speed it never arrives."""
        if min(speed_deg_s, acceleration_deg_s2) <= 0:
            self.stop()
            self.jammed = True
            return
        distance_deg = abs(reading_deg - self.reading_deg)
        peak_deg_s = min(speed_deg_s, math.sqrt(distance_deg * acceleration_deg_s2))
        ramp_s = peak_deg_s / acceleration_deg_s2
        self.move(reading_deg, ramp_s + distance_deg / peak_deg_s if distance_deg else 0.0)

    @property
    def _from_home_deg(self) -> float:
        return self._zero_deg + self._direction * self._optic.value
