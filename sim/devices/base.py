"""What the in-process devices share: a connection that can fail as a real one does."""

import time
from collections.abc import Mapping
from threading import Event
from typing import Any, ClassVar, NoReturn

from stokesd.drivers.kinds import (
    BadReply,
    DeviceDisconnected,
    DeviceTimeout,
    Identity,
    Interrupted,
    Kind,
    pause,
)
from stokesd.sim.faults import Fault
from stokesd.sim.table import Table


class SimulatedDevice:
    kind: ClassVar[Kind]

    def __init__(self, name: str, table: Table, timeout_s: float) -> None:
        self.name = name
        self.table = table
        self.timeout_s = timeout_s
        self._connected = False
        self._back_at = 0.0

    def open(self, cancel: Event) -> Identity:
        self._connected = time.monotonic() >= self._back_at
        self._request(cancel)
        self._prepare(cancel)
        return Identity("stokesd", f"simulated {self.kind}", simulated=True, limits=self._limits())

    def close(self) -> None:
        self._connected = False

    def _prepare(self, cancel: Event) -> None:
        """What `open` does once it is connected."""

    def _lose_power(self) -> None:
        """What a reset or a disconnect does to it."""

    def _limits(self) -> Mapping[str, Any]:
        return {}

    def _request(self, cancel: Event) -> None:
        """One exchange with the device, on which the faults of a link can strike."""
        if cancel.is_set():
            raise Interrupted
        faults = self.table.faults
        if self._connected and (gone := faults.take(self.name, Fault.DISCONNECT)):
            self._connected, self._back_at = False, time.monotonic() + gone.duration_s
            self._lose_power()
        self._ensure_connected()
        reset, silence, late, garbage, _ = (faults.take(self.name, fault) for fault in _LINK_FAULTS)
        if reset:
            self._lose_power()
        if silence or (late and late.duration_s > self.timeout_s):
            self._time_out("did not answer", cancel)
        if late:
            pause(late.duration_s, cancel)
        if garbage:
            raise BadReply(self.name, "answered with noise", _INJECTED)

    def _ensure_connected(self) -> None:
        if not self._connected:
            raise DeviceDisconnected(self.name, "is not connected", "Open it again")

    def _time_out(self, problem: str, cancel: Event) -> NoReturn:
        pause(self.timeout_s, cancel)
        raise DeviceTimeout(self.name, f"{problem} within {self.timeout_s:g} s", _INJECTED)


_LINK_FAULTS = (Fault.RESET, Fault.SILENCE, Fault.LATE_REPLY, Fault.GARBAGE, Fault.SPLIT_REPLY)
_INJECTED = "This device is simulated: clear the injected fault"
