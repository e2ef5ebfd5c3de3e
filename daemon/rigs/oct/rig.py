"""The `oct` rig: a line camera or one digitizer channel, with random-matrix filtering."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, cast

from stokesd.daemon.rig import Rig
from stokesd.daemon.rigs.oct.processor import OctProcessor
from stokesd.daemon.rigs.oct.settings import OctAcquiring, OctProcessing
from stokesd.daemon.scanning import scanned_stream
from stokesd.drivers.kinds import FrameFormat, Kind
from stokesd.processing.oct import calibrate_mirrors
from stokesd.protocol import Calibration
from stokesd.sim.bench import View
from stokesd.sim.oct import Mirror, OctBench, OctSimulation

if TYPE_CHECKING:
    from stokesd.daemon.host import Host


class OctRig(Rig):
    name = "oct"
    products: ClassVar = {
        "raw": "the spectra",
        "intensity": "the B-scan, in dB",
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
        """The wavelengths come from the spectrometer's polynomial, as its maker would give it."""
        empty = OctBench(simulation.model_copy(update={"sample": Mirror(), "a_lines": 512}))
        background = empty.frame(View(beam=False)).mean(axis=0)
        range_um = empty.depth_step_um * simulation.samples / 2
        near, far = (
            empty.with_sample(Mirror(depth_um=part * range_um), a_lines=16).frame(View())
            for part in (0.2, 0.5)
        )
        arrays = {
            "background": background,
            "wavelength_nm": empty.wavelength_nm,
            "dispersion": calibrate_mirrors(near - background, far - background).dispersion,
        }
        return Calibration(self.name, arrays, empty.format.acquisition)

    def start(self, host: Host, frames: int | None) -> str:
        pattern = cast(OctAcquiring, host.config.acquisition).scan
        return host.start_run(scanned_stream(host.devices, pattern), frames=frames)


RIG = OctRig()
