"""A tunable filter and a turning waveplate in front of an area camera."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from stokesd.daemon.acquisition import Setup
from stokesd.daemon.ports import Service
from stokesd.daemon.rig import Rig
from stokesd.daemon.rigs.lctf.instrument import Instrument
from stokesd.daemon.rigs.lctf.processor import SweepProcessor
from stokesd.daemon.rigs.lctf.settings import LctfAcquisition, LctfProcessing
from stokesd.drivers.kinds import FrameFormat, Kind
from stokesd.processing.polarimetry import stokes
from stokesd.processing.polarimetry.shift import undo_shift
from stokesd.protocol import Calibration
from stokesd.sim.lctf import LctfBench, LctfSimulation

if TYPE_CHECKING:
    from stokesd.daemon.host import Host


class LctfRig(Rig):
    name = "lctf"
    products: ClassVar[Mapping[str, str]] = {
        "raw": "each exposure, darks included",
        "stokes": "S0 to S3 of one band",
        "dop": "degree of polarization",
        "dolp": "degree of linear polarization",
        "aolp": "angle of linear polarization",
        "ellipticity": "ellipticity angle",
        "residual": "misfit of one image as a fraction of S0: a map of quality",
        "estimated_stokes": "a model's guess at S0 to S3 from one shot; not a measurement",
    }
    default_products = ("stokes", "dop", "dolp", "aolp", "estimated_stokes")
    kinds = frozenset({Kind.CAMERA, Kind.FILTER, Kind.ROTATOR, Kind.SHUTTER})
    Processing = LctfProcessing
    Acquiring = LctfAcquisition
    Simulation = LctfSimulation

    def raw_dims(self, format: FrameFormat) -> tuple[str, ...]:
        if len(format.shape) != 2:
            raise ValueError(f"the lctf rig needs (y, x) images, not the shape {format.shape}")
        return ("y", "x")

    def processor(
        self,
        processing: LctfProcessing,
        format: FrameFormat,
        calibration: Calibration | None,
        threads: int | None,
    ) -> SweepProcessor:
        return SweepProcessor(Instrument(processing, format, calibration), threads)

    def bench(self, simulation: LctfSimulation) -> LctfBench:
        return LctfBench(simulation)

    def calibrate_bench(
        self, simulation: LctfSimulation, processing: LctfProcessing
    ) -> Calibration | None:
        from stokesd.daemon.rigs.lctf.virtual import calibrate_bench

        return calibrate_bench(simulation, processing)

    def start(self, host: Host, frames: int | None) -> str:
        from stokesd.daemon.rigs.lctf.sweeps import Sweeps

        if host.devices.find(Kind.REPLAY):
            return super().start(host, frames)
        return next(each for each in host.services if isinstance(each, Sweeps)).start(frames)

    def demo(self, scratch: Path | None) -> Mapping[str, Any]:
        if scratch is None:
            return {"acquisition.continuous": True}
        latest = {"acquisition.keep_only_latest": True, "recording.folder": scratch}
        return {"acquisition.continuous": True, **latest}

    def services(self, host: Host) -> Sequence[Service]:
        from stokesd.daemon.rigs.lctf.steps import CalibrationSteps
        from stokesd.daemon.rigs.lctf.sweeps import Sweeps

        sweeps = Sweeps(host)
        return sweeps, CalibrationSteps(host, sweeps)

    def warm(self, setup: Setup) -> None:
        undo_shift(stokes(np.ones((4, 2, 2), np.float32), np.eye(4))[0], (0, 0))


RIG = LctfRig()
