"""What the settings and the calibration say of the instrument, and what they leave open."""

from dataclasses import replace
from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray

from stokesd.daemon.calibration.stored import acquisition_of, number, optics_of, resampling_mark
from stokesd.daemon.rigs.psoct.settings import PsOctProcessing
from stokesd.drivers.kinds import FrameFormat
from stokesd.processing import oct, psoct
from stokesd.protocol import Calibration

_MOST_JITTER_RAD = 0.1
_MOST_KEPT = 16
_LEAST_CORRELATION = 0.2
"""A smaller one is too uncertain to tell the width of the beam."""


class Need(Enum):
    """What a product rests on."""

    FIELD = auto()
    """Every input state, each in its place."""
    TWO_STATES = auto()
    KNOWN_INPUT = auto()
    """Two input states, or one that is circular."""
    NOISE = auto()
    CORRECTION = auto()
    """The noise, unless its correction is turned off."""
    SEPARATION = auto()
    STEADY_STATES = auto()
    """The second state keeps its phase against the first, from one A-line to the next."""
    PIXEL = auto()
    WAVELENGTH = auto()


class Instrument:
    def __init__(
        self, settings: PsOctProcessing, format: FrameFormat, calibration: Calibration | None
    ) -> None:
        calibration = calibration or Calibration("psoct")
        calibration.ensure_fits("psoct", acquisition_of(format, settings.input_states))
        self.settings = settings
        self.lacks: dict[Need, str] = {}
        """With the reason and the remedy."""
        self._arrays = arrays = calibration.arrays
        if settings.input_states == "alternating" and format.shape[1] % 2:
            raise ValueError(
                f"alternating states need an even number of A-lines, not {format.shape[1]}"
            )
        self.calibrated = "q_hv" in arrays
        if self.calibrated and arrays.get("resampling_mark") != resampling_mark(arrays):
            raise ValueError(
                "the calibration's polarization was measured with another resampling curve: "
                "remove calibration.resampling, or calibrate again"
            )
        self.plan = self._plan(format.shape[-1])
        if settings.noise_depths and settings.noise_depths[1] > self.plan.sound_depths:
            depths = self.plan.sound_depths
            raise ValueError(f"processing.noise_depths: there are only {depths} usable depths")
        self._noise_shape = self.plan.noise(
            arrays.get("noise", np.ones((2, format.shape[-1] // 2)))
        )
        self.noise = self._noise_shape if "noise" in arrays else None
        self._speckle = tuple(
            number(arrays, name) if name in arrays else 0.0
            for name in ("lateral_correlation", "axial_correlation", "scan_step_mm")
        )
        self.separation = settings.separation
        if self.separation is None and "axial_correlation" in arrays:
            self.separation = psoct.independent_separation(self._speckle[1])
        if self.separation and self.separation >= self.plan.depths:
            raise ValueError(f"processing.separation: there are only {self.plan.depths} depths")
        # The plane was measured in the detector's basis.
        self.axis_plane = arrays.get("axis_plane") if settings.order == "detector" else None
        self._decomposers: dict[object, psoct.MovingWindow] = {}
        self._find_lacks()

    def scaled_noise(self, power: NDArray[np.float64]) -> NDArray[np.float32]:
        """The noise at all depths, from the `power` at `noise_depths`. Uncalibrated, it is flat."""
        assert self.settings.noise_depths
        scale = np.median(power / self._noise_shape[slice(*self.settings.noise_depths)], axis=0)
        return np.asarray(self._noise_shape * scale, np.float32)

    def correlation(self, step_mm: float | None) -> tuple[float, float]:
        """Of the speckle in adjacent pixels, (x, z), for A-lines that lie `step_mm` apart."""
        lateral, axial, calibrated_step_mm = self._speckle
        if self.settings.samples == "window":
            return 0.0, 0.0
        if step_mm and calibrated_step_mm and lateral > _LEAST_CORRELATION:
            lateral = min(lateral ** ((step_mm / calibrated_step_mm) ** 2), 0.99)
        given = self.settings.lateral_correlation
        return lateral if given is None else given, axial

    def decomposer(
        self,
        shape: tuple[int, ...],
        outputs: tuple[str, ...],
        local: bool,
        step_mm: float | None,
        noise: NDArray[np.float32] | None,
    ) -> psoct.MovingWindow:
        """It is kept for the next frame, unless each frame measures its own noise."""
        settings, key = self.settings, (shape, outputs, local, step_mm)
        if kept := self._decomposers.get(key):
            return kept
        threshold = None
        if settings.threshold_snr_db is not None and noise is not None:
            floor = np.median(noise.sum(axis=(1, 2)))
            threshold = float(floor * 10 ** (settings.threshold_snr_db / 10))
        corrected = noise is not None and settings.noise_correction != "none"
        prepared = psoct.prepare_cloude_pottier(
            shape,
            outputs,
            separation=self.separation if local else None,
            window=settings.window,
            noise=np.asarray(noise, float) if corrected else None,
            noise_method="entropy" if settings.noise_correction == "paper" else "covariance",
            small_sample=settings.small_sample,
            correlation=self.correlation(step_mm),
            min_snr_db=settings.min_snr_db,
            threshold=threshold,
            order=settings.order if local else "detector",
            weighting=settings.weighting if local else "determinant",
            axis_plane=self.axis_plane if local else None,
        )
        if not settings.noise_depths:
            if len(self._decomposers) > _MOST_KEPT:
                self._decomposers.clear()
            self._decomposers[key] = prepared
        return prepared

    def filter_gain(self, window: tuple[int, int]) -> float:
        """About how much of the noise power the coherent filter leaves.

        Noise in adjacent depths correlates by 2/3 behind a Hann window, and stays in step only as
        far as the speckle does, whose phase the filter follows.
        """
        lags = np.subtract.outer(np.arange(window[1]), np.arange(window[1]))
        return float(np.mean((2 / 3 * self._speckle[1]) ** lags**2)) / window[0]

    def _plan(self, samples: int) -> oct.FieldPlan:
        states, depths = self.settings.input_states, self.settings.depths
        optics = optics_of(self._arrays, 2)
        if states == "depth-encoded" and optics.delay is None:
            self.lacks[Need.FIELD] = (
                "the delay between the input states is not calibrated; run `stokesd calibrate`"
            )
            states, depths = "single", depths or samples // 4
            optics = replace(optics, q_depth=None)
        return oct.FieldPlan(samples, optics, states, depths=depths)

    def _find_lacks(self) -> None:
        settings, lacks = self.settings, self.lacks
        if settings.input_states == "single":
            lacks[Need.TWO_STATES] = (
                "one input state gives no Jones matrix; use stokes, dopu or cumulative_retardation"
            )
            if not settings.circular_input:
                lacks[Need.KNOWN_INPUT] = (
                    "from one input state this needs circular light at the sample; "
                    "if it is so, set processing.circular_input = true"
                )
        if self.noise is None and not settings.noise_depths:
            lacks[Need.NOISE] = (
                "the noise is not known; run `stokesd calibrate background`, or name signal-free "
                "depths in processing.noise_depths"
            )
            if settings.noise_correction != "none":
                lacks[Need.CORRECTION] = lacks[Need.NOISE]
        if self.separation is None:
            lacks[Need.SEPARATION] = (
                "the axial correlation length is not known; run `stokesd calibrate`, "
                "or set processing.separation"
            )
        if "residual_jitter" not in self._arrays:
            lacks[Need.STEADY_STATES] = "sweep jitter is not calibrated; run `stokesd calibrate`"
        elif (jitter := number(self._arrays, "residual_jitter")) > _MOST_JITTER_RAD:
            lacks[Need.STEADY_STATES] = (
                f"sweep jitter turns the second state by {jitter:.2f} rad, which would read as "
                "entropy; add a calibration reflector and calibrate again, or use the local "
                'products with processing.order = "detector"'
            )
        if settings.pixel_um is None:
            lacks[Need.PIXEL] = "set processing.pixel_um, the depth of one pixel in air"
        if settings.wavelength_nm is None:
            lacks[Need.WAVELENGTH] = "set processing.wavelength_nm"
