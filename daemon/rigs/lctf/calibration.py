"""The calibration steps. Each is a sweep of a known sample, and a fit."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from threading import Event
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat

from stokesd.daemon.rigs.lctf.bands import Band, Bands
from stokesd.daemon.rigs.lctf.engine import Engine
from stokesd.daemon.rigs.lctf.instrument import Instrument
from stokesd.daemon.rigs.lctf.schedule import arrange
from stokesd.daemon.rigs.lctf.stage import Stage
from stokesd.processing.polarimetry import stokes
from stokesd.processing.polarimetry.radiometry import common_means, fit_flat
from stokesd.processing.polarimetry.shift import fit_wedge
from stokesd.processing.polarimetry.waveplate import circularity, fit_waveplate
from stokesd.protocol import Calibration
from stokesd.protocol.strict import Strict, validate
from stokesd.protocol.sweep import Sweep, SweepProgress, Wavelengths

Result = tuple[dict[str, NDArray[Any]], dict[str, Any]]
_MAX_WHITE_DOP = 0.2
_MAX_SHIFT_MISFIT_PX = 0.15
_UNEXPECTED_DEG = 15
_MISALIGNED = (
    "the retardance is far from processing.retardance_deg. A reference polarizer that is not "
    "parallel to the filter's axis does that, and spoils the zero too"
)


class Calibrate(Strict):
    """The arguments of `calibrate`."""

    step: Literal["dark", "white", "waveplate", "handedness", "shift"]
    wavelengths_nm: Wavelengths | None = None
    average: int | None = Field(None, ge=1, le=64)
    reflectance: PositiveFloat | tuple[PositiveFloat, ...] = 1.0
    handedness: Literal["right", "left"] = "right"
    place_target: bool = True
    """With a camera that is simulated in the daemon: put the step's sample in view, and back."""


class Calibrator:
    """Measures one step, and returns the instrument's calibration with that step renewed."""

    def __init__(
        self,
        instrument: Instrument,
        stage: Stage,
        defaults: Sweep,
        cancel: Event,
        report: Callable[[SweepProgress], None] = lambda progress: None,
    ) -> None:
        # Reference samples fill the view, so a scene's reference patch is not there.
        settings = instrument.settings.model_copy(update={"reference_patch": None})
        self._instrument = Instrument(settings, instrument.format, instrument.calibration)
        self._stage, self._defaults, self._cancel, self._report = stage, defaults, cancel, report

    def measure(self, args: Calibrate) -> Calibration:
        instrument, old = self._instrument, self._instrument.calibration
        if args.step != "dark" and not (instrument.dark or self._stage.blocks_beam):
            raise ValueError("nothing can block the beam, so calibrate 'dark' first")
        with ExitStack() as self._sweeping:
            arrays, report = getattr(self, f"_{args.step}")(args)
        reports = {**old.report, args.step: report}
        if report.get("remounted"):
            reports.pop("handedness", None)
        return replace(
            old,
            arrays={**old.arrays, **arrays},
            acquisition=instrument.format.acquisition,
            report=reports,
        )

    def _dark(self, args: Calibrate) -> Result:
        engine = self._engine(self._wavelengths(args)[:1], None, 1)
        exposures = [*engine.exposures.range_s] * (args.average or 8)
        bands = Bands(self._instrument)
        with self._stage.in_use():
            for frame in engine.darks(engine.schedule[0], exposures, self._cancel):
                bands.add(frame.data, 0, frame.meta)
        assert bands.dark is not None
        offset, rate = float(np.median(bands.dark.offset)), float(np.median(bands.dark.rate))
        if max(offset, rate * max(exposures)) > 0.1 * (self._instrument.saturation or np.inf):
            raise ValueError("light reaches the camera; cap the lens and try again")
        arrays = {"dark_offset": bands.dark.offset, "dark_rate": bands.dark.rate}
        return arrays, {"offset_counts": offset, "dark_counts_per_s": rate}

    def _white(self, args: Calibrate) -> Result:
        wavelengths = self._wavelengths(args)
        reflectance = np.atleast_1d(args.reflectance)
        if len(reflectance) not in (1, len(wavelengths)):
            raise ValueError(
                f"reflectance has {len(reflectance)} values for {len(wavelengths)} bands"
            )
        declared = Instrument(self._instrument.settings, self._instrument.format, None)
        bands, flats, levels, worst = [], [], [], 0.0
        for band in self._sweep(wavelengths, "optimal4", args.average or 4):
            vectors = stokes(band.images, declared.rows(band.wavelength_nm, band.angles_deg))
            flat, level = fit_flat(vectors[0])
            means = common_means(*vectors)
            worst = max(worst, float(np.linalg.norm(means[1:]) / means[0]))
            if worst > _MAX_WHITE_DOP:
                raise ValueError(f"at {band.wavelength_nm:g} nm the white is {worst:.0%} polarized")
            bands.append(band.wavelength_nm)
            flats.append(flat)
            levels.append(level)
        response = (
            np.array(levels) / np.broadcast_to(reflectance, len(bands))[np.argsort(wavelengths)]
        )
        arrays = {"white_nm": np.array(bands), "response": response, "flat": np.stack(flats)}
        masked = float(np.isnan(arrays["flat"]).mean())
        return arrays, {"bands": len(bands), "largest_dop": worst, "masked_fraction": masked}

    def _waveplate(self, args: Calibrate) -> Result:
        instrument, polarizer = self._instrument, self._instrument.settings.polarizer_deg
        # An earlier result knows better than the declaration which axis is the fast one.
        before = instrument.calibration.arrays.get("fast_axis_deg")
        near = instrument.settings.zero_deg if before is None else polarizer + np.median(before)
        angles = tuple(polarizer + 15.0 * index for index in range(6))
        fits, expected = {}, near
        for band in self._sweep(self._wavelengths(args), angles, args.average or 1):
            fit = fit_waveplate(common_means(*band.images), band.angles_deg, polarizer, near)
            fits[band.wavelength_nm], near = fit, fit.zero_deg
        zero = np.array([fit.zero_deg for fit in fits.values()])
        retardance = np.array([fit.retardance_deg for fit in fits.values()])
        arrays = {
            "plate_nm": np.array(list(fits)),
            "fast_axis_deg": zero - polarizer,
            "retardance_deg": retardance,
        }
        unexpected = (
            abs(np.median(retardance) - instrument.settings.retardance_deg) > _UNEXPECTED_DEG
        )
        return arrays, {
            **({"warning": _MISALIGNED} if unexpected else {}),
            "zero_deg": [float(zero.min()), float(zero.max())],
            "retardance_deg": [float(retardance.min()), float(retardance.max())],
            "largest_misfit": max(fit.misfit for fit in fits.values()),
            "remounted": before is not None and bool(abs(np.median(zero) - expected) > 10),
        }

    def _handedness(self, args: Calibrate) -> Result:
        instrument = self._instrument
        if not instrument.has("waveplate"):
            raise ValueError("calibrate 'waveplate' first")
        (band,) = self._sweep(self._middle(args), "optimal6", args.average or 1)
        rows = instrument.rows(band.wavelength_nm, band.angles_deg)
        found = circularity(common_means(*band.images), rows)
        swapped = (found > 0) != (args.handedness == "right")
        axis = instrument.calibration.arrays["fast_axis_deg"] + 90 * swapped
        axis = axis - 180 * np.round((np.median(axis) + instrument.settings.polarizer_deg) / 180)
        return {"fast_axis_deg": axis}, {"axes_were_swapped": swapped, "circularity": abs(found)}

    def _shift(self, args: Calibrate) -> Result:
        angles = tuple(45.0 * index for index in range(8))
        (band,) = self._sweep(self._middle(args), angles, args.average or 1)
        self._instrument.flatten(band.images, band.wavelength_nm)
        wedge, misfit = fit_wedge(band.images, band.angles_deg)
        if misfit > _MAX_SHIFT_MISFIT_PX:
            raise ValueError(
                f"the image does not move round an ellipse (misfit {misfit:.2f} pixels). Check "
                "that the target is still and unpolarized, and that the mount has no play"
            )
        radius = float(np.linalg.norm(wedge, 2))
        return {"wedge_px": wedge}, {"radius_px": radius, "misfit_px": misfit}

    def _wavelengths(self, args: Calibrate) -> tuple[float, ...]:
        return args.wavelengths_nm or self._defaults.wavelengths_nm

    def _middle(self, args: Calibrate) -> tuple[float, ...]:
        wavelengths = sorted(self._wavelengths(args))
        return (wavelengths[len(wavelengths) // 2],)

    def _engine(self, wavelengths_nm: tuple[float, ...], angles: Any, average: int) -> Engine:
        kept = self._defaults.model_dump(include={"max_exposure_s", "retries"})
        values = {"wavelengths_nm": wavelengths_nm, "angles_deg": angles, "average": average}
        plan = validate(Sweep, kept | values | {"revisit": True})
        listed = plan.rotator_deg(self._instrument.settings.polarizer_deg)
        plan = plan.model_copy(update={"angles_deg": listed})
        schedule = arrange(plan, int(np.prod(self._instrument.format.shape)), self._stage.move_s)
        return Engine(schedule, self._stage, self._instrument.saturation, self._report)

    def _sweep(
        self, wavelengths_nm: tuple[float, ...], angles: Any, average: int
    ) -> Iterator[Band]:
        """The bands in order of wavelength."""
        frames = self._engine(wavelengths_nm, angles, average).frames(self._cancel)
        bands = Bands(self._instrument)
        for frame in self._sweeping.enter_context(closing(frames)):
            if band := bands.add(frame.data, 0, frame.meta):
                counts = common_means(*band.images).mean() * band.shortest_exposure_s
                if band.problem or not counts > self._instrument.floor_counts:
                    problem = band.problem or "the sample is dark, or saturates the camera"
                    raise ValueError(f"at {band.wavelength_nm:g} nm, {problem}")
                yield band
