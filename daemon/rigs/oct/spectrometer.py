"""From the settings and the calibration to the tables that turn spectra into A-lines."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stokesd.daemon.calibration.stored import exposures_of
from stokesd.daemon.rigs.oct.settings import OctProcessing
from stokesd.processing.oct import SpectralPlan
from stokesd.processing.oct.spectra import curve
from stokesd.protocol import Calibration

FEWEST_FOR_A_MEAN = 8
_DIMMEST_SOURCE = 0.05
"""Division stops at this share of the source's peak, beyond which it would only raise noise."""


class Spectrometer:
    def __init__(
        self, settings: OctProcessing, samples: int, calibration: Calibration | None
    ) -> None:
        self._settings, self._samples = settings, samples
        self._arrays = arrays = calibration.arrays if calibration else {}
        report = calibration.report if calibration else {}
        measured = "background" not in report.get("curves", {})
        self._exposures = exposures_of(report.get("background", {})) if measured else {}
        self.noise = curve("noise", arrays.get("noise"), np.ones(samples // 2))
        """How the noise power varies with depth."""
        self.background = settings.background
        if self.background == "auto":
            self.background = "calibration" if "background" in arrays else "mean"
        if self.background == "calibration" and "background" not in arrays:
            raise ValueError(
                'processing.background: the calibration has none; measure one, or use "mean"'
            )
        self.resampling, self.depth_step_um = arrays.get("resampling"), settings.depth_step_um
        if (wavenumber := self._wavenumber()) is not None:
            pixels = np.arange(samples, dtype=float)
            if self.resampling is None:
                along = (wavenumber - wavenumber[0]) / (wavenumber[-1] - wavenumber[0])
                self.resampling = np.interp(np.linspace(0, 1, samples), along, pixels)
            resampled = np.interp(self.resampling, pixels, wavenumber)
            step = abs(np.median(np.diff(resampled)))
            self.depth_step_um = self.depth_step_um or float(np.pi / (samples * step))
        fixed = np.ravel(arrays["background"]) if self.background == "calibration" else None
        self._fixed = self._plan(fixed)

    def background_for(self, meta: Mapping[str, Any], lines: int) -> str:
        """What to subtract from a frame. A calibrated background holds at one exposure only."""
        then = self._exposures if self.background == "calibration" else {}
        changed = [key for key, now in exposures_of(meta).items() if then and now != then.get(key)]
        if not changed:
            return self.background
        if self._settings.background == "auto" and lines >= FEWEST_FOR_A_MEAN:
            return "mean"
        raise ValueError(
            f"{changed[0]} is {meta[changed[0]]:g}, unlike that of the calibrated background: "
            "set it back, or measure the background again"
        )

    def plan(self, spectra: NDArray[Any], background: str) -> SpectralPlan:
        if background != "mean":
            return self._fixed
        mean = spectra.mean(axis=0, dtype=np.float64)
        if not np.isfinite(mean).all():
            sound = spectra[np.isfinite(spectra).all(axis=1)]
            mean = sound.sum(axis=0, dtype=np.float64) / max(len(sound), 1)
        return self._plan(mean)

    def _plan(self, background: NDArray[Any] | None) -> SpectralPlan:
        divide = background is not None and self._settings.divide_by_source
        return SpectralPlan(
            self._samples,
            background=background,
            source=self._source(np.asarray(background)) if divide else None,
            resampling=self.resampling,
            dispersion=self._arrays.get("dispersion"),
            interpolation=self._settings.interpolation,
        )

    def _source(self, background: NDArray[Any]) -> NDArray[np.float64]:
        light = background - self._settings.dark_counts
        if light.mean() <= _DIMMEST_SOURCE * np.abs(light).max():
            raise ValueError(
                "processing.divide_by_source: the background is no source spectrum. Check the "
                "reference arm and dark_counts, or turn this off for a balanced detector"
            )
        return np.asarray(np.maximum(light / light.max(), _DIMMEST_SOURCE), np.float64)

    def _wavenumber(self) -> NDArray[np.float64] | None:
        """In radians a micrometre, by pixel."""
        if polynomial := self._settings.wavelength_polynomial_nm:
            name = "processing.wavelength_polynomial_nm"
            light = np.polyval(polynomial[::-1], np.arange(self._samples))
        elif "wavelength_nm" in self._arrays:
            name = "the calibration's wavelength_nm"
            light = curve(name, self._arrays["wavelength_nm"], np.zeros(self._samples))
        else:
            return None
        steps = np.diff(light)
        if (
            not ((steps > 0).all() or (steps < 0).all())
            or not 200 <= light.min() < light.max() <= 5000
        ):
            raise ValueError(
                f"{name} must rise or fall steadily within 200 to 5000 nm, but gives "
                f"{light[0]:g} to {light[-1]:g}. A polynomial has its lowest power first"
            )
        return np.asarray(2000 * np.pi / light, np.float64)
