"""The control socket: it takes requests at a fair pace, and bounds what a client can pile up."""

import logging
import threading
import time
from collections.abc import Mapping

import zmq

from stokesd.daemon.dispatch import Dispatcher, failure
from stokesd.daemon.network import STALL_MS, Network
from stokesd.daemon.ports import Command
from stokesd.protocol import CommandError
from stokesd.protocol.commands import MAX_COMMAND_BYTES

log = logging.getLogger(__name__)

MAX_PARTS = 8
"""Of one request: its envelope and its body."""
MAX_ENVELOPE_PART_BYTES = 255
MAX_UNREAD_BYTES = 128 * 2**20
"""Of large answers that wait for one connection."""
RATE_HZ = 500
"""Requests beyond this, and a second's worth, wait: answering them takes the interpreter away
from the device's thread. ZeroMQ takes them from each connection in turn."""
_LARGE_BYTES = 2**16


class ControlServer:
    def __init__(self, network: Network, endpoint: str) -> None:
        self._network = network
        self.endpoint = endpoint
        """With its port filled in, after `start`."""
        # A taken port is reported at once, but nobody can connect before `start`: a request would
        # wait here for the start-up to end, and be carried out after its client had given up.
        self._socket, _ = self._bind()
        self._socket.close()
        self._replies = network.context.socket(zmq.PULL)
        self._replies.bind("inproc://replies")
        self._reply = network.context.socket(zmq.PUSH)
        self._reply.connect("inproc://replies")
        self._reply_lock = threading.Lock()
        self._dispatcher = Dispatcher({})
        self._unread: list[tuple[bytes, zmq.MessageTracker, int]] = []
        self._thread = threading.Thread(target=self._serve, name="control", daemon=True)

    def start(self, commands: Mapping[str, Command]) -> None:
        self._dispatcher = Dispatcher(commands)
        self._socket, self.endpoint = self._bind(again=True)
        self._thread.start()

    def drain(self) -> None:
        """Answer the commands in progress, and refuse all later ones."""
        self._dispatcher.drain()

    def close(self) -> None:
        if self._thread.is_alive():
            self._post([b""])
            self._thread.join()
        self._reply.close(linger=0)
        self._replies.close(linger=0)
        self._socket.close(linger=1000)

    def _bind(self, *, again: bool = False) -> tuple[zmq.Socket[bytes], str]:
        options = {
            # Beyond this size ZeroMQ drops the connection unread; below it, the sender is told why.
            zmq.MAXMSGSIZE: 4 * MAX_COMMAND_BYTES,
            zmq.RCVHWM: 8,
            zmq.SNDHWM: 1000,
            zmq.TCP_MAXRT: STALL_MS,
        }
        bind = self._network.rebind if again else self._network.bind
        return bind(zmq.ROUTER, self.endpoint, "control", options)

    def _serve(self) -> None:
        poller, due = zmq.Poller(), 0.0
        poller.register(self._replies, zmq.POLLIN)
        while True:
            early = time.monotonic() < due
            poller.register(self._socket, 0 if early else zmq.POLLIN)
            ready = dict(poller.poll(1 + 1000 // RATE_HZ if early else None))
            if self._replies in ready:
                *envelope, reply = self._replies.recv_multipart(copy=False)
                if not envelope:
                    return
                self._answer([part.bytes for part in envelope], reply.buffer)
            elif self._socket in ready:
                due = max(due, time.monotonic() - 1.0) + 1 / RATE_HZ
                try:
                    self._take_request()
                except Exception:  # Without this thread, nobody could stop the daemon.
                    log.exception("a request could not be answered")

    def _take_request(self) -> None:
        peer = self._socket.recv()
        parts, count = [self._socket.recv(copy=False)], 1
        while self._socket.rcvmore:
            part, count = self._socket.recv(copy=False), count + 1
            if count <= MAX_PARTS:
                parts.append(part)
        *route, body = parts
        if count > MAX_PARTS or any(len(part) > MAX_ENVELOPE_PART_BYTES for part in route):
            problem = (
                f"a request is one part, behind at most {MAX_PARTS - 1} parts of envelope of up to "
                f"{MAX_ENVELOPE_PART_BYTES} bytes each; this has {count} parts, and the first has "
                f"{len(parts[0])} bytes"
            )
            delimiter = [] if len(parts[0]) else [b""]  # A REQ socket accepts nothing without it.
            self._answer([peer, *delimiter], failure("malformed", problem))
            return
        envelope = [peer, *(part.bytes for part in route)]
        try:
            self._dispatcher.submit(
                body.buffer,
                peer,
                self._network.sender(body),
                lambda reply: self._post([*envelope, reply]),
                backed_up=self._unread_bytes(peer) > MAX_UNREAD_BYTES,
            )
        except CommandError as error:
            self._answer(envelope, failure(error.code, error.message))

    def _answer(self, envelope: list[bytes], reply: bytes | memoryview) -> None:
        large = len(reply) > _LARGE_BYTES
        frame = zmq.Frame(reply, track=large, copy=not large)
        if large and frame.tracker:
            self._unread.append((envelope[0], frame.tracker, len(reply)))
        self._socket.send_multipart([*envelope, frame], copy=not large)

    def _unread_bytes(self, peer: bytes) -> int:
        self._unread = [entry for entry in self._unread if not entry[1].done]
        return sum(size for owner, _, size in self._unread if owner == peer)

    def _post(self, parts: list[bytes]) -> None:
        """Hand an answer from any thread to the one that owns the socket."""
        with self._reply_lock:
            self._reply.send_multipart(parts)
