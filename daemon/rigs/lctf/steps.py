"""The commands that lead a user through the calibration, and the one for focusing."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, cast

from stokesd.daemon.ports import Command
from stokesd.daemon.rigs.lctf.calibration import Calibrate, Calibrator
from stokesd.daemon.rigs.lctf.processor import SweepProcessor
from stokesd.daemon.rigs.lctf.stage import DeviceStage
from stokesd.daemon.rigs.lctf.sweeps import Sweeps
from stokesd.daemon.rigs.lctf.virtual import SAMPLES
from stokesd.daemon.stream import Stream
from stokesd.drivers.kinds import Interrupted
from stokesd.protocol import CommandError, Notice
from stokesd.protocol.commands import NoArgs
from stokesd.protocol.recording_writer import new_recording_path
from stokesd.protocol.sweep import SweepProgress

if TYPE_CHECKING:
    from stokesd.daemon.host import Host

_AVERAGE = {"average": "frames at each position"}
_BANDS = {"wavelengths_nm": "the bands, as in 520:690:10; by default the configured sweep's"}
_STEPS: dict[str, tuple[str, bool, dict[str, str]]] = {
    "dark": ("Cap the lens.", False, _AVERAGE),
    "white": (
        "Fill the view with a uniform, unpolarized white, such as an integrating sphere's port.",
        False,
        _BANDS | _AVERAGE | {"reflectance": "the white's S0: one number, or one for each band"},
    ),
    "waveplate": (
        "Put a linear polarizer in front of the waveplate, parallel to the filter's axis, with "
        "the white behind it.",
        False,
        _BANDS | _AVERAGE,
    ),
    "handedness": (
        "Replace the linear polarizer by a circular one. Without this step, the fast axis must be "
        "within 45 degrees of processing.zero_deg, or S3 has the wrong sign.",
        True,
        _AVERAGE | {"handedness": "right (S3 > 0) or left"},
    ),
    "shift": ("Fill the view with a still, matte print with fine detail.", True, _AVERAGE),
}


class CalibrationSteps:
    def __init__(self, host: Host, sweeps: Sweeps) -> None:
        self._host = host
        self._sweeps = sweeps

    @property
    def commands(self) -> Mapping[str, Command]:
        return {
            "calibration_steps": Command(NoArgs, self._list, read_only=True),
            "calibrate": Command(Calibrate, self._calibrate),
            "preview": Command(NoArgs, self._preview),
        }

    def status(self) -> Mapping[str, Any]:
        return {}

    def close(self) -> None:
        pass

    def _list(self, _: NoArgs) -> dict[str, Any]:
        keys = ("name", "instruction", "optional", "options")
        return {
            "steps": [dict(zip(keys, (name, *step), strict=True)) for name, step in _STEPS.items()]
        }

    def _preview(self, _: NoArgs) -> dict[str, Any]:
        """Free-running raw frames, while the other devices can be set by hand."""
        self._sweeps.give_way()
        return {"run": self._host.start_run(Stream(self._host.devices.frame_source))}

    @contextmanager
    def _sample(self, args: Calibrate) -> Iterator[None]:
        host, table = self._host, self._host.devices.table
        simulated = host.config.devices[host.devices.frame_source.name].driver is None
        if not (table and simulated and args.place_target):
            yield
            return
        scene = table.bench
        table.bench = host.rig.bench(
            host.config.simulation.model_copy(update={"target": SAMPLES[args.step]})
        )
        try:
            yield
        finally:
            table.bench = scene

    def _calibrate(self, args: Calibrate) -> dict[str, Any]:
        host = self._host
        stage = DeviceStage(host.devices)
        if args.step != "dark":
            stage.ensure_reaches(args.wavelengths_nm or host.config.acquisition.wavelengths_nm, 4)
        self._sweeps.give_way()
        if host.source is not None:
            raise CommandError("refused", f"{host.exclusive or 'a run is going'}; stop it first")

        def report(progress: SweepProgress) -> None:
            details = progress.model_dump(include={"done", "total", "remaining_s"})
            host.emit(
                Notice(subject="calibration_progress", details={"step": args.step, **details})
            )

        cancel = host.interrupt
        with host.devices.claim(stage.names, cancel), self._sample(args):
            for name in stage.names:
                host.devices.slots[name].forget_position()
            instrument = cast(SweepProcessor, host.setup.processor).instrument
            calibrator = Calibrator(instrument, stage, host.config.acquisition, cancel, report)
            try:
                calibration = calibrator.measure(args)
            except Interrupted:
                raise CommandError("refused", "the step was stopped, and changed nothing") from None
        host.recorder.folder.mkdir(parents=True, exist_ok=True)
        path = new_recording_path(host.recorder.folder, "calibration").with_suffix(".npz")
        calibration.save(path)
        host.use_calibration(calibration)
        return {"step": args.step, "report": calibration.report[args.step], "path": str(path)}
