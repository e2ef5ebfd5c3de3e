"""The stream socket: frames and events out, subscriptions in."""

import itertools
import logging
import threading
import time
import uuid
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from typing import Any

import zmq
from numpy.typing import NDArray

from stokesd.daemon.acquisition import Acquisition, Product
from stokesd.daemon.network import STALL_MS, Network
from stokesd.daemon.topics import Topics
from stokesd.protocol import Event
from stokesd.protocol.events import EVENTS_TOPIC
from stokesd.protocol.frames import pack_header
from stokesd.protocol.packing import pack

log = logging.getLogger(__name__)

BYTES_PER_SUBSCRIBER = 140 * 10**6
"""What one stalled subscriber may pin. It sets the high-water mark, which counts messages."""
BYTES_PER_SAMPLE = 16
"""A large product, such as four float32 Stokes planes, for each sample of a raw frame."""
BYTES_PINNED = 600 * 10**6
"""What all of them may pin, beyond which every connection is dropped."""
BYTES_TRACKED = 2**20
"""Of each topic, one message in so many bytes is sent in place, and watched until it is gone.
The others are copied, which takes less time than the thread that ZeroMQ would wake for them."""
WAIT_MS = 20
PATIENCE = 0.05
"""The share of time that may go to waiting for subscribers that are merely slow."""
HEARTBEAT_S = 1.0

_Message = tuple[str, bytes, NDArray[Any]]


class Publisher:
    """Frames go out on their caller's thread; its own sends events and reads subscriptions."""

    def __init__(self, network: Network, heartbeat: Callable[[], Event]) -> None:
        self.instance = uuid.uuid4().hex[:12]
        self._topics = Topics()
        self._network = network
        self._heartbeat = heartbeat
        self._socket_lock = threading.Lock()
        self._events: deque[Event] = deque()
        self._wake = threading.Event()
        self._closing = False
        self._index: defaultdict[str, itertools.count[int]] = defaultdict(itertools.count)
        self._pinned: deque[tuple[zmq.MessageTracker, int]] = deque()
        self._pinned_bytes = 0
        self._untracked: Counter[str] = Counter()
        self._patient_at = 0.0
        self._thread = threading.Thread(target=self._serve, name="publish", daemon=True)

    def listen(self, endpoint: str, raw_samples: int) -> None:
        """The mark is set once: lowered on a live connection, it can silence that for good."""
        self._mark = min(max(BYTES_PER_SUBSCRIBER // (BYTES_PER_SAMPLE * raw_samples), 10), 1000)
        self._bind(self._network.bind, endpoint)

    @property
    def topics(self) -> frozenset[str]:
        """What somebody subscribes to."""
        return self._topics.names

    def start(self) -> None:
        self._thread.start()

    def publish(self, run: str, acquisition: Acquisition, products: Sequence[Product]) -> None:
        """Send the products of one acquisition. Called from one thread at a time."""
        if not products:
            return
        together = tuple(product.name for product in products)
        messages = []
        for product in products:
            header, data = product.on_wire(
                instance=self.instance,
                run=run,
                seq=acquisition.seq,
                index=next(self._index[product.name]),
                together=together,
                time_ns=acquisition.time_ns,
            )
            messages.append((product.name, pack_header(header), data))
        with self._socket_lock:
            self._send_events()
            self._send_set(messages)

    def emit(self, event: Event) -> None:
        """Never waits. The event goes out before any frame that is published after it."""
        self._events.append(event)
        self._wake.set()

    def wait_for_topic(self, topic: str, timeout_s: float) -> bool:
        return self._topics.wait_for(topic, timeout_s)

    def close(self) -> None:
        """Send what is queued, then close."""
        self._closing = True
        self._wake.set()
        if self._thread.is_alive():
            self._thread.join()
        with self._socket_lock:
            self._send_events()
            self._socket.close(linger=1000)

    def _bind(self, bind: Callable[..., tuple[zmq.Socket[bytes], str]], endpoint: str) -> None:
        options = {
            zmq.SNDHWM: self._mark,
            zmq.SNDTIMEO: WAIT_MS,
            zmq.TCP_MAXRT: STALL_MS,
            zmq.MAXMSGSIZE: 4096,
        }
        self._socket, self.endpoint = bind(zmq.XPUB, endpoint, "stream", options)
        self._waits = False

    def _serve(self) -> None:
        beat_at = time.monotonic()
        while not self._closing:
            self._wake.wait(0.01)
            self._wake.clear()
            try:
                with self._socket_lock:
                    self._topics.read(self._socket)
                    self._send_events()
                    if time.monotonic() > beat_at:
                        beat_at = time.monotonic() + HEARTBEAT_S
                        self._send_event(self._heartbeat())
                        self._count_pinned()
            except Exception:
                log.exception("publishing failed")

    def _send_events(self) -> None:
        while self._events:
            self._send_event(self._events.popleft())

    def _send_event(self, event: Event) -> None:
        index = next(self._index[EVENTS_TOPIC])
        stamp = {"instance": self.instance, "index": index, "time_ns": time.time_ns()}
        self._send(EVENTS_TOPIC, pack(event.model_dump() | stamp), b"", wait=True)

    def _send_set(self, messages: Sequence[_Message]) -> None:
        for position, (topic, header, data) in enumerate(messages):
            payload = self._payload(topic, data)
            began = time.monotonic()
            # ZeroMQ hears of a reader's progress every half mark, so only that many messages are
            # sure to fit for a subscriber that keeps up. For the rest of a set it is always given
            # time; for the first ones, only within `PATIENCE`.
            wait = position >= self._mark // 2 or began >= self._patient_at
            self._send(topic, header, payload, wait)
            waited = time.monotonic() - began
            if waited > 1e-3:
                self._patient_at = max(self._patient_at, began - 1.0) + waited / PATIENCE
        if self._pinned_bytes > BYTES_PINNED:
            limit = max(BYTES_PINNED, 4 * sum(data.nbytes for _, _, data in messages))
            if self._count_pinned() > limit:
                self._drop_connections()

    def _payload(self, topic: str, data: NDArray[Any]) -> zmq.Frame | memoryview:
        view = data.reshape(-1).view("u1").data
        self._untracked[topic] += data.nbytes
        if self._untracked[topic] < BYTES_TRACKED:
            return view
        payload, size = zmq.Frame(view, copy=False, track=True), self._untracked.pop(topic)
        assert payload.tracker is not None
        self._pinned.append((payload.tracker, size))
        self._pinned_bytes += size
        return payload

    def _send(
        self, topic: str, header: bytes, payload: zmq.Frame | memoryview | bytes, wait: bool
    ) -> None:
        """Subscribers that have no room miss the message, and cost no wait until they have."""
        try:
            self._set_waiting(wait)
            self._socket.send(topic.encode(), zmq.SNDMORE)
        except zmq.Again:
            self._set_waiting(False)
            self._socket.send(topic.encode(), zmq.SNDMORE)
        self._socket.send(header, zmq.SNDMORE)
        self._socket.send(payload)

    def _set_waiting(self, wait: bool) -> None:
        if wait != self._waits:
            self._socket.xpub_nodrop = self._waits = wait

    def _count_pinned(self) -> int:
        self._pinned = deque(entry for entry in self._pinned if not entry[0].done)
        self._pinned_bytes = sum(size for _, size in self._pinned)
        return self._pinned_bytes

    def _drop_connections(self) -> None:
        """ZeroMQ cannot drop one peer. Healthy ones reconnect at once, and see a gap."""
        log.warning("stalled subscribers hold %d MB: dropping all", self._pinned_bytes // 10**6)
        self._socket.close(linger=0)
        self._pinned.clear()
        self._pinned_bytes = 0
        self._topics.clear()
        self._bind(self._network.rebind, self.endpoint)
