"""Simulated devices in the daemon's own process: what `driver = "simulated"` gives."""

from stokesd.drivers.kinds import Device, Kind
from stokesd.sim.devices.detectors import SimulatedCamera, SimulatedDigitizer
from stokesd.sim.devices.optics import (
    SimulatedFilter,
    SimulatedRotator,
    SimulatedShutter,
    SimulatedSpectrometer,
)
from stokesd.sim.devices.scanner import SimulatedScanner
from stokesd.sim.table import Table

__all__ = ["simulated_device"]

_DEVICES = {
    device.kind: device
    for device in (
        SimulatedCamera,
        SimulatedDigitizer,
        SimulatedFilter,
        SimulatedRotator,
        SimulatedScanner,
        SimulatedShutter,
        SimulatedSpectrometer,
    )
}


def simulated_device(name: str, kind: Kind, table: Table, *, timeout_s: float = 2.0) -> Device:
    """A device that acts on `table`, and suffers the faults injected there under `name`."""
    if kind not in _DEVICES:
        raise ValueError(f"there is no simulated {kind}; choose from {', '.join(_DEVICES)}")
    return _DEVICES[kind](name, table, timeout_s)
