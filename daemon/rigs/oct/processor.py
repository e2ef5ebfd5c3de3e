"""From one frame of spectra to the products of the `oct` rig."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stokesd.daemon.acquisition import Acquisition, Product
from stokesd.daemon.rigs.oct.settings import OctProcessing
from stokesd.daemon.rigs.oct.spectrometer import FEWEST_FOR_A_MEAN, Spectrometer
from stokesd.drivers.kinds import FrameFormat
from stokesd.processing.psoct import attenuation
from stokesd.processing.random_matrix import separate_ballistic
from stokesd.protocol import Calibration

_IMAGE = ("x", "z")
_SEPARATED = frozenset({"ballistic", "remainder", "rank"})


class OctProcessor:
    lookback = 0

    def __init__(
        self,
        settings: OctProcessing,
        format: FrameFormat,
        calibration: Calibration | None,
        threads: int | None,
    ) -> None:
        self._settings, self._threads = settings, threads
        self._shape = format.shape[-2:]
        self.spectrometer = Spectrometer(settings, format.shape[-1], calibration)
        if self.spectrometer.background == "mean" and self._shape[0] < FEWEST_FOR_A_MEAN:
            raise ValueError(
                f"processing.background: the mean of {self._shape[0]} spectra is no background; "
                'calibrate one, or use "none"'
            )
        self.refused: dict[str, str] = {}
        if self.spectrometer.depth_step_um is None:
            self.refused["attenuation"] = (
                "the depth of a pixel is unknown; set processing.depth_step_um, or give wavelengths"
            )

    def process(self, acquisition: Acquisition, wanted: frozenset[str]) -> Iterator[Product]:
        if not wanted:
            return
        settings, threads = self._settings, self._threads
        spectra = acquisition.data.reshape(self._shape)
        background = self.spectrometer.background_for(acquisition.meta, len(spectra))
        plan = self.spectrometer.plan(spectra, background)
        step_mm = acquisition.meta.get("scan_step_mm")
        spacing = {"x": step_mm and 1000 * step_mm, "z": self.spectrometer.depth_step_um}
        meta: dict[str, Any] = {
            "spacing_um": {dim: size for dim, size in spacing.items() if size},
            "background": background,
        }
        if "intensity" in wanted:
            yield Product("intensity", plan.b_scan(spectra, threads=threads), _IMAGE, "dB", meta)
        if wanted == {"intensity"}:
            return
        field = plan.a_lines(spectra, threads=threads)
        if "field" in wanted:
            yield Product("field", field, _IMAGE, "", meta)
        if "attenuation" in wanted:
            yield Product("attenuation", self._attenuation(field), _IMAGE, "1/mm", meta)
        if wanted & _SEPARATED:
            rank = None if settings.rank == "auto" else settings.rank
            parts = separate_ballistic(field, window=settings.window, rank=rank, threads=threads)
            ranks = parts.rank[np.isfinite(parts.rank)]
            meta = {**meta, "mean_rank": float(ranks.sum() / max(ranks.size, 1))}
            if "ballistic" in wanted:
                yield Product("ballistic", _decibels(parts.ballistic), _IMAGE, "dB", meta)
            if "remainder" in wanted:
                yield Product("remainder", _decibels(parts.remainder), _IMAGE, "dB", meta)
            if "rank" in wanted:
                yield Product("rank", parts.rank, ("x",), "", meta)

    def _attenuation(self, field: NDArray[np.complex64]) -> NDArray[np.float32]:
        settings, step_mm = self._settings, (self.spectrometer.depth_step_um or 0) / 1000
        power = np.abs(field) ** 2
        noise = _noise_floor(power, self.spectrometer.noise)
        gain = 10 ** (settings.roll_off_db_per_mm * step_mm * np.arange(noise.size) / 10)
        power *= gain.astype(np.float32)
        pixel_mm = step_mm / settings.refractive_index
        return attenuation(power, pixel_mm=pixel_mm, noise=noise * gain, threads=self._threads)


def _noise_floor(power: NDArray[np.float32], shape: NDArray[np.float64]) -> NDArray[np.float64]:
    """`shape`, scaled to the quietest depths: it was measured before any division by the source."""
    sound = power[np.isfinite(power[:, 0])]
    profile = sound.sum(axis=0, dtype=np.float64) / max(len(sound), 1) / shape
    levels = np.array([part.mean() for part in np.array_split(profile, min(16, profile.size))])
    return shape * float(np.median(levels[levels <= 1.25 * levels.min()]))


def _decibels(field: NDArray[np.complex64]) -> NDArray[np.float32]:
    """On the scale of `intensity`, and like it NaN where there is no power at all."""
    level = np.abs(field)
    level[level == 0] = np.nan
    np.log10(level, out=level)
    level *= 20
    return level
