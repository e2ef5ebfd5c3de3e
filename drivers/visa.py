"""The one link to VISA devices: deadlines, interruption, typed errors and resynchronisation."""

import errno
import os
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event
from typing import NamedTuple

import pyvisa
from pydantic import Field, field_validator
from pyvisa import constants, rname
from pyvisa.resources import MessageBasedResource, SerialInstrument

from stokesd.drivers.kinds import (
    BadReply,
    DeviceDisconnected,
    DeviceFault,
    DeviceTimeout,
    Interrupted,
    Settings,
    Unsupported,
)
from stokesd.drivers.ports import Port, close_resource, port_of

_CHUNK = 1 << 16
_LONGEST_LINE = 1 << 16
_LONGEST_PROBE_REPLY = 512
_CHECK_CABLE = "Check its power, cable and resource string, and that no other program holds it"
_CHECK_PROTOCOL = "Check the baud rate, and that the resource is the device that the driver is for"


class VisaSettings(Settings):
    resource: str
    """Such as `ASRL3::INSTR`, `ASRL/dev/ttyUSB0::INSTR` or `TCPIP::scope::5025::SOCKET`."""
    timeout_s: float = Field(2.0, gt=0, le=3600)
    """How long a reply may take, beyond the time that the request itself needs."""
    visa_library: str = "@py"
    """`@ivi` selects an installed vendor library."""

    @field_validator("resource")
    @classmethod
    def _is_a_resource(cls, resource: str) -> str:
        try:
            rname.parse_resource_name(resource)
        except rname.InvalidResourceName:
            raise ValueError(
                f"{resource!r} is not a VISA resource string. COM3 is 'ASRL3::INSTR', /dev/ttyUSB0 "
                "is 'ASRL/dev/ttyUSB0::INSTR', and a socket is 'TCPIP::host::port::SOCKET'"
            ) from None
        return resource


class Probe(NamedTuple):
    """A harmless request whose reply looks like no other. All that precedes that reply is stale."""

    request: bytes
    reply: bytes
    """A regular expression that matches up to the reply's last byte."""


def _cause(error: Exception) -> str:
    """pyserial's own text repeats the port's name and the code twice."""
    code = getattr(error, "errno", None)
    if code == errno.EWOULDBLOCK:
        return "it is locked"
    return os.strerror(code) if code and code in errno.errorcode else str(error)


class Link:
    """Requests and replies go inside `with link.exchange(cancel):`, which sets their deadline.

    An exchange that fails may leave a reply on its way. The next one first sends the probe and
    discards all up to its answer, so that no request is given the answer to an earlier one.
    """

    def __init__(
        self,
        name: str,
        settings: VisaSettings,
        probe: Probe,
        *,
        baud: int = 9600,
        rts_cts: bool = False,
    ) -> None:
        self.name = name
        self.probe = probe
        self._settings = settings
        self._baud = baud
        self._rts_cts = rts_cts
        self._resource: MessageBasedResource | None = None
        self._open_port: Port | None = None
        self._received = bytearray()
        self._chunk = memoryview(bytearray(_CHUNK))
        self._in_step = self._heard = False
        self._unanswered: Counter[Probe] = Counter()
        self._lost = "is not connected"
        self._cancel = Event()
        self._allowed_s = self._deadline = self._busy_until = 0.0
        self._request = b""

    @property
    def is_open(self) -> bool:
        return self._open_port is not None

    def open(self, cancel: Event) -> bytes:
        """Connect, and return what the probe's pattern matched."""
        self.close()
        settings = self._settings
        try:
            resource = pyvisa.ResourceManager(settings.visa_library).open_resource(
                settings.resource, open_timeout=max(round(settings.timeout_s * 1e3), 1)
            )
            assert isinstance(resource, MessageBasedResource), "it is not message-based"
            self._resource = resource
            if isinstance(resource, SerialInstrument):
                resource.baud_rate = self._baud
                if self._rts_cts:
                    resource.flow_control = constants.ControlFlow.rts_cts
            self._open_port = port_of(resource, settings.timeout_s)
        except Exception as error:  # pyvisa-py raises plain `Exception` too.
            self.close()
            problem = f"cannot open {settings.resource} ({_cause(error)})"
            raise DeviceDisconnected(self.name, problem, _CHECK_CABLE) from error
        try:
            return self.synchronise(cancel)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if self._open_port:
            with suppress(OSError):
                self._open_port.abandon_output()
        resource, self._resource, self._open_port = self._resource, None, None
        self._in_step, self._busy_until, self._lost = False, 0.0, "is not connected"
        self._unanswered.clear()
        self._received.clear()
        if resource is not None:
            close_resource(resource)

    def synchronise(self, cancel: Event) -> bytes:
        """Send the probe, discard all that precedes its reply, and return that reply."""
        self._in_step = False
        # A device may finish an interrupted request before it reads the next.
        self._allow(cancel, max(self._busy_until - time.monotonic(), 0.0))
        with self._typed_errors():
            self._port.abandon_reply()
        answered = len(re.findall(self.probe.reply, self._discard_input()))
        self.write(self.probe.request)
        self._unanswered[self.probe] = max(self._unanswered[self.probe] - answered, 0) + 1
        reply = self._await_probe()
        # Earlier probes were lost, or are answered in front of the last one. They count as
        # unanswered until a good reply to a later request proves that they were lost.
        with suppress(DeviceTimeout):
            while self._unanswered[self.probe]:
                self._allow(cancel, 0.0)
                reply = self._await_probe()
        self._in_step = True
        return reply

    @contextmanager
    def exchange(
        self, cancel: Event, extra_s: float = 0.0, *, keep_input: bool = False
    ) -> Iterator[None]:
        """Allow `timeout_s + extra_s` for all inside. Check replies inside too.

        Input that nobody asked for is discarded first, unless `keep_input`. `DeviceFault` and
        `Unsupported` are taken to come from a reply that was read whole.
        """
        if cancel.is_set():
            raise Interrupted
        if not self._in_step:
            self.synchronise(cancel)
        self._allow(cancel, extra_s)
        self._in_step, self._busy_until = False, time.monotonic() + extra_s
        if not keep_input:
            self._discard_input()
        self._heard = False
        try:
            yield
        except (DeviceFault, Unsupported):
            self._in_step = self.is_open
            raise
        self._in_step, self._busy_until = True, 0.0
        if self._heard:
            del self._unanswered[self.probe]

    def write(self, data: bytes) -> None:
        self._request = data[:40]
        rest = memoryview(data)
        while rest:
            with self._typed_errors():
                rest = rest[self._port.send(rest, self._left_s()) :]

    def write_urgently(self, data: bytes) -> None:
        """Outside an exchange: send a stop at once, even out of step, and ignore its reply."""
        self._in_step = False
        self._allow(Event(), 0.0)
        self.write(data)

    def read_until(self, end: bytes) -> bytes:
        """The reply up to `end`, which is consumed and left off."""
        while (found := self._received.find(end)) < 0:
            if len(self._received) > _LONGEST_LINE:
                raise self.bad_reply(bytes(self._received))
            self._receive_more()
        reply = bytes(self._received[:found])
        del self._received[: found + len(end)]
        return reply

    def read_exactly(self, count: int) -> bytes:
        """A short field. Blocks go through `read_into`."""
        while len(self._received) < count:
            self._receive_more()
        reply = bytes(self._received[:count])
        del self._received[:count]
        return reply

    def read_into(self, buffer: memoryview) -> None:
        """Fill a contiguous buffer, such as `array.data`, whatever bytes the block holds."""
        into = buffer.cast("B")
        done = min(len(self._received), len(into))
        into[:done] = self.read_exactly(done)
        while done < len(into):
            done += self._receive(into[done:], fill=True)

    def ask(
        self, request: bytes, end: bytes, pattern: str, cancel: Event, extra_s: float = 0.0
    ) -> re.Match[str]:
        """A whole exchange, whose reply, stripped of blanks, must match `pattern` in full."""
        with self.exchange(cancel, extra_s):
            self.write(request)
            return self.parse(self.read_until(end), pattern)

    def parse(self, reply: bytes, pattern: str) -> re.Match[str]:
        if match := re.fullmatch(pattern, reply.strip().decode("latin-1"), re.ASCII):
            return match
        raise self.bad_reply(reply)

    def bad_reply(self, reply: bytes) -> BadReply:
        problem = f"answered {self._request!r} with {reply[:60]!r}"
        return BadReply(self.name, problem, _CHECK_PROTOCOL)

    @property
    def _port(self) -> Port:
        if self._open_port is None:
            raise DeviceDisconnected(self.name, self._lost, _CHECK_CABLE)
        return self._open_port

    def _allow(self, cancel: Event, extra_s: float) -> None:
        self._cancel = cancel
        self._allowed_s = self._settings.timeout_s + extra_s
        self._deadline = time.monotonic() + self._allowed_s

    def _left_s(self) -> float:
        if self._cancel.is_set():
            raise Interrupted
        if (left_s := self._deadline - time.monotonic()) > 0:
            return left_s
        problem = f"did not answer {self._request!r} within {self._allowed_s:.3g} s"
        if self._received:
            problem += f", but sent {bytes(self._received[-40:])!r}"
        raise DeviceTimeout(self.name, problem, _CHECK_PROTOCOL if self._received else _CHECK_CABLE)

    def _receive(self, into: memoryview, *, fill: bool) -> int:
        self._heard = True
        with self._typed_errors():
            return self._port.receive(into, self._left_s(), fill=fill)

    def _receive_more(self) -> None:
        self._received += self._chunk[: self._receive(self._chunk, fill=False)]

    def _discard_input(self) -> bytes:
        """Returns the end of it."""
        with self._typed_errors():
            while self._port.has_input():
                del self._received[:-_LONGEST_PROBE_REPLY]
                self._receive_more()
        return self.read_exactly(len(self._received))

    def _await_probe(self) -> bytes:
        while not (match := re.search(self.probe.reply, bytes(self._received))):
            del self._received[:-_LONGEST_PROBE_REPLY]
            self._receive_more()
        del self._received[: match.end()]
        self._unanswered[self.probe] -= 1
        return match[0]

    @contextmanager
    def _typed_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pyvisa.Error) as error:
            self.close()
            self._lost = f"lost the connection to {self._settings.resource} ({_cause(error)})"
            raise DeviceDisconnected(self.name, self._lost, _CHECK_CABLE) from error
