"""Mixed rigs: the read-back of a real device moves its twin on the simulated table."""

from threading import Event
from typing import Any

from stokesd.drivers.kinds import Device, Filter, Identity, Rotator, Shutter
from stokesd.sim.table import Table, Track


def steering(device: Device, table: Table) -> Device:
    """Wrap a rotator, filter or shutter so that the table follows it. Others come back as is."""
    if isinstance(device, Rotator):
        return _Rotator(device, table)
    if isinstance(device, Filter):
        return (_BlockingFilter if isinstance(device, Shutter) else _Filter)(device, table)
    if isinstance(device, Shutter):
        return _Shutter(device, table)
    return device


class _Steering:
    def __init__(self, device: Device, table: Table) -> None:
        self.name = device.name
        self._device = device
        self._table = table

    def open(self, cancel: Event) -> Identity:
        identity = self._device.open(cancel)
        self._follow(cancel)
        return identity

    def close(self) -> None:
        self._device.close()

    def _follow(self, cancel: Event) -> None:
        raise NotImplementedError


class _Rotator(_Steering):
    _device: Rotator

    def home(self, cancel: Event) -> None:
        self._device.home(cancel)
        self._follow(cancel)

    def move_to(self, angle_deg: float, cancel: Event) -> float:
        return self._seen(self._device.move_to(angle_deg, cancel))

    def angle_deg(self, cancel: Event) -> float:
        return self._seen(self._device.angle_deg(cancel))

    def move_time_s(self, from_deg: float, to_deg: float) -> float:
        return self._device.move_time_s(from_deg, to_deg)

    def _follow(self, cancel: Event) -> None:
        self.angle_deg(cancel)

    def _seen(self, angle_deg: float) -> float:
        self._table.rotator_deg.move(angle_deg)
        return angle_deg


class _Filter(_Steering):
    _device: Filter

    @property
    def range_nm(self) -> tuple[float, float]:
        return self._device.range_nm

    @property
    def bands_nm(self) -> tuple[float, ...] | None:
        return self._device.bands_nm

    def tune(self, wavelength_nm: float, cancel: Event) -> float:
        return self._seen(self._device.tune(wavelength_nm, cancel))

    def wavelength_nm(self, cancel: Event) -> float:
        return self._seen(self._device.wavelength_nm(cancel))

    def tune_time_s(self, from_nm: float, to_nm: float) -> float:
        return self._device.tune_time_s(from_nm, to_nm)

    def _follow(self, cancel: Event) -> None:
        self.wavelength_nm(cancel)

    def _seen(self, wavelength_nm: float) -> float:
        self._table.wavelength_nm.move(wavelength_nm)
        return wavelength_nm


class _Shutter(_Steering):
    _device: Any

    @property
    def _gate(self) -> Track:
        return self._table.shutter

    def close(self) -> None:
        super().close()
        self._gate.move(0.0)

    def pass_beam(self, cancel: Event) -> None:
        self._device.pass_beam(cancel)
        self._gate.move(1.0)

    def block_beam(self) -> None:
        self._device.block_beam()
        self._gate.move(0.0)

    def passes_beam(self, cancel: Event) -> bool:
        passes: bool = self._device.passes_beam(cancel)
        self._gate.move(float(passes))
        return passes

    def _follow(self, cancel: Event) -> None:
        self.passes_beam(cancel)


class _BlockingFilter(_Shutter, _Filter):
    @property
    def _gate(self) -> Track:
        return self._table.filter_passes

    def _follow(self, cancel: Event) -> None:
        self.wavelength_nm(cancel)
        self.passes_beam(cancel)
