"""Which class drives which device. Other packages add to it through entry points."""

from importlib.metadata import EntryPoint, entry_points
from typing import Any, Protocol

from stokesd.drivers.kinds import Device, Kind, Settings

ENTRY_POINT_GROUP = "stokesd.drivers"

_BUILT_IN = {
    "replay": "replay:Replay",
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
