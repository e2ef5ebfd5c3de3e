"""Keeps a still beam off the sample: the order of shutter and scanner, and their watchdog."""

import itertools
import math
import time
from collections.abc import Callable
from threading import Event, Thread

from stokesd.drivers.kinds import (
    DeviceError,
    DeviceFault,
    DeviceTimeout,
    FrameSource,
    Interrupted,
    RawFrame,
    Scan,
    Scanner,
    Shutter,
)

_WATCH_S = 0.05
_TICKS_BETWEEN_SHUTTER_QUERIES = 10

Report = Callable[[DeviceError], None]
"""Takes each device that could not be made safe, so that somebody goes on trying."""


class Beam:
    """One spell of light, from `turn_on` until `turn_off` or the first fault.

    In between, the watchdog's threads are the only ones to use the scanner and the shutter. There
    is one for each, so that a scanner that does not answer cannot delay the shutter.
    """

    def __init__(
        self, detector: str, scanner: Scanner | None, shutter: Shutter | None, report: Report
    ) -> None:
        self._report = report
        self._detector = detector
        self._scanner = scanner
        self._shutter = shutter
        self._over = Event()
        self._fault: Exception | None = None
        self._poller = Thread(target=self._poll_scanner, name="scanner-watch", daemon=True)
        self._guard = Thread(target=self._guard_sample, name="beam-watch", daemon=True)
        self._frame_due_at = math.inf
        self._cancel = Event()

    def prepare(self) -> None:
        """Before the detector is armed: a scan that a fault left running must not gate it."""
        if self._shutter:
            self._shutter.block_beam()
        if self._scanner:
            self._scanner.park()

    def turn_on(self, scan: Scan | None, cancel: Event) -> int:
        """Set the beam moving, then let it pass. Returns how many points went by in the dark."""
        try:
            dark = self._light(scan, cancel)
        except BaseException:
            self._make_safe()
            raise
        self._poller.start()
        self._guard.start()
        return dark

    def turn_off(self) -> None:
        """Block the beam, then park. A failure is reported, and raised by the next `read`."""
        self._over.set()
        if self._guard.is_alive():
            self._guard.join()

    def read(self, detector: FrameSource, due_s: float, cancel: Event) -> RawFrame:
        """The next frame. If that takes over `due_s`, or anything fails, the beam is cut."""
        self._frame_due_at, self._cancel = time.monotonic() + due_s, cancel
        try:
            self._raise_fault()
            if cancel.is_set():
                raise Interrupted
            # While it lasts, the watchdog passes `cancel` on, and adds its own reasons.
            frame = detector.read(self._over if self._guard.is_alive() else cancel)
        except (DeviceTimeout, Interrupted):
            self._raise_fault()
            raise
        finally:
            self._frame_due_at = math.inf
        self._raise_fault()
        return frame

    def _raise_fault(self) -> None:
        if self._fault:
            raise self._fault

    def _light(self, scan: Scan | None, cancel: Event) -> int:
        if self._scanner and scan:
            self._scanner.play(scan, cancel)
        if not self._shutter:
            return 0
        self._shutter.pass_beam(cancel)
        return self._scanner.points_played(cancel) if self._scanner else 0

    def _poll_scanner(self) -> None:
        try:
            while self._scanner and not self._over.wait(_WATCH_S):
                self._scanner.points_played(self._over)
        except Interrupted:
            pass
        except Exception as error:
            self._fail(error)

    def _guard_sample(self) -> None:
        try:
            for tick in itertools.count(1):
                if self._over.wait(_WATCH_S):
                    break
                self._check(ask_shutter=tick % _TICKS_BETWEEN_SHUTTER_QUERIES == 0)
        except Exception as error:
            self._fail(error)
        self._make_safe()

    def _check(self, *, ask_shutter: bool) -> None:
        if self._cancel.is_set():
            raise Interrupted
        if self._shutter is None:
            return
        if time.monotonic() > self._frame_due_at:
            problem = "is late with a frame, so the beam was blocked"
            raise DeviceTimeout(self._detector, problem, "Check its trigger and gate")
        if ask_shutter and not self._shutter.passes_beam(Event()):
            raise DeviceFault(self._shutter.name, "closed by itself", "Check its interlock")

    def _make_safe(self) -> None:
        blocked = self._block()
        if self._poller.is_alive():
            self._poller.join()
        if self._scanner and not blocked:
            problem = "keeps scanning, because the beam may still pass"
            self._report(DeviceFault(self._scanner.name, problem))
        elif self._scanner:
            try:
                self._scanner.park()
            except DeviceError as error:
                self._report(DeviceFault(error.device, f"could not park: it {error.problem}"))
                self._fail(error)

    def _block(self) -> bool:
        """Tries twice, since one garbled reply must not leave the beam on."""
        for last in False, True:
            try:
                if self._shutter:
                    self._shutter.block_beam()
            except DeviceError as error:
                self._fail(error)
                if last:
                    problem = f"may still pass the beam: it {error.problem}"
                    self._report(DeviceFault(error.device, problem, "Block the beam by hand"))
            else:
                return True
        return False

    def _fail(self, error: Exception) -> None:
        self._fault = self._fault or error
        self._over.set()
