"""The in-process filter, rotator, shutter and spectrometer port."""

import math
from collections.abc import Mapping
from threading import Event
from typing import Any

from stokesd.drivers.kinds import DeviceFault, Kind, Unsupported
from stokesd.sim.devices.base import SimulatedDevice
from stokesd.sim.faults import Fault
from stokesd.sim.table import Track


class _Mover(SimulatedDevice):
    def _move(self, track: Track, target: float, duration_s: float, cancel: Event) -> None:
        if self.table.faults.take(self.name, Fault.STALL):
            self._time_out("did not finish its move", cancel)
        track.move(target, duration_s)
        try:
            while track.remaining_s:
                self.table.sleep(track.remaining_s, cancel)
        finally:
            track.halt()


class SimulatedFilter(_Mover):
    kind = Kind.FILTER
    range_nm = (420.0, 730.0)
    bands_nm = None

    def tune(self, wavelength_nm: float, cancel: Event) -> float:
        low, high = self.range_nm
        if not low <= wavelength_nm <= high:
            problem = f"cannot tune to {wavelength_nm:g} nm"
            raise Unsupported(self.name, problem, f"Choose from {low:g} to {high:g} nm")
        track = self.table.wavelength_nm
        duration_s = self.tune_time_s(self.wavelength_nm(cancel), wavelength_nm)
        self._move(track, float(wavelength_nm), duration_s, cancel)
        return track.value

    def wavelength_nm(self, cancel: Event) -> float:
        self._request(cancel)
        return self.table.wavelength_nm.value

    def tune_time_s(self, from_nm: float, to_nm: float) -> float:
        return 0.0 if from_nm == to_nm else 0.05

    def _lose_power(self) -> None:
        self.table.wavelength_nm.move(550.0)

    def _limits(self) -> Mapping[str, Any]:
        return {"range_nm": list(self.range_nm)}


class SimulatedRotator(_Mover):
    kind = Kind.ROTATOR
    _homed = False

    def home(self, cancel: Event) -> None:
        self._request(cancel)
        self._prepare(cancel)

    def move_to(self, angle_deg: float, cancel: Event) -> float:
        if not math.isfinite(angle_deg):
            raise Unsupported(self.name, f"cannot turn to {angle_deg} degrees")
        duration_s = self.move_time_s(self.angle_deg(cancel), angle_deg)
        self._move(self.table.rotator_deg, float(angle_deg), duration_s, cancel)
        return self.table.rotator_deg.value

    def angle_deg(self, cancel: Event) -> float:
        self._request(cancel)
        if not self._homed:
            raise DeviceFault(self.name, "has lost its home", "Home it again")
        return self.table.rotator_deg.value

    def move_time_s(self, from_deg: float, to_deg: float) -> float:
        return 0.0 if from_deg == to_deg else 0.15 + abs(to_deg - from_deg) / 400

    def _prepare(self, cancel: Event) -> None:
        self._homed = False
        track = self.table.rotator_deg
        self._move(track, 0.0, self.move_time_s(track.value, 0.0), cancel)
        self._homed = True

    def _lose_power(self) -> None:
        self._homed = False


class SimulatedShutter(_Mover):
    kind = Kind.SHUTTER

    def pass_beam(self, cancel: Event) -> None:
        self._request(cancel)
        self._move(self.table.shutter, 1.0, 0.01, cancel)

    def block_beam(self) -> None:
        self.table.shutter.move(0.0)
        self._request(Event())

    def passes_beam(self, cancel: Event) -> bool:
        self._request(cancel)
        return self.table.shutter.value > 0.5

    def close(self) -> None:
        self._lose_power()
        super().close()

    def _prepare(self, cancel: Event) -> None:
        self._lose_power()

    def _lose_power(self) -> None:
        self.table.shutter.move(0.0)


class SimulatedSpectrometer(SimulatedDevice):
    kind = Kind.SPECTROMETER

    def set_exposure(self, exposure_s: float, cancel: Event) -> float:
        self._request(cancel)
        if not 1e-6 <= exposure_s <= 10:
            problem = f"cannot expose for {exposure_s:g} s"
            raise Unsupported(self.name, problem, "Choose from 1e-06 to 10 s")
        return round(exposure_s, 8)
