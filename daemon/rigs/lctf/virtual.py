"""Calibrating a simulated bench by the same steps as a real one, but with no waiting."""

from contextlib import AbstractContextManager, nullcontext
from threading import Event

from stokesd.daemon.rigs.lctf.calibration import Calibrate, Calibrator
from stokesd.daemon.rigs.lctf.instrument import Instrument
from stokesd.daemon.rigs.lctf.schedule import Step
from stokesd.daemon.rigs.lctf.settings import LctfProcessing
from stokesd.drivers.kinds import DeviceError, RawFrame
from stokesd.protocol import Calibration
from stokesd.protocol.strict import validate
from stokesd.protocol.sweep import Sweep
from stokesd.sim.bench import View
from stokesd.sim.lctf import LctfBench, LctfSimulation

SAMPLES = {
    "dark": "cap",
    "white": "white",
    "waveplate": "linear",
    "handedness": "circular",
    "shift": "grid",
}
"""The simulated target that each step needs."""
_OPTIONS: dict[str, dict[str, object]] = {
    "dark": {"average": 4},
    "white": {"wavelengths_nm": "420:720:20,730", "average": 1},
    "waveplate": {"wavelengths_nm": "420:730:155"},
}


class VirtualStage:
    """A bench on a clock of its own, which only exposures advance."""

    blocks_beam = True
    exposure_limits_s = (1e-5, 10.0)

    def __init__(self, bench: LctfBench, first_frame: int = 0) -> None:
        self._bench = bench
        self._index = first_frame
        self.time_s = 0.0

    def move_s(self, origin: Step, target: Step) -> float:
        return float(origin.waveplate_deg != target.waveplate_deg)

    def expose(self, step: Step, exposure_s: float, beam: bool, cancel: Event) -> RawFrame:
        angle, wavelength = step.waveplate_deg, step.wavelength_nm
        view = View(self._index, self.time_s + exposure_s / 2, exposure_s, angle, wavelength, beam)
        self._index += 1
        self.time_s += exposure_s
        meta = {"wavelength_nm": wavelength, "waveplate_deg": angle, "exposure_s": exposure_s}
        return RawFrame(self._bench.frame(view), round(self.time_s * 1e9), meta=meta)

    def recover(self, error: DeviceError, cancel: Event) -> None:
        raise error

    def rest(self) -> None:
        pass

    def in_use(self) -> AbstractContextManager[None]:
        return nullcontext()


def calibrate_bench(simulation: LctfSimulation, processing: LctfProcessing) -> Calibration | None:
    """Over the whole range of the simulated filters."""
    calibration = None
    for number, (step, target) in enumerate(SAMPLES.items(), 1):
        bench = LctfBench(simulation.model_copy(update={"target": target}))
        instrument = Instrument(processing, bench.format, calibration)
        calibrator = Calibrator(instrument, VirtualStage(bench, number << 32), Sweep(), Event())
        calibration = calibrator.measure(
            validate(Calibrate, {"step": step, **_OPTIONS.get(step, {})})
        )
    return calibration
