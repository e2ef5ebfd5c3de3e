"""The `oct` rig: a line camera or one digitizer channel, with random-matrix filtering."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, cast

from numpy.typing import NDArray

from stokesd.daemon.calibration.service import OctCalibration
from stokesd.daemon.calibration.session import Session
from stokesd.daemon.calibration.steps import StepRequest
from stokesd.daemon.ports import Service
from stokesd.daemon.rig import Rig
from stokesd.daemon.rigs.oct.processor import OctProcessor
from stokesd.daemon.rigs.oct.settings import OctAcquiring, OctProcessing
from stokesd.daemon.scanning import scanned_stream
from stokesd.drivers.kinds import FrameFormat, Kind
from stokesd.protocol import Calibration
from stokesd.sim.bench import View
from stokesd.sim.oct import DEPTH_STEP_UM, Nothing, OctBench, OctSimulation

if TYPE_CHECKING:
    from stokesd.daemon.host import Host


class OctRig(Rig):
    name = "oct"
    products: ClassVar = {
        "raw": "the spectra",
        "intensity": "the B-scan, in dB",
        "attenuation": "the attenuation coefficient, in 1/mm",
        "ballistic": "the B-scan of singly scattered light, in dB",
        "remainder": "what the ballistic filter took away, in dB",
        "rank": "how many components each A-line kept",
        "field": "the complex A-lines",
    }
    default_products = ("intensity", "ballistic")
    kinds = frozenset(
        {Kind.CAMERA, Kind.DIGITIZER, Kind.REPLAY, Kind.SCANNER, Kind.SHUTTER, Kind.SPECTROMETER}
    )
    Processing = OctProcessing
    Acquiring = OctAcquiring
    Simulation = OctSimulation

    def raw_dims(self, format: FrameFormat) -> tuple[str, ...]:
        if len(format.shape) < 2 or format.shape[:-2] not in ((), (1,)):
            raise ValueError(
                f"the oct rig needs spectra (x, k) from one channel, not {format.shape}; "
                "two channels are for the psoct rig"
            )
        return ("channel", "x", "k")[-len(format.shape) :]

    def processor(
        self,
        processing: OctProcessing,
        format: FrameFormat,
        calibration: Calibration | None,
        threads: int | None,
    ) -> OctProcessor:
        return OctProcessor(processing, format, calibration, threads)

    def bench(self, simulation: OctSimulation) -> OctBench:
        return OctBench(simulation)

    def calibrate_bench(self, simulation: OctSimulation, processing: OctProcessing) -> Calibration:
        """Resampling is left to the spectrometer's wavelengths, as its maker would give them."""
        bench = OctBench(simulation.model_copy(update={"sample": Nothing(), "a_lines": 1}))
        session = Session(self.name, bench.format)
        for name, step in session.steps.items():
            if not step.optional:
                request = StepRequest(step=name)
                placed = bench.with_sample(**_target(request, simulation), a_lines=step.lines)
                session.take(request, placed.frame(View()))
        arrays = {**session.calibration.arrays, "wavelength_nm": bench.wavelength_nm}
        del arrays["resampling"]
        return replace(session.calibration, arrays=arrays)

    def services(self, host: Host) -> Sequence[Service]:
        def resampling() -> NDArray[Any] | None:
            return cast(OctProcessor, host.setup.processor).spectrometer.resampling

        return [OctCalibration(host, _target, resampling)]

    def start(self, host: Host, frames: int | None) -> str:
        pattern = cast(OctAcquiring, host.config.acquisition).scan
        return host.start_run(scanned_stream(host.devices, pattern), frames=frames)


def _target(request: StepRequest, simulation: OctSimulation) -> dict[str, Any]:
    """Keys of `[simulation]`: what a calibration step's instruction asks a user to do."""
    if request.step == "background":
        return {"sample": {"kind": "nothing"}}
    side = -1 if request.opposite_sides else 1
    share = {"mirror_a": 0.16 * side, "mirror_b": 0.7}.get(request.step, 0.3)
    return {
        "sample": {"kind": "mirror", "depth_um": share * DEPTH_STEP_UM * simulation.samples / 2}
    }


RIG = OctRig()
