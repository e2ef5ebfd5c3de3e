"""What all devices have in common."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from threading import Event
from typing import Any, Protocol, runtime_checkable

from pydantic import BaseModel, ConfigDict

from stokesd.drivers.kinds.errors import Interrupted


class Kind(StrEnum):
    """The part that a device can play in a rig."""

    DIGITIZER = "digitizer"
    CAMERA = "camera"
    REPLAY = "replay"
    FILTER = "filter"
    ROTATOR = "rotator"
    SCANNER = "scanner"
    SHUTTER = "shutter"
    SPECTROMETER = "spectrometer"


class Settings(BaseModel):
    """Base of the settings of devices and benches: frozen, finite, and with no unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


@dataclass(frozen=True)
class Identity:
    """What a device says of itself. `limits` holds plain values, with units in their names."""

    vendor: str
    model: str
    serial: str = ""
    firmware: str = ""
    simulated: bool = False
    limits: Mapping[str, Any] = field(default_factory=dict)


class Device(Protocol):
    """One thread uses a device at a time. Each wait has a deadline, and ends when `cancel` is set.

    A driver is a class with the attributes `kind` and `Settings`, called as
    `Driver(name, settings)`. That call touches no hardware.
    """

    name: str

    def open(self, cancel: Event) -> Identity:
        """Connect and apply every setting. After `close`, this reconnects."""

    def close(self) -> None:
        """Leave the device safe and let go of it. Never raises, and may be called twice."""


@runtime_checkable
class Pingable(Protocol):
    """A device that has no position to read back may offer this, to be watched while idle."""

    def ping(self, cancel: Event) -> None:
        """Raises a `DeviceError` if it is gone, or was reset."""


def pause(seconds: float, cancel: Event) -> None:
    """Sleep, unless interrupted."""
    if cancel.wait(max(seconds, 0.0)):
        raise Interrupted
