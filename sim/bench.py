"""The optics of a simulated instrument, as its detector sees them."""

from dataclasses import dataclass
from typing import Any, Protocol

from numpy.typing import NDArray

from stokesd.drivers.kinds import FrameFormat


@dataclass(frozen=True)
class View:
    """Where everything really is during one exposure. A bench ignores the parts that it lacks."""

    index: int = 0
    """Counts the detector's frames, and seeds their noise."""
    time_s: float = 0.0
    """Bench time since switching on, for drifts."""
    exposure_s: float = 0.01
    rotator_deg: float = 0.0
    wavelength_nm: float = 550.0
    beam: bool = True
    """False while the shutter blocks the light."""
    scan_y_mm: float = 0.0
    """Where the slow galvo points."""


class Bench(Protocol):
    """Optics and detector noise; no clocks, threads or sockets."""

    @property
    def format(self) -> FrameFormat: ...

    @property
    def frame_rate_hz(self) -> float:
        """How fast the detector runs when it runs free."""

    def frame(self, view: View) -> NDArray[Any]:
        """What the detector gives. The same view gives the same array, which nobody writes to."""
