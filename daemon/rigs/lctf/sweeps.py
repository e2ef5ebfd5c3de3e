"""The commands that start, pause, resume and abort sweeps."""

from __future__ import annotations

import shutil
import threading
import time
from collections.abc import Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from stokesd.daemon.acquisition import Acquisition, Product
from stokesd.daemon.ports import Command, Tap
from stokesd.daemon.recording.disk import ensure_room
from stokesd.daemon.recording.folder import find
from stokesd.daemon.rigs.lctf.engine import Engine
from stokesd.daemon.rigs.lctf.planning import Planner, settle
from stokesd.daemon.rigs.lctf.processor import ESTIMATED, SweepProcessor
from stokesd.daemon.rigs.lctf.schedule import Schedule
from stokesd.daemon.rigs.lctf.settings import LctfProcessing
from stokesd.daemon.rigs.lctf.stage import DeviceStage
from stokesd.daemon.rigs.lctf.unfinished import Unfinished, newest_sweep
from stokesd.drivers.kinds import DeviceError, RawFrame
from stokesd.protocol import CommandError, Fault, Notice, RunEnd
from stokesd.protocol.commands import NoArgs
from stokesd.protocol.recording import Recording
from stokesd.protocol.strict import validate
from stokesd.protocol.sweep import ResumeSweep, StartSweep, SweepEstimate, SweepProgress

if TYPE_CHECKING:
    from stokesd.daemon.host import Host

_PROGRESS_EVERY_S = 0.25
_MAX_PROBLEMS = 20
_STATES = {"completed": "completed", "stopped": "aborted", "failed": "failed"}


@dataclass
class _Source:
    engine: Engine
    devices: list[str]
    earlier: Iterable[RawFrame]
    recording: Path
    end: RunEnd | None = None
    lossless: bool = True
    problems: list[str] = field(default_factory=list)

    def frames(self, cancel: threading.Event) -> Generator[RawFrame, None, None]:
        yield from self.earlier
        yield from self.engine.frames(cancel)

    def progress(self) -> SweepProgress:
        update: dict[str, Any] = {"recording": str(self.recording), "problems": self.problems[:]}
        if self.end:
            update |= {"state": _STATES[self.end.outcome], "remaining_s": 0.0}
        return self.engine.progress().model_copy(update=update)


class Sweeps(Tap):
    def __init__(self, host: Host) -> None:
        self._host = host
        self._source: _Source | None = None
        """Of the sweep that is going, or of the last one."""
        self._continuous: threading.Thread | None = None
        self._announced: tuple[str, float] = ("", 0.0)

    @property
    def commands(self) -> Mapping[str, Command]:
        return {
            "sweep": Command(StartSweep, lambda args: self._sweep(args).model_dump()),
            "sweep_pause": Command(NoArgs, self._pause),
            "sweep_resume": Command(ResumeSweep, lambda args: self._resume(args).model_dump()),
            "sweep_abort": Command(NoArgs, self._abort),
        }

    def status(self) -> Mapping[str, Any]:
        return {"sweep": self._source and self._source.progress().model_dump()}

    def close(self) -> None:
        if self._continuous:
            self._continuous.join()

    def needs(self) -> frozenset[str]:
        return frozenset({"stokes", ESTIMATED})

    def produced(self, acquisition: Acquisition, products: Sequence[Product]) -> None:
        """Somebody who has walked away should not have to find a bad band by looking."""
        assert self._source is not None
        for meta in (product.meta for product in products):
            if meta["problem"] and len(self._source.problems) < _MAX_PROBLEMS:
                message = f"at {meta['wavelength_nm']:g} nm, {meta['problem']}"
                self._source.problems.append(message)
                self._host.emit(Fault(source="sweep", message=message))

    def ended(self, end: RunEnd) -> None:
        self._host.detach(self)
        assert self._source is not None
        self._source.end = end
        self._announce()

    def start(self, frames: int | None) -> str:
        """The configured sweep. With `frames`, it is repeated as often as it takes."""
        host = self._host
        with host.lock:
            planner = self._planner()
            schedule = self._schedule(planner, {})
            if frames:
                schedule = self._schedule(planner, {"repeats": -(-frames // schedule.per_repeat)})
            run = self._launch(planner, schedule, frames=frames).run
            if host.config.acquisition.continuous and not frames:
                self._continuous = threading.Thread(
                    target=self._keep_sweeping, args=[host.interrupt], name="sweeps", daemon=True
                )
                self._continuous.start()
            return cast(str, run)

    def give_way(self) -> None:
        """End continuous sweeping, which only fills the time."""
        if self._continuous and self._continuous.is_alive():
            self._host.stop_run("continuous sweeping gave way to a request")
            self._continuous.join()

    def _keep_sweeping(self, stopped: threading.Event) -> None:
        host, previous = self._host, None
        while (run := host.run) and (source := self._source):
            while not run.wait(60):
                pass
            if not source.end or source.end.outcome != "completed":
                return
            if previous and host.config.acquisition.keep_only_latest:
                shutil.rmtree(previous, ignore_errors=True)
            previous = source.recording
            with host.lock:
                if stopped.is_set():
                    return
                try:
                    planner = self._planner()
                    self._launch(planner, self._schedule(planner, {}))
                except (ValueError, OSError, CommandError, DeviceError) as error:
                    host.emit(Fault(source="sweep", message=f"no further sweep: {error}"))
                    return

    def _planner(self) -> Planner:
        host = self._host
        return Planner(DeviceStage(host.devices), cast(SweepProcessor, host.setup.processor))

    def _schedule(self, planner: Planner, changes: Mapping[str, Any]) -> Schedule:
        return planner.schedule(settle(self._host.config.acquisition, changes, planner.processor))

    def _sweep(self, args: StartSweep) -> SweepEstimate:
        planner = self._planner()
        _, estimate = self._checked(planner, self._schedule(planner, args.plan), 0)
        if args.dry_run:
            return estimate
        self.give_way()
        with self._host.lock:
            planner = self._planner()
            return self._launch(planner, self._schedule(planner, args.plan))

    def _checked(
        self, planner: Planner, schedule: Schedule, done: int
    ) -> tuple[Engine, SweepEstimate]:
        saturation = planner.processor.instrument.saturation
        engine = Engine(schedule, planner.stage, saturation, lambda _: self._announce())
        engine.done = done
        estimate = planner.estimate(engine)
        ensure_room(self._host.recorder.folder, self._host.config.recording, estimate.size_bytes)
        return engine, estimate

    def _launch(
        self,
        planner: Planner,
        schedule: Schedule,
        unfinished: Unfinished | None = None,
        frames: int | None = None,
    ) -> SweepEstimate:
        """The caller holds the host's lock."""
        host, plan = self._host, schedule.plan
        self._ensure_idle()
        engine, estimate = self._checked(planner, schedule, unfinished.done if unfinished else 0)
        if unfinished:
            unfinished.trim()
            path = host.recorder.arm(plan.products, append_to=unfinished.recording.path)
        else:
            attrs = {"sweep": plan.model_dump(mode="json"), "sweep_block": schedule.block}
            path = host.recorder.arm(plan.products, attrs=attrs)
        earlier = unfinished.frames(engine) if unfinished else ()
        last, self._source = self._source, _Source(engine, planner.stage.names, earlier, path)
        host.attach(self)
        try:
            run = host.start_run(
                self._source,
                frames=frames,
                exclusive="a sweep is going",
                first_seq=unfinished.first_seq if unfinished else 0,
            )
        except BaseException:
            host.detach(self)
            host.recorder.disarm()
            self._source = last
            raise
        if estimate.warnings:
            host.emit(Notice(subject="sweep_warnings", details={"warnings": estimate.warnings}))
        return estimate.model_copy(update={"run": run, "recording": str(path)})

    def _ensure_idle(self) -> None:
        if self._host.source is not None:
            going = self._host.exclusive or "a run is going"
            raise CommandError("refused", f"{going}; stop it first")

    def _going(self) -> _Source:
        if self._source is None or self._source is not self._host.source:
            raise CommandError("refused", "no sweep is going")
        return self._source

    def _pause(self, _: NoArgs) -> dict[str, Any]:
        source = self._going()
        source.engine.hold.set()
        return source.progress().model_dump()

    def _abort(self, _: NoArgs) -> dict[str, Any]:
        source = self._going()
        self._host.stop_run("a client aborted the sweep")
        return source.progress().model_dump()

    def _resume(self, args: ResumeSweep) -> SweepEstimate:
        host = self._host
        with host.lock:
            source = self._source
            if source and source is host.source and args.recording in (None, source.recording.stem):
                source.engine.hold.clear()
                where = {"run": host.run and host.run.id, "recording": str(source.recording)}
                return self._planner().estimate(source.engine).model_copy(update=where)
        folder = host.recorder.folder
        path = find(folder, args.recording) if args.recording else newest_sweep(folder)
        self.give_way()
        with host.lock:
            self._ensure_idle()
            unfinished = Unfinished(path)
            adopted = self._adopt(unfinished.recording)
            planner = self._planner()
            schedule = planner.schedule(unfinished.schedule.plan, unfinished.schedule.block)
            estimate = self._launch(planner, schedule, unfinished)
        estimate.warnings += ["the recording's settings and calibration are now in force"] * adopted
        return estimate

    def _adopt(self, recording: Recording) -> bool:
        """A cube is made with one set of settings and one calibration throughout."""
        host = self._host
        if not recording.revisions:
            return False
        if "raw" in recording and recording["raw"].shape[1:] != host.setup.format.shape:
            raise ValueError(f"{recording.id} has frames of another size than the camera now gives")
        processing = validate(LctfProcessing, recording.settings()["processing"], "processing")
        then, now = recording.calibration(), host.setup.calibration
        reports = [calibration and calibration.description() for calibration in (then, now)]
        if processing == host.config.processing and reports[0] == reports[1]:
            return False
        config = host.config.model_copy(update={"processing": processing})
        host.changes.commit(["processing", "calibration"], config, then)
        return True

    def _announce(self) -> None:
        """Every change of state, and otherwise a few times a second."""
        assert self._source is not None
        progress, now = self._source.progress(), time.monotonic()
        if progress.state != self._announced[0] or now > self._announced[1]:
            self._announced = progress.state, now + _PROGRESS_EVERY_S
            self._host.emit(Notice(subject="sweep_progress", details=progress.model_dump()))
