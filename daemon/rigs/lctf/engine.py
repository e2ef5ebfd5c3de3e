"""Carrying out a schedule, step by step."""

import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from itertools import accumulate, count
from threading import Event
from typing import Any

from stokesd.daemon.rigs.lctf.exposure import Exposures
from stokesd.daemon.rigs.lctf.schedule import Schedule, Step
from stokesd.daemon.rigs.lctf.stage import Stage
from stokesd.drivers.kinds import (
    DeviceDisconnected,
    DeviceError,
    DeviceTimeout,
    RawFrame,
    Unsupported,
    pause,
)
from stokesd.protocol.sweep import SweepProgress

_POLL_S = 0.05
_FIRST_BACK_OFF_S, _LONGEST_BACK_OFF_S = 0.25, 8.0
RECONNECT_S = 30.0
"""How long each retry waits for an absent device. A USB port alone takes seconds to come back."""
_EXPOSURE_TRIALS = 12
_DARKS_EACH = 2


class Engine:
    """`frames` runs on one thread; `progress` and `hold` may be used from any."""

    def __init__(
        self,
        schedule: Schedule,
        stage: Stage,
        saturation: float | None,
        report: Callable[[SweepProgress], None] = lambda progress: None,
    ) -> None:
        self.schedule, self._plan, self._stage = schedule, schedule.plan, stage
        self.exposures = Exposures(self._plan, stage.exposure_limits_s, saturation)
        self._report = report
        self.hold = Event()
        """While set, the sweep waits before its next step."""
        self.done = 0
        """Raise it before the start to go on with an earlier sweep."""
        self._state: Any = "running"
        self._retries = 0
        self._failures: Counter[str] = Counter()
        """By device, since the last step that succeeded."""
        self._broken = False
        self._position: dict[str, Any] = {"wavelength_nm": None, "waveplate_deg": None}
        self._planned_s, self._taken_s, self._wake_at = 0.0, 0.0, 0.0

        average = self._plan.average
        times = [
            move_s + average * self.exposures[schedule[index * average].band]
            for index, move_s in enumerate(schedule.move_times_s(stage.move_s))
        ]
        self._reached_s = [0.0, *accumulate(times)]
        """The planned time within a repeat, after each position."""

    @property
    def dark_exposures_s(self) -> list[float]:
        """Of one set of darks: the shortest and the longest, between which the dark is linear."""
        wanted = self._stage.blocks_beam and self._plan.dark_interval_s
        return sorted({*self.exposures.range_s}) * _DARKS_EACH if wanted else []

    @property
    def repeat_s(self) -> float:
        """The planned time of one repeat's steps."""
        return self._reached_s[-1]

    def remaining_s(self) -> float:
        """The plan's times for what is left, scaled by how well they have held so far."""
        repeat, within = divmod(self.done, self.schedule.per_repeat)
        later = self._plan.repeats - repeat - 1
        if later < 0:
            return 0.0
        pace = self._taken_s / self._planned_s if self._planned_s else 1.0
        whole, spent = self.repeat_s * pace, self._time_to(within) * pace
        darks = sum(self.dark_exposures_s)
        left = later * max(whole + darks, self._plan.interval_s) + whole - spent
        return left + darks * (within == 0) + max(self._wake_at - time.monotonic(), 0)

    def progress(self) -> SweepProgress:
        pausing = self.hold.is_set() and self._state == "running"
        return SweepProgress(
            state="pausing" if pausing else self._state,
            done=self.done,
            total=len(self.schedule),
            repeat=min(self.done // self.schedule.per_repeat, self._plan.repeats - 1),
            repeats=self._plan.repeats,
            remaining_s=self.remaining_s(),
            retries=self._retries,
            **self._position,
        )

    def frames(self, cancel: Event) -> Generator[RawFrame, None, None]:
        """After any break, be it a crash, a pause or a recovery, come darks and a bridge."""
        plan, per_repeat = self._plan, self.schedule.per_repeat
        self._broken, darks_due, repeat_began = True, 0.0, None
        with self._stage.in_use():
            while self.done < len(self.schedule):
                step, within = self.schedule[self.done], self.done % per_repeat
                self._wait(cancel)
                if not within or repeat_began is None:
                    repeat_began = time.monotonic()
                if not within or self._broken or time.monotonic() >= darks_due:
                    yield from self.darks(step, self.dark_exposures_s, cancel)
                    darks_due = time.monotonic() + (plan.dark_interval_s or 0)
                if within and self._broken:
                    last = self.schedule[self.done - 1]
                    frame = self._expose(last, self.exposures[last.band], True, cancel)
                    yield _tagged(frame, {**last.meta(), "role": "bridge", "step": -1})
                began, self._broken = time.monotonic(), False
                frame = self._take(step, cancel)
                if within and self._broken:
                    continue
                if within:
                    self._planned_s += self._time_to(within + 1) - self._time_to(within)
                    self._taken_s += time.monotonic() - began
                self.done, self._broken = self.done + 1, False
                self._failures.clear()
                self._position = {key: frame.meta[key] for key in self._position}
                if within + 1 == per_repeat:
                    self._wake_at = repeat_began + plan.interval_s
                yield frame
                self._report(self.progress())

    def darks(self, step: Step, exposures_s: list[float], cancel: Event) -> Iterator[RawFrame]:
        """One set of darks, taken where `step` will be."""
        for part, exposure_s in enumerate(exposures_s):
            frame = self._expose(step, exposure_s, False, cancel)
            place = {"step": -1, "band": -1, "visit": -1, "part": part, "parts": len(exposures_s)}
            yield _tagged(frame, {**step.meta(), **place, "role": "dark"})

    def _time_to(self, steps: int) -> float:
        position, shots = divmod(steps, self._plan.average)
        start, end = self._reached_s[position], self._reached_s[position + bool(shots)]
        return start + (end - start) * shots / self._plan.average

    def _wait(self, cancel: Event) -> None:
        """Sit out a pause, or the time between repeats."""
        while (held := self.hold.is_set()) or time.monotonic() < self._wake_at:
            if self._state == "running":
                self._stage.rest()
            self._broken = True
            self._enter("paused" if held else "waiting")
            pause(_POLL_S if held else min(_POLL_S, self._wake_at - time.monotonic()), cancel)
        self._enter("running")

    def _enter(self, state: str) -> None:
        if state != self._state:
            self._state = state
            self._report(self.progress())

    def _take(self, step: Step, cancel: Event) -> RawFrame:
        for _ in range(_EXPOSURE_TRIALS):
            frame = self._expose(step, self.exposures[step.band], True, cancel)
            if self.exposures.suits(step.band, frame.data, first=step.part == 0):
                break
        return _tagged(frame, step.meta())

    def _expose(self, step: Step, exposure_s: float, beam: bool, cancel: Event) -> RawFrame:
        """Each device has its own retries, since a USB hub drops several at once."""
        failures, fault = self._failures, None
        while True:
            try:
                if fault:
                    self._recover(fault, cancel)
                return self._stage.expose(step, exposure_s, beam, cancel)
            except DeviceError as error:
                if isinstance(error, Unsupported) or failures[error.device] == self._plan.retries:
                    raise
                _back_off(failures[error.device], cancel)
                failures[error.device] += 1
                fault, self._broken = error, True
                self._retries += 1

    def _recover(self, fault: DeviceError, cancel: Event) -> None:
        deadline = time.monotonic() + RECONNECT_S
        for attempt in count():
            try:
                self._stage.recover(fault, cancel)
                break
            except (DeviceDisconnected, DeviceTimeout) as error:
                if time.monotonic() > deadline:
                    raise
                fault = error
            self._stage.rest()
            _back_off(min(attempt, 3), cancel)


def _back_off(failures: int, cancel: Event) -> None:
    pause(min(_FIRST_BACK_OFF_S * 2**failures, _LONGEST_BACK_OFF_S), cancel)


def _tagged(frame: RawFrame, meta: dict[str, Any]) -> RawFrame:
    """The time goes into `meta` too, since a replayed frame gets a new `time_ns`."""
    middle_s = frame.time_ns / 1e9 - frame.meta["exposure_s"] / 2
    return replace(frame, meta={**frame.meta, **meta, "exposed_at_s": middle_s})
