"""What the stream's subscribers have asked for."""

import logging
import socket
import threading
from collections import Counter
from contextlib import suppress

import zmq

log = logging.getLogger(__name__)

MAX_TOPICS = 256
"""For one connection. ZeroMQ spends tens of bytes on every byte of a topic."""


class Topics:
    def __init__(self) -> None:
        self.names: frozenset[str] = frozenset()
        """What somebody subscribes to."""
        self._asked_by: dict[str, int | None] = {}
        """The descriptor of the first connection to ask for each: ZeroMQ reports no later one."""
        self._closed: set[int] = set()
        """Connections whose requests are still queued, though they have been closed."""
        self._changed = threading.Condition()

    def read(self, stream: zmq.Socket[bytes]) -> None:
        """Take what the XPUB socket reports, and close any connection that is over the limit."""
        if not stream.poll(0):
            self._closed.clear()
            return
        for _ in range(8 * MAX_TOPICS):
            message = stream.recv(copy=False)
            kind, name = message.bytes[:1], message.bytes[1:].decode(errors="backslashreplace")
            if kind == b"\x01":
                self._asked_by[name] = int(message.get(zmq.SRCFD))
            elif kind == b"\x00":
                self._asked_by.pop(name, None)
            if not stream.poll(0):
                break
        for descriptor, count in Counter(self._asked_by.values()).items():
            if descriptor is not None and count > MAX_TOPICS:
                self._close(descriptor, stream.get_string(zmq.LAST_ENDPOINT))
        self._announce()

    def clear(self) -> None:
        self._asked_by.clear()
        self._announce()

    def wait_for(self, name: str, timeout_s: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: name in self.names, timeout_s)

    def _close(self, descriptor: int, endpoint: str) -> None:
        """Its topics stay until ZeroMQ withdraws them, since others may share some."""
        self._asked_by |= {name: None for name, by in self._asked_by.items() if by == descriptor}
        if descriptor in self._closed:
            return
        self._closed.add(descriptor)
        with suppress(OSError):
            connection = socket.socket(fileno=descriptor)
            try:
                # The peer may have left, and its descriptor gone to a device.
                local = connection.getsockname()
                if endpoint.endswith(f":{local[1]}" if isinstance(local, tuple) else f"//{local}"):
                    log.warning("dropping a subscriber that asks for over %d topics", MAX_TOPICS)
                    connection.shutdown(socket.SHUT_RDWR)
            finally:
                connection.detach()

    def _announce(self) -> None:
        with self._changed:
            self.names = frozenset(self._asked_by)
            self._changed.notify_all()
