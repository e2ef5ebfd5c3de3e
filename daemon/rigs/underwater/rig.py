"""The `underwater` rig: a camera behind a rotated polarizer, or a polarization mosaic camera."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, cast

import numpy as np

from stokesd.daemon.acquisition import Setup
from stokesd.daemon.rig import Rig
from stokesd.daemon.rigs.underwater.processor import UnderwaterProcessor
from stokesd.daemon.rigs.underwater.settings import UnderwaterAcquiring, UnderwaterProcessing
from stokesd.daemon.rigs.underwater.turning import Turning
from stokesd.drivers.kinds import Camera, FrameFormat, Kind, Rotator
from stokesd.protocol import Calibration
from stokesd.sim.underwater import UnderwaterBench, UnderwaterSimulation

if TYPE_CHECKING:
    from stokesd.daemon.host import Host


class UnderwaterRig(Rig):
    name = "underwater"
    products: ClassVar = {
        "raw": "the camera's frames",
        "stokes": "S0, S1 and S2",
        "dolp": "the degree of linear polarization",
        "aolp": "the angle of linear polarization",
        "descattered": "the targets' light",
        "backscatter": "the light that the water scattered back",
        "water": "1 in the target-free region, as given or found",
    }
    default_products = ("stokes", "descattered", "backscatter")
    kinds = frozenset({Kind.CAMERA, Kind.REPLAY, Kind.ROTATOR})
    Processing = UnderwaterProcessing
    Acquiring = UnderwaterAcquiring
    Simulation = UnderwaterSimulation

    def raw_dims(self, format: FrameFormat) -> tuple[str, ...]:
        if len(format.shape) != 2:
            raise ValueError(f"the underwater rig needs grey images (y, x), not {format.shape}")
        return ("y", "x")

    def processor(
        self,
        processing: UnderwaterProcessing,
        format: FrameFormat,
        calibration: Calibration | None,
        threads: int | None,
    ) -> UnderwaterProcessor:
        return UnderwaterProcessor(processing, format, threads)

    def bench(self, simulation: UnderwaterSimulation) -> UnderwaterBench:
        return UnderwaterBench(simulation)

    def warm(self, setup: Setup) -> None:
        cast(UnderwaterProcessor, setup.processor).warm(np.ones((16, 16), setup.format.dtype))

    def start(self, host: Host, frames: int | None) -> str:
        def processing() -> UnderwaterProcessing:
            return cast(UnderwaterProcessing, host.config.processing)

        camera = cast(Camera | None, host.devices.find(Kind.CAMERA))
        if camera is None:
            return super().start(host, frames)
        if exposure_s := cast(UnderwaterAcquiring, host.config.acquisition).exposure_s:
            with host.devices.claim([camera.name], host.interrupt):
                camera.set_exposure(exposure_s)
        if processing().polarizer == "mosaic":
            return super().start(host, frames)
        rotator = cast(Rotator, host.devices.need(Kind.ROTATOR))
        source = Turning(camera, rotator, lambda: processing().angles_deg)
        return host.start_run(source, frames=frames)


RIG = UnderwaterRig()
