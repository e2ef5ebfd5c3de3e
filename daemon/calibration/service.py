"""The commands `calibration_steps` and `calibrate`."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from stokesd.daemon.acquisition import Acquisition, Setup
from stokesd.daemon.calibration.session import Session
from stokesd.daemon.calibration.steps import (
    WAVEPLATE_ANGLES_DEG,
    StepRequest,
    steps_for,
    waveplate_instruction,
)
from stokesd.daemon.calibration.stored import in_state_order
from stokesd.daemon.ports import Command, Tap
from stokesd.protocol import Calibration, CommandError, Notice, RunEnd
from stokesd.protocol.strict import Strict

if TYPE_CHECKING:
    from stokesd.daemon.host import Host

Targets = Callable[[StepRequest, Any], Mapping[str, Any]]
"""From a request and the `[simulation]` table: the keys of it that put the target in the beam."""

_FRAME_TIMEOUT_S = 30.0


class _Capture(Tap):
    """Keeps A-lines whose sweeps began after it was made."""

    def __init__(self, lines: int) -> None:
        self.frames: list[Acquisition] = []
        self.failure = ""
        self.done = threading.Event()
        self._missing = lines
        self._since_ns = time.time_ns()
        self._fresh = False

    def acquired(self, acquisition: Acquisition) -> None:
        if self._fresh and not self.done.is_set():
            self.frames.append(acquisition)
            self._missing -= acquisition.data.shape[-2]
            if self._missing <= 0:
                self.done.set()
        self._fresh = acquisition.time_ns >= self._since_ns

    def ended(self, end: RunEnd) -> None:
        if not self.done.is_set():
            self.failure = f"the run ended before there were enough A-lines: {end.reason}"
            self.done.set()

    def objection(self, keys: Sequence[str], setup: Setup) -> str | None:
        if self.done.is_set():
            return None
        return "a step of the calibration is being measured; try again when it is done"


class OctCalibration:
    """Each step that changes the calibration saves a new file, and puts it in force."""

    def __init__(
        self,
        host: Host,
        targets: Targets | None = None,
        resampling: Callable[[], NDArray[Any] | None] = lambda: None,
    ) -> None:
        """`resampling` gives the curve that the rig uses when the calibration has none."""
        self._host, self._targets, self._resampling = host, targets, resampling
        self._busy = threading.Lock()
        self._session: Session | None = None
        self._basis: tuple[Calibration | None, str | None] = None, None
        self.commands = {
            "calibration_steps": Command(Strict, self._steps, read_only=True),
            "calibrate": Command(StepRequest, self._calibrate),
        }

    def status(self) -> Mapping[str, Any]:
        return {}

    def close(self) -> None:
        pass

    @property
    def _input_states(self) -> Any:
        return getattr(self._host.config.processing, "input_states", None)

    def _steps(self, _: Strict) -> Mapping[str, Any]:
        fields, known = StepRequest.model_fields, steps_for(self._input_states)
        if "waveplate" in known and self._goes_on() and self._session:
            due = waveplate_instruction(self._session.next_angle_deg or WAVEPLATE_ANGLES_DEG[0])
            known["waveplate"] = replace(known["waveplate"], instruction=due)
        steps = [
            {
                "name": name,
                "instruction": step.instruction,
                "optional": step.optional,
                "options": {option: fields[option].description for option in step.options},
            }
            for name, step in known.items()
        ]
        return {"steps": steps}

    def _calibrate(self, request: StepRequest) -> Mapping[str, Any]:
        with ExitStack() as held:
            if not self._busy.acquire(blocking=False):
                raise CommandError("refused", "another step of the calibration is being measured")
            held.callback(self._busy.release)
            session = self._current_session()
            session.ensure_ready(request)
            angle = session.next_angle_deg if request.angle_deg is None else request.angle_deg
            with self._target(request.model_copy(update={"angle_deg": angle or 0.0})):
                frames = self._capture(session.steps[request.step].lines)
            records = np.concatenate(
                [in_state_order(f.data, f.meta, self._input_states) for f in frames], axis=-2
            )
            session.meta = frames[0].meta
            session.default_resampling = self._resampling()
            before = session.calibration
            result: dict[str, Any] = {"step": request.step, "path": None}
            result["report"] = session.take(request, records)
            if session.calibration is not before:
                result |= self._use(session.calibration)
            if request.step == "waveplate" and (angle := session.next_angle_deg) is not None:
                result |= {"repeat": True, "instruction": waveplate_instruction(angle)}
            self._host.emit(Notice(subject="calibration", details=result))
            return result

    def _goes_on(self) -> bool:
        """A session ends when somebody puts another calibration in force."""
        calibration, states = self._basis
        return calibration is self._host.setup.calibration and states == self._input_states

    def _current_session(self) -> Session:
        if not (self._session and self._goes_on()):
            setup = self._host.setup
            self._basis = setup.calibration, self._input_states
            self._session = Session(
                self._host.rig.name, setup.format, self._input_states, setup.calibration
            )
        return self._session

    def _use(self, calibration: Calibration) -> dict[str, Any]:
        folder = self._host.config.recording.folder
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"calibration-{calibration.rig}-{datetime.now():%Y%m%d-%H%M%S-%f}.npz"
        calibration.save(path)
        try:
            self._host.use_calibration(calibration)
        except (ValueError, CommandError) as error:
            return {"path": str(path), "not_in_force": str(error)}
        self._basis = calibration, self._input_states
        return {"path": str(path)}

    @contextmanager
    def _target(self, request: StepRequest) -> Iterator[None]:
        host = self._host
        simulated = host.config.devices[host.devices.frame_source.name].driver is None
        if not (self._targets and simulated and request.place_target):
            yield
            return
        changes = self._targets(request, host.config.simulation)
        before = host.config.simulation.model_dump()
        host.changes.apply({f"simulation.{key}": value for key, value in changes.items()})
        try:
            yield
        finally:
            host.changes.apply({f"simulation.{key}": before[key] for key in changes})

    @property
    def _recording(self) -> str:
        return str(self._host.recorder.status()["recording"]["state"])

    def _end_run(self, run_id: str) -> None:
        """Unless another client has since begun a run of its own, or a recording of this one."""
        if (
            (run := self._host.run)
            and run.id == run_id
            and self._recording not in ("armed", "recording")
        ):
            self._host.stop_run("the calibration has its frames")

    def _capture(self, lines: int) -> list[Acquisition]:
        """From the run that is going, or from one made for the purpose."""
        host, capture = self._host, _Capture(lines)
        with ExitStack() as after:
            with host.lock:
                host.attach(capture)
                after.callback(host.detach, capture)
                if host.state == "idle":
                    if self._recording == "armed":
                        raise CommandError(
                            "refused",
                            "the next run is to be recorded, and would be this step's own: "
                            "`stokesd start` or `stokesd record stop` first",
                        )
                    after.callback(self._end_run, host.rig.start(host, None))
            seen = 0
            while not capture.done.wait(_FRAME_TIMEOUT_S):
                if len(capture.frames) == seen:
                    raise CommandError("device", f"no frame came within {_FRAME_TIMEOUT_S:g} s")
                seen = len(capture.frames)
        if capture.failure:
            raise CommandError("device", capture.failure)
        return capture.frames
