"""A 12-bit camera at the tank: behind a rotated polarizer, or with a mosaic of them."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from stokesd.drivers.kinds import FrameFormat
from stokesd.sim.bench import View
from stokesd.sim.underwater.settings import UnderwaterSimulation
from stokesd.sim.underwater.tank import Floats, light

_FULL_SCALE = 4095
_COUNTS_PER_S = 3500 / View.exposure_s
_COUNTS_PER_ELECTRON, _READ_NOISE_COUNTS = 0.38, 0.9
_MOSAIC_DEG = ((90, 45), (135, 0))
_RING = 4
"""The noise repeats after this many frames, so that a running mosaic camera costs nothing."""


class UnderwaterBench:
    def __init__(self, settings: UnderwaterSimulation | None = None) -> None:
        self.settings = s = settings or UnderwaterSimulation()
        self.format = FrameFormat((s.height, s.width), "uint16", (0, _FULL_SCALE))
        self.frame_rate_hz = s.frame_rate_hz
        self._target, self._backscatter = light(s)
        self._rendered = lru_cache(maxsize=_RING)(self._render)

    def truth(self, view: View) -> tuple[Floats, Floats]:
        """The total intensity of the targets' light and of the backscatter, in counts."""
        gain = np.float32(_COUNTS_PER_S * view.exposure_s)
        return self._target[0] * gain, self._backscatter[0] * gain

    def frame(self, view: View) -> NDArray[np.uint16]:
        if self.settings.camera == "mosaic":
            return self._rendered(view.index % _RING, view.exposure_s * view.beam, None)
        return self._render(view.index, view.exposure_s * view.beam, view.rotator_deg)

    def _render(self, index: int, exposure_s: float, angle_deg: float | None) -> NDArray[np.uint16]:
        s = self.settings
        i, q, u = self._target + self._backscatter
        twice = np.radians(2 * np.array(_MOSAIC_DEG if angle_deg is None else angle_deg, "f4"))
        cells = (s.height // 2, s.width // 2) if angle_deg is None else (1, 1)
        passed = i + q * np.tile(np.cos(twice), cells) + u * np.tile(np.sin(twice), cells)
        counts = passed.clip(0) * np.float32(_COUNTS_PER_S * exposure_s / 2)
        if not s.noiseless:
            noise = np.random.default_rng([s.seed, 1, index]).standard_normal(i.shape, np.float32)
            counts += noise * np.sqrt(_COUNTS_PER_ELECTRON * counts + _READ_NOISE_COUNTS**2)
        frame: NDArray[np.uint16] = np.rint(counts).clip(0, _FULL_SCALE).astype(np.uint16)
        frame.flags.writeable = False
        return frame
