"""The serial bus that up to sixteen Elliptec units share. One request is in flight at a time."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event, Lock
from typing import ClassVar

from stokesd.drivers.kinds import DeviceError, DeviceTimeout, Interrupted, Unsupported
from stokesd.drivers.visa import Link, Probe, VisaSettings
from stokesd.drivers.visa_driver import became_true

_TURN_TIMEOUT_S = 120.0
_BUTTON_REPORT = re.compile(rb"[0-9A-F]B[SO][0-9A-F]+")


def _probe(address: str) -> Probe:
    # The line end makes every unit drop a request that it has half received.
    return Probe(f"\r{address}in".encode(), address.encode() + rb"IN[0-9A-Za-z]{30}\r\n")


class Bus:
    _by_resource: ClassVar[dict[str, "Bus"]] = {}
    _joining: ClassVar[Lock] = Lock()

    def __init__(self, settings: VisaSettings) -> None:
        self._resource = settings.resource
        self._link = Link("", settings, _probe("0"))
        self._names: dict[str, str] = {}
        self._turn = Lock()
        self._moving_until: float | None = None

    @classmethod
    def join(cls, name: str, address: str, settings: VisaSettings) -> "Bus":
        """The bus on that resource. The first unit to join sets its time-out."""
        with cls._joining:
            bus = cls._by_resource.setdefault(settings.resource, cls(settings))
            if address in bus._names:
                problem = f"has the bus address {address}, as does {bus._names[address]}"
                raise Unsupported(name, problem, "Give each unit its own address")
            bus._names[address] = name
            return bus

    def leave(self, address: str) -> None:
        with suppress(DeviceError), self._taken(address, Event()):
            pass  # Whoever opens the port next must not find a move under way.
        with self._joining:
            del self._names[address]
            if not self._names:
                del self._by_resource[self._resource]
                self._link.close()

    def identify(self, address: str, cancel: Event) -> bytes:
        with self._taken(address, cancel) as link:
            return link.synchronise(cancel) if link.is_open else link.open(cancel)

    def ask(
        self, address: str, request: str, pattern: str, cancel: Event, move_s: float = 0.0
    ) -> re.Match[str]:
        """A move is answered when it ends, within `move_s`, and cannot be stopped."""
        with self._taken(address, cancel) as link, link.exchange(cancel, move_s):
            link.write(f"{address}{request}".encode())
            moving_until = time.monotonic() + move_s
            try:
                return link.parse(self._reply(), f"{address}(?:{pattern})")
            except Interrupted:
                self._moving_until = moving_until
        raise Interrupted

    def _reply(self) -> bytes:
        while _BUTTON_REPORT.fullmatch(reply := self._link.read_until(b"\r\n")):
            pass
        return reply

    @contextmanager
    def _taken(self, address: str, cancel: Event) -> Iterator[Link]:
        name, link = self._names[address], self._link
        if not became_true(lambda: self._turn.acquire(blocking=False), _TURN_TIMEOUT_S, cancel):
            raise DeviceTimeout(name, "found its bus busy", "Check the other units on it")
        try:
            link.name, link.probe = name, _probe(address)
            self._await_interrupted_request(cancel)
            yield link
        finally:
            self._turn.release()

    def _await_interrupted_request(self, cancel: Event) -> None:
        """A moving unit answers the probe with "busy", so its own reply is waited for."""
        if self._moving_until is None:
            return
        left_s = max(self._moving_until - time.monotonic(), 0.0)
        with (
            suppress(DeviceError),
            self._link.exchange(cancel, left_s, keep_input=True),
            suppress(Interrupted),
        ):
            self._reply()
        if cancel.is_set():
            raise Interrupted
        self._moving_until = None
