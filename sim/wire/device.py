"""The base of simulators that speak a device's own byte protocol."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from threading import Event
from typing import Any, ClassVar

from stokesd.sim.faults import Fault
from stokesd.sim.table import Table

Reply = bytes | Sequence[bytes | memoryview]
"""Bytes, or parts that are sent in order without being copied. Empty for no reply."""


class WireDevice(ABC):
    """A device's firmware: requests in, replies out. One server thread calls it."""

    driver: ClassVar[str]
    """The name of the driver that talks to it."""
    serial_port: ClassVar[bool] = True
    """False for a network instrument, which is never served on a pseudo-terminal."""
    terminator: ClassVar[bytes] = b"\r"
    """What ends a request, unless `take_request` is overridden."""

    def __init__(self, name: str, table: Table) -> None:
        self.name = name
        self.table = table
        self.closing = Event()
        """Set when the server stops. An answer that takes time passes it to `table.sleep`."""

    @abstractmethod
    def power_on(self) -> None:
        """Take on the state after switching on: before serving, and after a reset or disconnect."""

    @abstractmethod
    def answer(self, request: bytes) -> Reply: ...

    def take_request(self, received: bytearray) -> bytes | None:
        """Remove one whole request from the front of `received`, if there is one."""
        end = received.find(self.terminator)
        if end < 0:
            return None
        request = bytes(received[:end])
        del received[: end + len(self.terminator)]
        return request

    def unrequested(self) -> bytes:
        """What it now says of its own accord, such as the end of a move."""
        return b""

    def quiet_s(self) -> float | None:
        """Bench time until `unrequested` may have something; None if nothing is pending."""
        return None

    def driver_settings(self) -> dict[str, Any]:
        """What its `[devices.<name>]` table needs beside `driver` and `resource`."""
        return {}

    def strikes(self, fault: Fault) -> bool:
        """Ask once on each occasion for the fault."""
        return self.table.faults.take(self.name, fault) is not None
