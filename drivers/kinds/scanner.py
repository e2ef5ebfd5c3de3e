"""The device that steers an OCT beam."""

from threading import Event
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from stokesd.drivers.kinds.device import Device


@runtime_checkable
class Scanner(Device, Protocol):
    """A pair of galvos, which never exceed their voltage and slew limits."""

    def play(self, path_mm: NDArray[np.float64], rate_hz: float, cancel: Event) -> None:
        """Ramp to the start of the `(2, n)` path, then repeat it at `rate_hz` points a second."""

    def park(self) -> None:
        """Ramp to rest. This cannot be interrupted."""
