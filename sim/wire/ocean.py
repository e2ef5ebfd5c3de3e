"""An Ocean STS spectrometer speaking the Ocean binary protocol."""

import hashlib
import struct
from typing import Any

import numpy as np

from stokesd.sim.faults import Fault
from stokesd.sim.wire.device import WireDevice

_START, _END = bytes.fromhex("c1c0"), bytes.fromhex("c5c4c3c2")
_PIXELS, _FULL_SCALE = 1024, 16383
_POLYNOMIAL_NM = (633.0, 0.47, 1.2e-5, -2.0e-9)
_RESPONSE, _ACK, _ACK_WANTED, _NACK = 0x1, 0x2, 0x4, 0x8
_UNKNOWN, _BAD_CHECKSUM, _BAD_DATA = 2, 3, 6
_SPECTRUM = 0x00101100


class OceanSimulator(WireDevice):
    """Its spectra are the middle 1024 pixels of the bench's lines, one line after the other."""

    driver = "ocean"

    def power_on(self) -> None:
        self.integration_us = 100_000
        self._taken = 0

    def driver_settings(self) -> dict[str, Any]:
        return {"baud": 460800}

    def take_request(self, received: bytearray) -> bytes | None:
        while (start := received.find(_START)) >= 0 and len(received) >= start + 64:
            size = 44 + int.from_bytes(received[start + 40 : start + 44], "little")
            request = bytes(received[start : start + 64])
            whole = size == 64 and request.endswith(_END)
            del received[: start + (64 if whole else 2)]
            if whole:
                return request
        return None

    def answer(self, request: bytes) -> bytes:
        kind = int.from_bytes(request[8:12], "little")
        if request[22] and request[44:60] != hashlib.md5(request[:44]).digest():
            result: bytes | int = _BAD_CHECKSUM
        elif kind == _SPECTRUM and (self.strikes(Fault.STALL) or self.strikes(Fault.LOST_FRAME)):
            return b""
        else:
            result = self._run(kind, request[24 : 24 + min(request[23], 16)])
        if isinstance(result, int):
            return self._framed(request, _NACK, result, b"")
        acknowledged = _ACK if request[4] & _ACK_WANTED else 0
        return self._framed(request, acknowledged, 0, result) if result or acknowledged else b""

    def _run(self, kind: int, data: bytes) -> bytes | int:
        """The reply's data, or an error code."""
        number = int.from_bytes(data, "little")
        match kind:
            case 0x00000100:
                return b"SIM00001"
            case 0x00110010 if len(data) == 4 and 10 <= number <= 85_000_000:
                self.integration_us = number
                return b""
            case 0x00110110 if data == b"\0":
                return b""
            case 0x00180100:
                return bytes([len(_POLYNOMIAL_NM)])
            case 0x00180101 if number < len(_POLYNOMIAL_NM):
                return struct.pack("<f", _POLYNOMIAL_NM[number])
            case 0x00110010 | 0x00110110 | 0x00180101:
                return _BAD_DATA
        return self._spectrum() if kind == _SPECTRUM else _UNKNOWN

    def _spectrum(self) -> bytes:
        exposure_s, start_s = self.integration_us / 1e6, self.table.now_s()
        self.table.sleep(exposure_s, self.closing)
        frame = self.table.frame(self._taken, exposure_s, start_s)
        lines = frame.reshape(-1, frame.shape[-1])
        line = lines[self._taken % len(lines), max(frame.shape[-1] - _PIXELS, 0) // 2 :][:_PIXELS]
        self._taken += 1
        counts = np.zeros(_PIXELS, "<u2")
        counts[: len(line)] = np.clip(line, 0, _FULL_SCALE)
        if self.strikes(Fault.SATURATION):
            counts[:] = _FULL_SCALE
        return counts.tobytes()

    @staticmethod
    def _framed(request: bytes, flags: int, error: int, data: bytes) -> bytes:
        inline, payload = (data, b"") if len(data) <= 16 else (b"", data)
        body = b"".join(
            [
                request[:4],
                struct.pack("<HH", _RESPONSE | flags, error),
                request[8:23],
                bytes([len(inline)]),
                inline.ljust(16, b"\0"),
                struct.pack("<I", len(payload) + 20),
                payload,
            ]
        )
        return body + (hashlib.md5(body).digest() if request[22] else bytes(16)) + _END
