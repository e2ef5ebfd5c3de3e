"""Three ways to listen to a daemon: every frame, the newest set, and events."""

import threading
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Generic, Self, TypeVar

import zmq

from stokesd.protocol.errors import ProtocolError
from stokesd.protocol.events import EVENTS_TOPIC, Event, unpack_event
from stokesd.protocol.frames import Frame, unpack_frame

T = TypeVar("T")

LONGEST_WAIT_S = 2e6
"""23 days: about the most milliseconds that ZeroMQ takes."""


class Subscription(ABC, Generic[T]):
    """A context manager and an endless iterator. It carries on after a daemon restart."""

    def __init__(self, socket: zmq.Socket[bytes], timeout_s: float) -> None:
        self._socket = socket
        weakref.finalize(self, socket.close).atexit = False
        self._timeout_s = timeout_s
        self._last: dict[str, tuple[str, int]] = {}
        self.missed = 0
        """How many messages were published for this subscriber and never reached it."""

    def receive(self, timeout_s: float | None = None) -> T:
        """The next item, or `TimeoutError`. The client's time-out is the default."""
        timeout_s = self._timeout_s if timeout_s is None else timeout_s
        item = self._next(min(timeout_s, LONGEST_WAIT_S))
        if item is None:
            raise TimeoutError(
                f"nothing arrived from {self._socket.get_string(zmq.LAST_ENDPOINT)} within "
                f"{timeout_s:g} s. `stokesd status` tells whether a run is going"
            )
        return item

    @abstractmethod
    def _next(self, timeout_s: float) -> T | None: ...

    def _message(self, timeout_s: float) -> tuple[str, memoryview, memoryview] | None:
        if not self._socket.poll(round(max(timeout_s, 0) * 1000)):
            return None
        parts = self._socket.recv_multipart(copy=False)
        if len(parts) != 3:
            raise ProtocolError(f"a message has {len(parts)} parts, not 3")
        return parts[0].bytes.decode(errors="replace"), parts[1].buffer, parts[2].buffer

    def _gap(self, topic: str, instance: str, index: int) -> int:
        previous = self._last.get(topic)
        self._last[topic] = instance, index
        if previous is None:
            return 0
        gap = index - previous[1] - 1 if previous[0] == instance else index
        self.missed += gap
        return gap

    def _frame(self, timeout_s: float) -> Frame | None:
        deadline = time.monotonic() + timeout_s
        while message := self._message(deadline - time.monotonic()):
            if message[0] != EVENTS_TOPIC:
                frame = unpack_frame(*message)
                gap = self._gap(frame.name, frame.header.instance, frame.header.index)
                return replace(frame, missed=gap) if gap else frame
        return None

    def close(self) -> None:
        self._socket.close()

    def __iter__(self) -> Iterator[T]:
        while True:
            yield self.receive()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class EveryFrame(Subscription[Frame]):
    """Frames in order. A reader that falls behind loses some; `Frame.missed` says how many."""

    def _next(self, timeout_s: float) -> Frame | None:
        return self._frame(timeout_s)


class Events(Subscription[Event]):
    """Events in order, on a socket of their own so that they never queue behind frames."""

    def _next(self, timeout_s: float) -> Event | None:
        message = self._message(timeout_s)
        if message is None:
            return None
        event = unpack_event(message[1])
        self._gap(EVENTS_TOPIC, event.instance, event.index)
        return event


class NewestSet(Subscription[dict[str, Frame]]):
    """The newest complete set of products of one acquisition, by name; each set at most once.

    A thread drains the socket, since a full ZeroMQ queue drops the *new* frames.
    """

    def __init__(self, socket: zmq.Socket[bytes], timeout_s: float, names: frozenset[str]) -> None:
        super().__init__(socket, timeout_s)
        self._names = names
        self._newest: dict[str, Frame] | ProtocolError | None = None
        self._arrived = threading.Condition()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._drain, name="newest", daemon=True)
        self._thread.start()

    def _drain(self) -> None:
        acquisition = "", -1
        frames: dict[str, Frame] = {}
        while not self._closing.is_set():
            try:
                frame = self._frame(0.05)
            except ProtocolError as error:
                self._offer(error)
                continue
            if frame is None:
                continue
            if (frame.header.run, frame.seq) != acquisition:
                acquisition, frames = (frame.header.run, frame.seq), {}
            frames[frame.name] = frame
            if frames.keys() >= self._names.intersection(frame.header.together):
                self._offer(dict(frames))

    def _offer(self, item: dict[str, Frame] | ProtocolError) -> None:
        with self._arrived:
            self._newest = item
            self._arrived.notify_all()

    def _next(self, timeout_s: float) -> dict[str, Frame] | None:
        with self._arrived:
            self._arrived.wait_for(lambda: self._newest is not None, timeout_s)
            item, self._newest = self._newest, None
        if isinstance(item, ProtocolError):
            raise item
        return item

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        super().close()
