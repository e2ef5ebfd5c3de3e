"""A detector, a scanner and a shutter, run as one source of frames that know their place."""

import math
from threading import Event
from typing import cast

import numpy as np

from stokesd.daemon.beam import Beam, Report
from stokesd.daemon.devices import Devices
from stokesd.daemon.scan_pattern import ScanPattern, ScanPlan
from stokesd.daemon.stream import Stream
from stokesd.drivers.kinds import (
    DeviceFault,
    FrameFormat,
    FrameSource,
    GatedSource,
    Identity,
    Kind,
    RawFrame,
    Scanner,
    Shutter,
    Unsupported,
    pause,
)

_FIRST_LEAD_S, _LONGEST_LEAD_S = 0.1, 5.0
_GATE_MARGIN_S = 0.02
_MOST_RESTARTS = 3


def scanned_stream(devices: Devices, pattern: ScanPattern) -> Stream:
    """The source of one run of an OCT rig. A replayed file moves nothing."""
    detector = devices.frame_source
    if devices.slots[detector.name].config.kind == Kind.REPLAY:
        return Stream(detector)
    scanner = cast(Scanner | None, devices.find(Kind.SCANNER))
    shutter = cast(Shutter | None, devices.find(Kind.SHUTTER))
    stream = Stream(scanned(detector, scanner, shutter, pattern, devices.faulted))
    stream.devices = tuple(device.name for device in (detector, scanner, shutter) if device)
    return stream


def rehearse(devices: Devices, pattern: ScanPattern) -> ScanPlan | None:
    """Raise what would keep the open devices from scanning, and move nothing."""
    scanner, detector = cast(Scanner | None, devices.find(Kind.SCANNER)), devices.frame_source
    if scanner is None or devices.slots[detector.name].config.kind == Kind.REPLAY:
        return None
    gated, plan = _planned(detector, scanner, pattern)
    if gated.dead_time:
        for line in {0, plan.lines - 1}:
            scanner.ensure_playable(plan.single(line, 0))
    else:
        scanner.ensure_playable(plan.continuous(0))
    try:
        gated.start_gated()
    finally:
        gated.stop()
    return plan


def scanned(
    detector: FrameSource,
    scanner: Scanner | None,
    shutter: Shutter | None,
    pattern: ScanPattern,
    report: Report,
) -> FrameSource:
    """The detector, run together with its scanner and shutter if it has any.

    All three are already open. The beam comes on with the first `read`, and goes off with `stop`
    or with any error.
    """
    if scanner is None:
        return _Shuttered(detector, shutter, pattern.stall_s, report) if shutter else detector
    gated, plan = _planned(detector, scanner, pattern)
    return (_Stepped if gated.dead_time else _Continuous)(gated, scanner, shutter, plan, report)


def _planned(
    detector: FrameSource, scanner: Scanner, pattern: ScanPattern
) -> tuple[GatedSource, ScanPlan]:
    if not isinstance(detector, GatedSource) or detector.frame_rate_hz is None:
        raise Unsupported(detector.name, "cannot follow a scanner", f"Remove {scanner.name}")
    a_lines = detector.format.shape[-2]
    return detector, ScanPlan(pattern, a_lines, a_lines * detector.frame_rate_hz)


class _Shuttered:
    """Passes the beam only while frames are coming."""

    def __init__(
        self, detector: FrameSource, shutter: Shutter | None, stall_s: float, report: Report
    ) -> None:
        self._report = report
        self.name = detector.name
        self._detector = detector
        self._shutter = shutter
        self._stall_s = stall_s
        self._beam: Beam | None = None

    @property
    def format(self) -> FrameFormat:
        return self._detector.format

    @property
    def frame_rate_hz(self) -> float | None:
        return self._detector.frame_rate_hz

    def open(self, cancel: Event) -> Identity:
        return self._detector.open(cancel)

    def close(self) -> None:
        self.stop()
        self._detector.close()

    def start(self) -> None:
        self.stop()

    def read(self, cancel: Event) -> RawFrame:
        try:
            return self._next(cancel)
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        beam, self._beam = self._beam, None
        if beam:
            beam.turn_off()
        self._detector.stop()

    def _next(self, cancel: Event) -> RawFrame:
        if self._beam is None:
            self._beam = Beam(self.name, None, self._shutter, self._report)
            self._beam.turn_on(None, cancel)
            self._detector.start()
        return self._fetch(cancel)

    def _fetch(self, cancel: Event) -> RawFrame:
        assert self._beam
        due_s = 1 / (self.frame_rate_hz or math.inf) + self._stall_s
        # The transfer from a detector with dead time takes as long as it takes.
        slow = getattr(self._detector, "dead_time", False)
        return self._beam.read(self._detector, math.inf if slow else due_s, cancel)


class _Scanned(_Shuttered):
    """The scan starts a little early, so that the shutter is open by the first frame wanted."""

    _detector: GatedSource

    def __init__(
        self,
        detector: GatedSource,
        scanner: Scanner,
        shutter: Shutter | None,
        plan: ScanPlan,
        report: Report,
    ) -> None:
        super().__init__(detector, shutter, plan.pattern.stall_s, report)
        self._scanner = scanner
        self._plan = plan
        self._lead = math.ceil(_FIRST_LEAD_S * self.frame_rate_hz) if shutter else 0
        self._wanted = 0

    @property
    def frame_rate_hz(self) -> float:
        return self._plan.rate_hz / self._plan.period

    def start(self) -> None:
        """A second start goes on with the next volume, so that none repeats within a run."""
        super().start()
        self._wanted += -self._wanted % self._plan.lines

    def _begin(self, cancel: Event) -> Beam:
        """Start the scan `_lead` lines before the wanted one; earlier if the shutter needs it."""
        plan = self._plan
        while True:
            self.stop()
            if self._detector.dead_time:
                scan = plan.single(self._wanted, self._lead)
            else:
                scan = plan.continuous(self._wanted - self._lead)
            self._beam = Beam(self.name, self._scanner, self._shutter, self._report)
            self._beam.prepare()
            self._detector.start_gated()
            dark = self._beam.turn_on(scan, cancel)
            if dark <= (self._lead + 1) * plan.period - plan.a_lines:
                return self._beam
            if self._shutter and dark / plan.rate_hz > _LONGEST_LEAD_S:
                problem = f"took over {_LONGEST_LEAD_S:g} s to open"
                raise DeviceFault(self._shutter.name, problem, "Check its controller")
            self._lead = math.ceil(2 * dark / plan.period)

    def _placed(self, frame: RawFrame, number: int, lost: int) -> RawFrame:
        data = np.flip(frame.data, axis=-2).copy() if self._plan.backward(number) else frame.data
        self._wanted = number + 1
        meta = {**frame.meta, **self._plan.position(number)}
        return RawFrame(data, frame.time_ns, lost, meta)


class _Continuous(_Scanned):
    """The detector takes every gate, so its count of frames, lost ones too, gives the line."""

    _number = 0

    def _next(self, cancel: Event) -> RawFrame:
        interrupted = restarts = 0
        while True:
            if self._beam is None:
                self._begin(cancel)
                self._number = self._wanted - self._lead - 1
            frame = self._fetch(cancel)
            if frame.meta.get("rearmed"):
                # Nobody knows how many gates it missed: scan again from the line that is due.
                interrupted += frame.lost_before + 1
                if (restarts := restarts + 1) > _MOST_RESTARTS:
                    problem = f"overflowed in {restarts} scans in a row"
                    raise DeviceFault(self.name, problem, "Lower the rate of data")
                self.stop()
                continue
            self._number += frame.lost_before + 1
            if self._number >= self._wanted:
                lost = interrupted + self._number - self._wanted
                return self._placed(frame, self._number, lost)


class _Stepped(_Scanned):
    """A detector with dead time cannot count gates, so each of its frames is a scan of its own."""

    def _next(self, cancel: Event) -> RawFrame:
        beam = self._begin(cancel)
        pause((self._lead + 2) / self.frame_rate_hz + _GATE_MARGIN_S, cancel)
        beam.turn_off()
        frame = self._fetch(cancel)
        return self._placed(frame, self._wanted, frame.lost_before)
