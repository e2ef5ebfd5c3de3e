"""Serves one simulator on its own thread, and applies the faults of the wire."""

import random
import select
import socket
import time
from contextlib import suppress
from threading import Thread
from typing import Any, Self

from stokesd.drivers.kinds import Interrupted, pause
from stokesd.sim.faults import Fault
from stokesd.sim.wire.device import Reply, WireDevice
from stokesd.sim.wire.lines import Line, SocketLine, TerminalLine

_LONGEST_REQUEST = 64 << 20
_SPLIT_PAUSE_S = 0.001
_HOLD_SLICE_S = 0.01
_WIRE_FAULTS = (Fault.SILENCE, Fault.LATE_REPLY, Fault.GARBAGE, Fault.SPLIT_REPLY)


class WireServer:
    """Serves from construction until `close`, on a free loopback port unless told otherwise.

    With `terminal`, a device that has a serial port is served on a pseudo-terminal.
    """

    def __init__(self, device: WireDevice, *, terminal: bool = False, port: int = 0) -> None:
        self.device = device
        device.power_on()
        self.line: Line = TerminalLine() if terminal and device.serial_port else SocketLine(port)
        self.resource = self.line.resource
        self._received = bytearray()
        self._back_at: float | None = None
        self._noise = random.Random(0)
        self._alarm, self._bell = socket.socketpair()
        self._thread = Thread(target=self._serve, name=f"sim-{device.name}", daemon=True)
        self._thread.start()

    @property
    def config(self) -> dict[str, Any]:
        """The `[devices.<name>]` table that points at it."""
        device = self.device
        return {"driver": device.driver, "resource": self.resource, **device.driver_settings()}

    def close(self) -> None:
        self.device.closing.set()
        self._bell.close()
        self._thread.join()
        self._alarm.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _serve(self) -> None:
        try:
            with suppress(Interrupted):
                while not self.device.closing.is_set():
                    self._turn()
        finally:
            self.line.close()

    def _turn(self) -> None:
        watched = [self._alarm.fileno(), *self.line.readable()]
        ready, _, _ = select.select(watched, [], [], self._patience_s())
        if self._back_at is not None and time.monotonic() >= self._back_at:
            self._back_at = None
            self.line.plug()
        data = self.line.receive(ready)
        if data is None or len(self._received) > _LONGEST_REQUEST:
            self._received.clear()
        self._received += data or b""
        self._reply(self.device.unrequested())
        while (request := self.device.take_request(self._received)) is not None:
            self._handle(request)

    def _patience_s(self) -> float | None:
        if self._back_at is not None:
            return max(self._back_at - time.monotonic(), 0.0)
        quiet_s = self.device.quiet_s()
        return None if quiet_s is None else self.device.table.wall_s(max(quiet_s, 0.0))

    def _handle(self, request: bytes) -> None:
        device = self.device
        if gone := device.table.faults.take(device.name, Fault.DISCONNECT):
            self.line.unplug()
            self._received.clear()
            self._back_at = time.monotonic() + gone.duration_s
            device.power_on()
            return
        if device.strikes(Fault.RESET):
            device.power_on()
        self._reply(device.answer(request))

    def _reply(self, reply: Reply) -> None:
        if not reply:
            return
        device = self.device
        parts = [memoryview(p).cast("B") for p in ([reply] if isinstance(reply, bytes) else reply)]
        silence, late, garbage, split = (
            device.table.faults.take(device.name, fault) for fault in _WIRE_FAULTS
        )
        if silence:
            return
        if late:
            due = time.monotonic() + late.duration_s
            while not late.withdrawn and (left_s := due - time.monotonic()) > 0:
                pause(min(left_s, _HOLD_SLICE_S), device.closing)
        if garbage:
            parts = [memoryview(self._garbled(parts))]
        for part in parts:
            step = max(len(part) // 4 if split else len(part), 1)
            for start in range(0, len(part), step):
                if not self._send(part[start : start + step]):
                    return
                if split:
                    pause(_SPLIT_PAUSE_S, device.closing)

    def _garbled(self, parts: list[memoryview]) -> bytes:
        """Noise, with the reply's own line end or prompt, so that it looks complete."""
        tail = bytes(parts[-1][-3:])
        length = min(sum(map(len, parts)), 64)
        noise = bytes(self._noise.randrange(0x80, 0x100) for _ in range(length))
        return noise + tail[len(tail.rstrip(b"\r\n> ")) :]

    def _send(self, data: memoryview) -> bool:
        """False if the host went away first."""
        while data:
            if not (writable := self.line.writable()):
                return False
            try:
                data = data[self.line.send(data) :]
            except BlockingIOError:
                if select.select([self._alarm], writable, [])[0]:
                    raise Interrupted from None
            except OSError:
                return False
        return True
