"""One calibration in the making. Live rigs, files and simulated benches all go through it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from stokesd.daemon.calibration.focus import surface_blur_px
from stokesd.daemon.calibration.saturation import refuse_saturation
from stokesd.daemon.calibration.steps import WAVEPLATE_ANGLES_DEG, StepRequest, steps_for
from stokesd.daemon.calibration.stored import (
    acquisition_of,
    exposures_of,
    optics_of,
    resampling_mark,
)
from stokesd.daemon.calibration.waveplate import waveplate_axis
from stokesd.drivers.kinds import FrameFormat
from stokesd.processing import oct, psoct
from stokesd.protocol import Calibration

Array = NDArray[Any]
Report = dict[str, Any]

_ARRAYS = {
    "noise": ("noise",),
    "scatterer": (
        "delay",
        "q_hv",
        "q_12",
        "q_depth",
        "axial_correlation",
        "lateral_correlation",
        "scan_step_mm",
        "residual_jitter",
        "resampling_mark",
    ),
    "waveplate": ("axis_plane",),
}
"""What is dropped with a result, when one that it rests on changes."""
_MOST_AXIS_ERROR_DEG = 3.0


class Session:
    """A step that is refused changes nothing."""

    def __init__(
        self,
        rig: str,
        format: FrameFormat,
        input_states: oct.InputStates | None = None,
        base: Calibration | None = None,
    ) -> None:
        """`input_states` is None for a rig with one channel. `base` is carried on from."""
        if input_states not in (None, *get_args(oct.InputStates)):
            raise ValueError(f"input_states must be one of {', '.join(get_args(oct.InputStates))}")
        acquisition = acquisition_of(format, input_states)
        base = base or Calibration(rig)
        base.ensure_fits(rig, acquisition)
        self.calibration = replace(base, acquisition=acquisition)
        self.steps = steps_for(input_states)
        self.meta: Mapping[str, Any] = {}
        """Of the records' first frame: it may tell the exposures and the scan's step."""
        self.default_resampling: Array | None = None
        """What the rig resamples by when the calibration has no curve."""
        self._format, self._input_states = format, input_states
        self._channels, self._samples = 2 if input_states else 1, format.shape[-1]
        self._dark: Array | None = None
        self._mirror_a: Array | None = None
        self._axes: dict[float, Array] = {}

    @property
    def next_angle_deg(self) -> float | None:
        """Where the waveplate should go next; None once there are enough angles."""
        spare = [angle for angle in WAVEPLATE_ANGLES_DEG if angle not in self._axes]
        return spare[0] if len(self._axes) < len(WAVEPLATE_ANGLES_DEG) else None

    def ensure_ready(self, request: StepRequest) -> None:
        """Refuse a step that this rig lacks, or that comes before one it needs."""
        step, arrays = request.step, self.calibration.arrays
        if step not in self.steps:
            raise ValueError(f"this rig has no step {step}; it has {', '.join(self.steps)}")
        needs = {
            "mirror_a": ("background", "background" in arrays),
            "mirror_b": ("mirror_a", self._mirror_a is not None),
            "sharpness": ("background", "background" in arrays),
            "scatterer": ("background, with 32 A-lines or more,", "noise" in arrays),
            "waveplate": ("scatterer", "q_hv" in arrays),
        }
        first, done = needs.get(step, ("", True))
        if not done:
            raise ValueError(f"{step}: do the step {first} first")

    def take(self, request: StepRequest, records: Array) -> Report:
        """Do a step with `(x, n)` or `(channel, x, n)` records, and report its quality."""
        self.ensure_ready(request)
        raw = records[None] if records.ndim == 2 else records
        if raw.ndim != 3 or raw.shape[::2] != (self._channels, self._samples) or not raw.size:
            raise ValueError(
                f"{request.step}: needs {self._channels} channels of {self._samples} samples, "
                f"not {records.shape}"
            )
        raw, before = raw[:, : self.steps[request.step].lines], self.calibration
        try:
            refuse_saturation(raw, self._format.clip)
            report: Report = getattr(self, f"_take_{request.step}")(raw, request)
        except ValueError as error:
            self.calibration = before
            raise ValueError(f"{request.step}: {error}") from None
        if lost := [name for name in before.report if name not in self.calibration.report]:
            return {**report, "discarded": lost}
        return report

    @property
    def _optics(self) -> oct.Optics:
        return optics_of(self.calibration.arrays, self._channels)

    def _keep(self, result: str, report: Report, arrays: Mapping[str, Any], *stale: str) -> Report:
        old = self.calibration
        gone = {name for step in stale for name in _ARRAYS[step]}
        kept = {name: array for name, array in old.arrays.items() if name not in gone}
        reports = {name: values for name, values in old.report.items() if name not in stale}
        new = {name: np.asarray(value) for name, value in arrays.items() if value is not None}
        self.calibration = replace(old, arrays=kept | new, report={**reports, result: report})
        return report

    def _by_channel(self, values: Array) -> Array:
        return values if self._input_states else values[0]

    def _take_background(self, raw: Array, request: StepRequest) -> Report:
        dark = oct.measure_dark(
            raw, jitter=self._input_states is not None, allow_reflector=request.allow_reflector
        )
        report: Report = {"a_lines": raw.shape[1], "fixed_lines": [list(at) for at in dark.lines]}
        report |= exposures_of(self.meta)
        if self._input_states:
            report["jitter_corrected"] = dark.jitter_limit > 0
            report["jitter_samples"] = None if dark.lags is None else _plain(dark.lags.std())
        arrays = {
            "background": self._by_channel(dark.background),
            "jitter_limit": dark.jitter_limit,
        }
        self._keep("background", report, arrays, "noise")
        noise = self._keep_noise(raw)
        self._dark = raw
        return report | noise

    def _keep_noise(self, dark: Array | None) -> Report:
        if dark is None or dark.shape[1] < oct.FEWEST_NOISE_LINES:
            return {}
        noise = oct.measure_noise(dark, self._optics, "sinc" if self._input_states else "cubic")
        report = {"noise_db": _plain(10 * np.log10(np.median(noise, axis=-1)))}
        return self._keep("noise", report, {"noise": self._by_channel(noise)})

    def _fringes(self, raw: Array) -> Array:
        optics = oct.Optics(self._optics.background, self._optics.jitter_limit)
        return oct.FieldPlan(self._samples, optics, "single", channels=len(raw)).fringes(raw)

    def _take_mirror_a(self, raw: Array, _: StepRequest) -> Report:
        fringes = self._fringes(raw[:, :: 2 if self._input_states == "alternating" else 1])
        depth = oct.find_mirror(fringes, first_peak=self._input_states == "depth-encoded")
        self._mirror_a = fringes
        return {"depth_px": depth}

    def _take_mirror_b(self, raw: Array, request: StepRequest) -> Report:
        assert self._mirror_a is not None
        found = oct.calibrate_mirrors(
            self._mirror_a,
            self._fringes(raw[:, :: 2 if self._input_states == "alternating" else 1]),
            opposite_sides=request.opposite_sides,
            first_peak=self._input_states == "depth-encoded",
        )
        report = {
            "depths_px": _plain(found.depths),
            "raw_widths_px": _plain(found.raw_widths),
            "widths_px": _plain(found.widths),
            "ideal_widths_px": _plain(found.ideal_widths),
        }
        arrays = {
            "resampling": found.resampling,
            "dispersion": found.dispersion,
            "mirror_profiles": found.profiles.astype(np.float32),
        }
        self._keep("mirrors", report, arrays, "noise", "scatterer", "waveplate")
        self._keep_noise(self._dark)
        return report

    def _take_sharpness(self, raw: Array, _: StepRequest) -> Report:
        optics = self._optics
        depths = self._samples // (4 if self._input_states == "depth-encoded" else 2)
        resampling = self.default_resampling if optics.resampling is None else optics.resampling
        found = oct.sharpen(self._fringes(raw), resampling, optics.dispersion, depths)
        report = {"added_rad": _plain(found.coefficients), "sharpness_gain": _plain(found.gain)}
        return self._keep("sharpness", report, {"dispersion": found.dispersion})

    def _field(self, raw: Array, optics: oct.Optics) -> tuple[Array, Array]:
        assert self._input_states
        plan = oct.FieldPlan(self._samples, optics, self._input_states)
        return plan.field(raw), plan.noise(self.calibration.arrays["noise"])

    def _take_scatterer(self, raw: Array, _: StepRequest) -> Report:
        assert self._input_states
        arrays = self.calibration.arrays
        found = oct.calibrate_polarization(raw, self._optics, arrays["noise"], self._input_states)
        optics, inside = found.optics, slice(*found.depths)
        field, noise = self._field(raw, optics)
        blur = surface_blur_px(field[:128, : inside.stop], noise[: inside.stop])
        lateral, correlation = psoct.speckle_correlation(field[:64, inside], noise[inside])
        report = {
            "delay_px": optics.delay and _plain(optics.delay),
            "depths_px": list(found.depths),
            "blur_px": blur and _plain(blur),
            "mixing": _plain(found.mixing),
            "impurity_before": _plain(found.impurity[0]),
            "impurity": _plain(found.impurity[1]),
            "residual_jitter_rad": _plain(found.residual_jitter),
            "lateral_correlation": _plain(lateral),
            "axial_correlation": _plain(correlation),
            "separation_px": psoct.independent_separation(correlation),
        }
        measured = {
            **{name: getattr(optics, name) for name in ("delay", "q_hv", "q_12", "q_depth")},
            "axial_correlation": correlation,
            "lateral_correlation": lateral,
            "scan_step_mm": self.meta.get("scan_step_mm"),
            "residual_jitter": found.residual_jitter,
            "resampling_mark": resampling_mark(arrays),
        }
        self._axes = {}
        return self._keep("scatterer", report, measured, "scatterer", "waveplate")

    def _take_waveplate(self, raw: Array, request: StepRequest) -> Report:
        """Fits the plane from the fourth angle on. After that, no angle begins a new series."""
        angle = self.next_angle_deg if request.angle_deg is None else request.angle_deg
        axes = dict(self._axes)
        if angle is None:
            axes, angle = {}, WAVEPLATE_ANGLES_DEG[0]
        axes[angle], retardation = waveplate_axis(*self._field(raw, self._optics))
        report = {"angles_deg": list(axes), "retardation_rad": _plain(retardation)}
        if len(axes) >= len(WAVEPLATE_ANGLES_DEG):
            fit = psoct.fit_axis_plane(np.array(list(axes.values())), np.array(list(axes)))
            report["error_deg"] = error = _plain(fit.error_deg)
            if not error <= _MOST_AXIS_ERROR_DEG:
                self._axes = {}
                raise ValueError(
                    f"the axis strays {error:.0f} degrees from the angles given. Begin again at "
                    "the first angle, and do not touch the fibres meanwhile"
                )
            self._keep("waveplate", report, {"axis_plane": fit.plane})
        self._axes = axes
        return report


def _plain(values: Any) -> Any:
    return np.round(np.asarray(values, float), 4).tolist()
