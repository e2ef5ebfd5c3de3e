"""The control port of a spectrometer whose spectra come through a camera."""

from threading import Event
from typing import Protocol, runtime_checkable

from stokesd.drivers.kinds.device import Device


@runtime_checkable
class Spectrometer(Device, Protocol):
    def set_exposure(self, exposure_s: float, cancel: Event) -> float:
        """Returns the exposure as read back."""
