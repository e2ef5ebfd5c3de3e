"""Everything that is settled about a sweep before anything moves."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from stokesd.daemon.rigs.lctf.engine import Engine
from stokesd.daemon.rigs.lctf.processor import ESTIMATED, MEASURED, SweepProcessor
from stokesd.daemon.rigs.lctf.schedule import Schedule, arrange
from stokesd.daemon.rigs.lctf.stage import DeviceStage
from stokesd.protocol.strict import suggestion, validate
from stokesd.protocol.sweep import Sweep, SweepEstimate

_POOR_CONDITION = 10


def settle(defaults: Sweep, changes: Mapping[str, Any], processor: SweepProcessor) -> Sweep:
    """The plan with nothing left open: angles listed, `revisit` decided, every product named."""
    plan = validate(
        Sweep, {key: getattr(defaults, key) for key in Sweep.model_fields} | {**changes}
    )
    settings, model = processor.instrument.settings, processor.model
    if model and plan.angles_deg is None:
        angles: tuple[float, ...] = (model.trained.waveplate_deg,)
    else:
        angles = plan.rotator_deg(settings.polarizer_deg)
    revisit = plan.revisit
    if revisit is None:
        revisit = settings.correct_drift and settings.reference_patch is None
    known = ("raw", *MEASURED, ESTIMATED)
    for name in plan.products:
        if name not in known:
            raise ValueError(f"products: there is no {name!r:.40}; {suggestion(name, known)}")
        if name in processor.refused:
            raise ValueError(f"products: no {name}: {processor.refused[name]}")
    products = ("raw", *((ESTIMATED,) if model else ("stokes", "residual")), *plan.products)
    return plan.model_copy(
        update={
            "angles_deg": angles,
            "revisit": revisit and len(angles) > 1,
            "products": tuple(dict.fromkeys(products)),
        }
    )


@dataclass(frozen=True)
class Planner:
    stage: DeviceStage
    processor: SweepProcessor

    def schedule(self, plan: Sweep, block: int | None = None) -> Schedule:
        """Raises ValueError if the devices, the calibration or the model cannot do `plan`."""
        angles = plan.rotator_deg(0.0)
        self.stage.ensure_reaches(plan.wavelengths_nm, len(angles))
        for wavelength_nm in plan.wavelengths_nm:
            self.processor.ensure_possible(wavelength_nm, angles)
        if block:
            return Schedule(plan, block)
        return arrange(plan, math.prod(self.processor.instrument.format.shape), self.stage.move_s)

    def estimate(self, engine: Engine) -> SweepEstimate:
        """Of the steps that are left."""
        schedule, format = engine.schedule, self.processor.instrument.format
        plan, steps, duration_s = schedule.plan, len(schedule) - engine.done, engine.remaining_s()
        repeats = math.ceil(steps / schedule.per_repeat)
        dark_sets = repeats + int(engine.repeat_s // (plan.dark_interval_s or math.inf)) * repeats
        frames = steps + dark_sets * len(engine.dark_exposures_s)
        planes = sum(4 if name.endswith("stokes") else 1 for name in plan.products if name != "raw")
        per_pixel = frames * np.dtype(format.dtype).itemsize + 4 * planes * schedule.bands * repeats
        calibration = self.processor.instrument.calibration.arrays.values()
        slack_s = (plan.exposure_s == "auto") * (engine.exposures.range_s[1] - engine.exposures[0])
        return SweepEstimate(
            frames=frames,
            duration_s=duration_s,
            longest_s=duration_s + steps * slack_s,
            size_bytes=per_pixel * math.prod(format.shape) + sum(a.nbytes for a in calibration),
            order=schedule.order,
            wavelengths_nm=list(plan.wavelengths_nm),
            angles_deg=schedule.angles_deg,
            warnings=self._warnings(engine),
        )

    def _warnings(self, engine: Engine) -> list[str]:
        instrument, schedule = self.processor.instrument, engine.schedule
        plan, settings = schedule.plan, instrument.settings
        measuring = self.processor.model is None
        rows = instrument.rows(plan.wavelengths_nm[0], schedule.angles_deg)
        monitored = settings.correct_drift and (plan.revisit or settings.reference_patch)
        findings = {
            "there is no dark, so the camera's black level counts as light": not (
                instrument.dark or engine.dark_exposures_s
            ),
            "the waveplate is not calibrated, so its declared zero and retardance are used": (
                not instrument.has("waveplate")
            ),
            "there is no white calibration, so S0 is in counts/s": not instrument.has("white"),
            "the lamp's drift is not corrected": measuring and not monitored,
            "the camera's range is unknown, so saturation is not masked": not instrument.saturation,
            "these angles amplify noise much more than the named sets do": (
                measuring and np.linalg.cond(rows) > _POOR_CONDITION
            ),
            f"one repeat takes about {engine.repeat_s:.0f} s, which is more than interval_s": (
                plan.repeats > 1 and 0 < plan.interval_s < engine.repeat_s
            ),
        }
        return [text for text, found in findings.items() if found]
