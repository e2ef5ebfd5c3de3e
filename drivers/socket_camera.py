"""The camera that `stokesd sim` serves, which sees the same table as the wire-level devices.

Real cameras have no such protocol; docs/simulation/wire.md describes this one.
"""

import math
import time
from dataclasses import replace
from threading import Event

import numpy as np

from stokesd.drivers.kinds import (
    DeviceFault,
    DeviceTimeout,
    FrameFormat,
    Identity,
    Kind,
    RawFrame,
    ensure_can_expose,
)
from stokesd.drivers.visa import Link, Probe, VisaSettings

_REAL = r"(\d{1,12}(?:\.\d{1,20})?(?:e[+-]\d\d)?)"
_FORMAT = rf"FORMAT (\d{{1,4}}) (\d{{1,5}}) (<u2|\|u1|<f4) {_REAL} {_REAL} {_REAL}"
_TIMING = rf"TIMING {_REAL} {_REAL}"
_FRAME = r"FRAME (\d{1,18}) (\d{1,19}) (\d{1,10})|WAIT|IDLE"
_SLOWEST_BYTES_PER_S = 10e6


class SocketCameraSettings(VisaSettings):
    exposure_s: float | None = None


class SocketCamera:
    kind = Kind.CAMERA
    Settings = SocketCameraSettings
    dead_time = False

    def __init__(self, name: str, settings: SocketCameraSettings) -> None:
        self.name = name
        self._settings = settings
        self._link = Link(name, settings, Probe(b"ID?\n", rb"STOKESD CAMERA [0-9A-Z]+\n"))
        self._wanted_s = settings.exposure_s
        self._expected: int | None = None
        self.format = FrameFormat((0, 0), "<u2")
        self.exposure_limits_s = (0.0, math.inf)
        self.exposure_s = self.frame_rate_hz = math.nan

    def open(self, cancel: Event) -> Identity:
        self.close()
        serial = self._link.open(cancel).split()[-1].decode()
        try:
            height, width, dtype, top, shortest, longest = self._ask("FORMAT?", _FORMAT, cancel)
            clip = (0, float(top)) if float(top) else None
            self.format = FrameFormat((int(height), int(width)), dtype, clip)
            self.exposure_limits_s = (float(shortest), float(longest))
            self._time("STOP", cancel)
            if self._wanted_s is not None:
                self.set_exposure(self._wanted_s)
        except BaseException:
            self.close()
            raise
        limits = {"exposure_s": list(self.exposure_limits_s)}
        return Identity("stokesd", "socket camera", serial, simulated=True, limits=limits)

    def close(self) -> None:
        self.stop()
        self._link.close()

    def ping(self, cancel: Event) -> None:
        self._begin("STOP", cancel)
        self.stop()

    def set_exposure(self, exposure_s: float) -> float:
        ensure_can_expose(self, exposure_s, in_series=self._expected is not None)
        self._time(f"EXPOSE {exposure_s}", Event())
        self._wanted_s = exposure_s
        return self.exposure_s

    def start(self) -> None:
        self._begin("START FREE", Event())

    def start_gated(self) -> None:
        self._begin("START GATED", Event())

    def snap(self, cancel: Event) -> RawFrame:
        try:
            self._begin("START SINGLE", cancel)
            return self.read(cancel)
        finally:
            self.stop()

    def read(self, cancel: Event) -> RawFrame:
        if self._expected is None:
            raise DeviceFault(self.name, "is not acquiring", "Start it first")
        allowed_s = self._settings.timeout_s + 5 / self.frame_rate_hz
        deadline = time.monotonic() + allowed_s
        while (fetched := self._fetch(cancel)) is None:
            if time.monotonic() > deadline:
                problem = f"delivered no frame within {allowed_s:.3g} s"
                raise DeviceTimeout(self.name, problem, "Check its trigger")
        number, frame = fetched
        lost, self._expected = number - self._expected, number + 1
        return replace(frame, lost_before=lost)

    def stop(self) -> None:
        """The simulator draws only the frames that are fetched, so it need not be told."""
        self._expected = None

    def _ask(self, request: str, pattern: str, cancel: Event) -> tuple[str, ...]:
        return self._link.ask(request.encode() + b"\n", b"\n", pattern, cancel).groups()

    def _time(self, request: str, cancel: Event) -> None:
        exposure_s, rate_hz = map(float, self._ask(request, _TIMING, cancel))
        if not rate_hz:
            raise self._link.bad_reply(b"a frame rate of 0")
        self.exposure_s, self.frame_rate_hz = exposure_s, rate_hz

    def _begin(self, request: str, cancel: Event) -> None:
        exposure_s = self.exposure_s
        self._time(request, cancel)
        if self.exposure_s != exposure_s:
            self._link.close()
            raise DeviceFault(self.name, "was reset, and has lost its exposure", "Open it again")
        self._expected = 0

    def _fetch(self, cancel: Event) -> tuple[int, RawFrame] | None:
        link = self._link
        data = np.empty(self.format.shape, self.format.dtype)
        with link.exchange(cancel, data.nbytes / _SLOWEST_BYTES_PER_S):
            link.write(b"FRAME?\n")
            reply = link.parse(link.read_until(b"\n"), _FRAME)
            if reply[0] == "WAIT":
                return None
            if reply[0] == "IDLE":
                raise DeviceFault(self.name, "was reset in the middle of a series", "Open it again")
            number, time_ns, length = map(int, reply.groups())
            if length != data.nbytes or number < (self._expected or 0):
                raise link.bad_reply(reply[0].encode())
            link.read_into(data.data)
            link.parse(link.read_until(b"\n"), "")
        return number, RawFrame(data, time_ns, meta={"exposure_s": self.exposure_s})
