"""The `psoct` rig: a two-channel digitizer behind a polarization-diverse receiver."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, cast

import numpy as np

from stokesd.daemon.acquisition import Acquisition, Setup
from stokesd.daemon.calibration.service import OctCalibration
from stokesd.daemon.ports import Service
from stokesd.daemon.rig import Rig
from stokesd.daemon.rigs.psoct.processor import PsOctProcessor
from stokesd.daemon.rigs.psoct.products import PRODUCTS
from stokesd.daemon.rigs.psoct.settings import PsOctAcquiring, PsOctProcessing
from stokesd.daemon.rigs.psoct.targets import calibrate_simulation, target
from stokesd.daemon.scanning import scanned_stream
from stokesd.drivers.kinds import FrameFormat, Kind
from stokesd.protocol import Calibration
from stokesd.sim.psoct import PsOctBench, PsOctSimulation

if TYPE_CHECKING:
    from stokesd.daemon.host import Host


class PsOctRig(Rig):
    name = "psoct"
    products: ClassVar = {
        "raw": "the fringes of both channels",
        **{name: product.description for name, product in PRODUCTS.items()},
    }
    default_products = ("intensity", "entropy", "retardation")
    kinds = frozenset({Kind.DIGITIZER, Kind.REPLAY, Kind.SCANNER, Kind.SHUTTER})
    Processing = PsOctProcessing
    Acquiring = PsOctAcquiring
    Simulation = PsOctSimulation

    def raw_dims(self, format: FrameFormat) -> tuple[str, ...]:
        if len(format.shape) != 3 or format.shape[0] != 2:
            raise ValueError(
                "the psoct rig needs fringes (channel, x, k) from two channels, "
                f"not {format.shape}; one channel is for the oct rig"
            )
        return "channel", "x", "k"

    def processor(
        self,
        processing: PsOctProcessing,
        format: FrameFormat,
        calibration: Calibration | None,
        threads: int | None,
    ) -> PsOctProcessor:
        return PsOctProcessor(processing, format, calibration, threads)

    def bench(self, simulation: PsOctSimulation) -> PsOctBench:
        bench = PsOctBench(simulation)
        bench.fill_ring()
        return bench

    def calibrate_bench(
        self, simulation: PsOctSimulation, processing: PsOctProcessing
    ) -> Calibration:
        if simulation.input_states != processing.input_states:
            raise ValueError(
                f"simulation.input_states is {simulation.input_states}, "
                f"but processing.input_states is {processing.input_states}"
            )
        return calibrate_simulation(self.name, simulation)

    def start(self, host: Host, frames: int | None) -> str:
        pattern = cast(PsOctAcquiring, host.config.acquisition).scan
        return host.start_run(scanned_stream(host.devices, pattern), frames=frames)

    def services(self, host: Host) -> Sequence[Service]:
        return [OctCalibration(host, target)]

    def warm(self, setup: Setup) -> None:
        """On a few A-lines. The composites wait for their first use: their import is slow."""
        _, lines, samples = setup.format.shape
        noise = np.random.default_rng(0).integers(0, 100, (2, min(lines, 32), samples))
        acquisition = Acquisition(0, 0, noise.astype(setup.format.dtype), {}, setup)
        acquisition.products(frozenset(n for n in self.products if not n.startswith("composite")))


RIG = PsOctRig()
