"""An Ocean STS spectrometer on a serial line, as a line camera that is read line by line."""

import hashlib
import itertools
import math
import struct
import time
from threading import Event

import numpy as np
from pydantic import Field

from stokesd.drivers.kinds import (
    BadReply,
    DeviceFault,
    FrameFormat,
    Identity,
    Kind,
    RawFrame,
    Unsupported,
    ensure_can_expose,
)
from stokesd.drivers.visa import Link, Probe, VisaSettings
from stokesd.drivers.visa_driver import VisaDriver

_HEADER = struct.Struct("<2s3H2I6x2B16sI")
_START, _END, _VERSION = b"\xc1\xc0", b"\xc5\xc4\xc3\xc2", 0x1100
_FOOTER_SIZE, _LONGEST_PAYLOAD = 20, 1 << 16
_ACK_WANTED, _REFUSED = 0x04, 0x08 | 0x10
_SERIAL, _SPECTRUM, _INTEGRATION, _TRIGGER = 0x00000100, 0x00101100, 0x00110010, 0x00110110
_COEFFICIENT_COUNT, _COEFFICIENT = 0x00180100, 0x00180101
_ERRORS = {
    2: "unknown message",
    3: "bad checksum",
    5: "wrong length",
    6: "bad data",
    7: "not ready",
}
_PIXELS, _FULL_SCALE = 1024, 16383
_BITS_PER_BYTE = 10


def _md5(message: bytes) -> bytes:
    return hashlib.md5(message, usedforsecurity=False).digest()


def request(kind: int, data: bytes = b"", *, tag: int = 0, ack: bool, md5: bool) -> bytes:
    """A message of the Ocean binary protocol, with at most 16 bytes of data."""
    flags = _ACK_WANTED if ack else 0
    header = _HEADER.pack(_START, _VERSION, flags, 0, kind, tag, md5, len(data), data, _FOOTER_SIZE)
    return header + (_md5(header) if md5 else bytes(16)) + _END


class OceanSettings(VisaSettings):
    baud: int = Field(9600, gt=0)
    exposure_s: float = Field(0.01, ge=1e-5, le=85)
    lines: int = Field(1, ge=1, le=4096)
    """Spectra in a frame."""
    checksum: bool = True
    """Sign requests with MD5. A reply's checksum is verified whenever it has one."""


class Ocean(VisaDriver):
    kind = Kind.CAMERA
    Settings = OceanSettings
    exposure_limits_s = (1e-5, 85.0)
    frame_rate_hz: float | None = None

    def __init__(self, name: str, settings: OceanSettings) -> None:
        probe = Probe(
            request(_SERIAL, ack=False, md5=settings.checksum),
            rb"(?s)\xc1\xc0.{6}\x00\x01\x00\x00\x00{4}.{44,108}?" + _END,
        )
        super().__init__(Link(name, settings, probe, baud=settings.baud))
        self._settings = settings
        self._tags = itertools.cycle(range(1, 1 << 16))
        self.exposure_s = settings.exposure_s
        self.format = FrameFormat((settings.lines, _PIXELS), "<u2", (0, _FULL_SCALE))

    def set_exposure(self, exposure_s: float) -> float:
        """The STS cannot be asked for its exposure; this is the one that it acknowledged."""
        ensure_can_expose(self, exposure_s, in_series=False)
        self._integrate(exposure_s, Event())
        return self.exposure_s

    def ping(self, cancel: Event) -> None:
        self._ask(_SERIAL, b"", None, cancel)

    def start(self) -> None:
        """Each spectrum is taken on request, so there is nothing to start or stop."""

    stop = start

    def snap(self, cancel: Event) -> RawFrame:
        self._integrate(self.exposure_s, cancel)  # A reset would otherwise go unnoticed.
        lines = b"".join(self._spectrum(cancel) for _ in range(self._settings.lines))
        data = np.frombuffer(lines, self.format.dtype).reshape(self.format.shape)
        return RawFrame(data, time.time_ns(), meta={"exposure_s": self.exposure_s})

    read = snap

    def _prepare(self, greeting: bytes, cancel: Event) -> Identity:
        serial = self._ask(_SERIAL, b"", None, cancel).split(b"\0")[0].decode("latin-1")
        self._ask(_TRIGGER, b"\0", 0, cancel)
        (count,) = self._ask(_COEFFICIENT_COUNT, b"", 1, cancel)
        polynomial = [
            struct.unpack("<f", self._ask(_COEFFICIENT, bytes([order]), 4, cancel))[0]
            for order in range(count)
        ]
        if not polynomial or not all(map(math.isfinite, polynomial)):
            problem = f"has the wavelength polynomial {polynomial}"
            raise DeviceFault(self.name, problem, "Have it calibrated")
        self._integrate(self.exposure_s, cancel)
        ends_nm = np.polynomial.polynomial.polyval([0, _PIXELS - 1], polynomial).tolist()
        acquisition = {"samples": _PIXELS, "wavelength_polynomial_nm": polynomial}
        self.format = FrameFormat(self.format.shape, "<u2", self.format.clip, acquisition)
        limits = {"range_nm": ends_nm, "exposure_s": list(self.exposure_limits_s)}
        return Identity("Ocean Optics", "STS", serial, "", serial.startswith("SIM"), limits)

    def _integrate(self, exposure_s: float, cancel: Event) -> None:
        microseconds = round(exposure_s * 1e6)
        self._ask(_INTEGRATION, struct.pack("<I", microseconds), 0, cancel)
        self.exposure_s = microseconds / 1e6

    def _spectrum(self, cancel: Event) -> bytes:
        transfer_s = 2 * _PIXELS * _BITS_PER_BYTE / self._settings.baud
        data = self._ask(_SPECTRUM, b"", None, cancel, 2 * self.exposure_s + transfer_s)
        if len(data) != 2 * _PIXELS:
            problem = f"sent a spectrum of {len(data)} bytes"
            raise Unsupported(self.name, problem, "The driver knows the STS, which sends 2048")
        if np.frombuffer(data, "<u2").max() > _FULL_SCALE:
            raise BadReply(self.name, "sent counts beyond 14 bits", "Check the cable")
        return data

    def _ask(
        self, kind: int, data: bytes, size: int | None, cancel: Event, extra_s: float = 0.0
    ) -> bytes:
        """The reply's data, of `size` bytes if given. A size of 0 asks for an acknowledgement."""
        link, tag = self._link, next(self._tags)
        with link.exchange(cancel, extra_s):
            link.write(request(kind, data, tag=tag, ack=size == 0, md5=self._settings.checksum))
            header = link.read_exactly(_HEADER.size)
            start, _, flags, error, *about, signed, used, inline, rest = _HEADER.unpack(header)
            payload_size = rest - _FOOTER_SIZE
            if start != _START or about != [kind, tag] or not 0 <= payload_size <= _LONGEST_PAYLOAD:
                raise link.bad_reply(header)
            payload, footer = link.read_exactly(payload_size), link.read_exactly(_FOOTER_SIZE)
            if footer[16:] != _END or (signed and footer[:16] != _md5(header + payload)):
                raise link.bad_reply(header)
            if flags & _REFUSED:
                problem = f"refused message {kind:#010x} ({_ERRORS.get(error, f'error {error}')})"
                raise DeviceFault(self.name, problem, "Check that it is an STS")
            reply: bytes = payload or inline[:used]
            if size is not None and len(reply) != size:
                raise link.bad_reply(reply)
            return reply
