"""Devices that act on the light."""

from threading import Event
from typing import Protocol, runtime_checkable

from stokesd.drivers.kinds.device import Device


@runtime_checkable
class Filter(Device, Protocol):
    """A tunable filter, or a wheel of fixed ones."""

    @property
    def range_nm(self) -> tuple[float, float]: ...

    @property
    def bands_nm(self) -> tuple[float, ...] | None:
        """The only wavelengths on offer; None where tuning is continuous."""

    def tune(self, wavelength_nm: float, cancel: Event) -> float:
        """Returns once the filter has settled, with the wavelength as read back."""

    def wavelength_nm(self, cancel: Event) -> float:
        """Read back from the device."""

    def tune_time_s(self, from_nm: float, to_nm: float) -> float:
        """How long `tune` is expected to take, for planning."""


@runtime_checkable
class Rotator(Device, Protocol):
    """Turns a waveplate or polarizer. Angles have zero offset and direction applied.

    `open` leaves it homed. One that has since lost its home raises `DeviceFault`.
    """

    def home(self, cancel: Event) -> None: ...

    def move_to(self, angle_deg: float, cancel: Event) -> float:
        """Returns once the stage is at rest, with the angle as read back."""

    def angle_deg(self, cancel: Event) -> float:
        """Read back from the device."""

    def move_time_s(self, from_deg: float, to_deg: float) -> float:
        """How long `move_to` is expected to take, for planning."""


@runtime_checkable
class Shutter(Device, Protocol):
    """Blocks the beam. `open` and `close`, which concern the connection, both leave it blocked."""

    def pass_beam(self, cancel: Event) -> None:
        """Returns once the beam passes."""

    def block_beam(self) -> None:
        """Returns once the beam is blocked. This cannot be interrupted."""

    def passes_beam(self, cancel: Event) -> bool: ...
