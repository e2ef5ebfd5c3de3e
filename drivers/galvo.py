"""The limits that keep a pair of galvos whole, whatever drives them."""

import math

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from stokesd.drivers.kinds import Scan, Settings, Unsupported

HEADROOM = 0.1
"""The part of the slew limit that scans leave free, for ramps and for a clock that runs fast."""


class GalvoSettings(Settings):
    """These have no defaults, because a wrong one can destroy a galvo."""

    volts_per_mm: tuple[float, float] = Field(description="Fast and slow axis; a sign reverses one")
    max_volts: float = Field(gt=0, le=10, description="Largest command of either sign")
    max_slew_v_per_s: float = Field(ge=10, description="Fastest change of the command")

    @property
    def limits(self) -> dict[str, float]:
        return {"max_volts": self.max_volts, "max_slew_v_per_s": self.max_slew_v_per_s}


def scan_volts(name: str, settings: GalvoSettings, scan: Scan) -> NDArray[np.float64]:
    """The command for each point, or `Unsupported` if that is beyond the limits."""
    volts: NDArray[np.float64] = scan.path_mm * np.array(settings.volts_per_mm)[:, None]
    peak = float(np.abs(volts).max())
    if not peak <= settings.max_volts:
        raise Unsupported(
            name,
            f"the scan and its flyback need {peak:.4g} V, over max_volts ({settings.max_volts:g})",
            "Make the scan smaller or bring it nearer the centre",
        )
    slew = float(np.abs(volts - np.roll(volts, 1, axis=1)).max()) * scan.rate_hz
    if not slew <= (1 - HEADROOM) * settings.max_slew_v_per_s:
        raise Unsupported(
            name,
            f"the scan needs {slew:.4g} V/s, over {1 - HEADROOM:.0%} of max_slew_v_per_s "
            f"({settings.max_slew_v_per_s:g})",
            "Raise flyback_fraction, or make the scan smaller or slower",
        )
    if slew == 0:
        raise Unsupported(name, "the scan would not move the beam", "Check volts_per_mm")
    return volts


def ramp_volts(
    settings: GalvoSettings, start: NDArray[np.float64], end: NDArray[np.float64], rate_hz: float
) -> NDArray[np.float64]:
    """A gentle `(2, n)` move between two commands, which starts and ends at rest."""
    slew = HEADROOM * settings.max_slew_v_per_s
    duration_s = max(np.pi / 2 * float(np.abs(end - start).max()) / slew, 0.005)
    progress = (1 - np.cos(np.linspace(0, np.pi, math.ceil(duration_s * rate_hz) + 1))) / 2
    ramp: NDArray[np.float64] = start[:, None] + (end - start)[:, None] * progress
    return ramp
