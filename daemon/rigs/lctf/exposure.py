"""The exposure of each band: as planned, or found from the frames themselves."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stokesd.protocol.sweep import Sweep

_FIRST_GUESS_S = 0.01
_AIM, _DIM, _BRIGHT = 0.8, 0.65, 0.92
"""Where the highlights should be at a band's first angle, as parts of the camera's range."""
_SPARED = 0.9995
"""Hot pixels and glints above this quantile may saturate, and are masked."""


class Exposures:
    """An automatic exposure is set at the band's first angle, and cut if a later one is too bright.

    Frames are reduced to count rates, so those of one band need not share an exposure.
    """

    def __init__(
        self, plan: Sweep, limits_s: tuple[float, float], saturation: float | None
    ) -> None:
        self._by_band: dict[int, float] = {}
        self._full_scale: float | None = None
        shortest, longest = limits_s
        if plan.exposure_s == "auto":
            if saturation is None:
                raise ValueError(
                    "automatic exposure needs the camera's range: give `exposure_s`, or set "
                    "`processing.saturation_counts`"
                )
            self._full_scale = saturation
            self.range_s = shortest, max(min(longest, plan.max_exposure_s), shortest)
        else:
            self.range_s = min(plan.exposure_s), max(plan.exposure_s)
            if self.range_s[0] < shortest or self.range_s[1] > longest:
                raise ValueError(
                    f"exposure_s: the camera exposes for {shortest:g} to {longest:g} s"
                )
            bands = len(plan.wavelengths_nm)
            self._by_band = dict(enumerate(plan.exposure_s * (bands // len(plan.exposure_s))))
        self._latest = self._allowed(_FIRST_GUESS_S)

    def __getitem__(self, band: int) -> float:
        return self._by_band.get(band, self._latest)

    def adopt(self, band: int, exposure_s: float) -> None:
        """Go on with an exposure that was found earlier."""
        if self._full_scale:
            self._by_band[band] = self._latest = self._allowed(exposure_s)

    def suits(self, band: int, frame: NDArray[Any], first: bool) -> bool:
        """If not, the band has a new exposure, and the frame should be taken again."""
        if not self._full_scale:
            return True
        exposure_s = self[band]
        level = float(np.quantile(frame[::2, ::2], _SPARED, method="higher")) / self._full_scale
        factor = 1.0
        if level >= 1:
            factor = 0.25 if first else 0.6
        elif level > _BRIGHT or (first and level < _DIM):
            factor = _AIM / max(level, 0.01)
        self.adopt(band, exposure_s * factor)
        return self[band] == exposure_s

    def _allowed(self, exposure_s: float) -> float:
        return min(max(exposure_s, self.range_s[0]), self.range_s[1])
