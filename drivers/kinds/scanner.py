"""The device that steers an OCT beam, and the detectors that follow it."""

from dataclasses import dataclass
from threading import Event
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from stokesd.drivers.kinds.device import Device
from stokesd.drivers.kinds.frames import FrameSource


@dataclass(frozen=True)
class Scan:
    """A closed path, one point to an A-line, that repeats until the scanner parks.

    It is a whole number of periods. In each the beam first flies back; then, for the last `gated`
    points, the scanner raises its gate output and the detector takes one frame.
    """

    path_mm: NDArray[np.float64]
    """Fast and slow axis, `(2, n)`."""
    rate_hz: float
    period: int
    gated: int
    lead_in: bool = False
    """Whether a shutter needs the first flyback. If not, a scanner may begin at the first gate."""


@runtime_checkable
class Scanner(Device, Protocol):
    """A pair of galvos, which never exceed their voltage and slew limits. `close` parks them."""

    def ensure_playable(self, scan: Scan) -> None:
        """Raises `Unsupported` if the scan is beyond the limits. Touches no hardware."""

    def play(self, scan: Scan, cancel: Event) -> None:
        """Refuse as `ensure_playable` does, or ramp to the first point and get the beam moving."""

    def points_played(self, cancel: Event) -> int:
        """How far the scan has come at most. Raises `DeviceFault` if the output has stopped."""

    def park(self) -> None:
        """Ramp to rest. This cannot be interrupted."""


@runtime_checkable
class GatedSource(FrameSource, Protocol):
    """A detector that can take one frame each time the scanner raises its gate.

    In such a series `lost_before` is exact, unless the frame's `meta` has `rearmed`.
    """

    @property
    def dead_time(self) -> bool:
        """Whether it is blind for an unknown time after each frame."""

    def start_gated(self) -> None:
        """Like `start`. It is armed on return, so that it sees the first gate."""
