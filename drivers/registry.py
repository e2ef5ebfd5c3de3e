"""Which class drives which device. Other packages add to it through entry points."""

from importlib.metadata import EntryPoint, entry_points
from typing import Any, Protocol

from stokesd.drivers.kinds import Device, Kind, Settings

ENTRY_POINT_GROUP = "stokesd.drivers"

_BUILT_IN = {
    "alazar": "alazar:Alazar",
    "apt": "apt:Apt",
    "basler": "basler:Basler",
    "elliptec": "elliptec:Elliptec",
    "esp301": "esp301:Esp301",
    "fw102c": "fw102c:Fw102c",
    "gentl": "gentl:GenTL",
    "kurios": "kurios:Kurios",
    "nidaqmx_scanner": "nidaqmx_scanner:NidaqmxScanner",
    "nidaqmx_shutter": "nidaqmx_shutter:NidaqmxShutter",
    "ocean": "ocean:Ocean",
    "replay": "replay:Replay",
    "sc10": "sc10:Sc10",
    "scpi_digitizer": "scpi_digitizer:ScpiDigitizer",
    "scpi_scanner": "scpi_scanner:ScpiScanner",
    "socket_camera": "socket_camera:SocketCamera",
    "varispec": "varispec:VariSpec",
    "wasatch": "wasatch:Wasatch",
}


class Driver(Protocol):
    kind: Kind
    Settings: type[Settings]

    def __call__(self, name: str, settings: Any) -> Device: ...


def driver_names() -> list[str]:
    return sorted({*_BUILT_IN, *entry_points(group=ENTRY_POINT_GROUP).names})


def find_driver(name: str) -> Driver | None:
    """Import a driver. A built-in one cannot be replaced."""
    if name in _BUILT_IN:
        points = [EntryPoint(name, f"stokesd.drivers.{_BUILT_IN[name]}", ENTRY_POINT_GROUP)]
    else:
        points = list(entry_points(group=ENTRY_POINT_GROUP, name=name))
    driver: Driver | None = points[0].load() if points else None
    return driver
