"""Listening, and who is let in."""

import errno
import ipaddress
import logging
import socket as sockets
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import zmq
from zmq.auth.thread import ThreadAuthenticator

from stokesd.protocol.keys import read_key, read_pair

log = logging.getLogger(__name__)

STALL_MS = 20_000
"""A client that takes nothing of what waits for it for so long is disconnected."""

Role = Literal["control", "view"]


def is_local(endpoint: str) -> bool:
    """Whether only this machine can reach `endpoint`."""
    transport, _, address = endpoint.partition("://")
    if transport == "ipc" and address:
        return True
    host, _, port = address.rpartition(":")
    if (
        transport != "tcp"
        or not host
        or not (port == "*" or (port.isdigit() and int(port) < 2**16))
    ):
        raise ValueError(f"{endpoint!r} is not an endpoint such as 'tcp://127.0.0.1:7810'")
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


@dataclass(frozen=True)
class Sender:
    name: str
    """For the log: the name of its key, if any, and its address."""
    role: Role | None
    """None once its key has been withdrawn."""


class AllowedClients:
    """The folders `control` and `view`, read at each use so that keys can come and go."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._unreadable: set[Path] = set()

    def find(self, key: bytes) -> Sender:
        roles: tuple[Role, ...] = "control", "view"
        for role in roles:
            for path in (self._folder / role).glob("*.key"):
                try:
                    if read_key(path)[0] == key:
                        return Sender(path.stem, role)
                except ValueError as error:
                    if path not in self._unreadable:
                        log.warning("%s", error)
                    self._unreadable.add(path)
        return Sender(key.decode(), None)

    def callback(self, domain: str, key: bytes) -> bool:
        client = self.find(key)
        if client.role is None:
            log.warning("refused a client with the unknown key %s", client.name)
        return client.role is not None


class Network:
    """The daemon's ZeroMQ context. With `keys`, every socket demands CURVE."""

    def __init__(self, keys: Path | None) -> None:
        self._secret = read_pair(keys / "daemon.key_secret")[1] if keys else None
        self._clients = AllowedClients(keys) if keys else None
        self.context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        self._authenticator = None
        if self._clients:
            self._authenticator = ThreadAuthenticator(self.context)
            self._authenticator.start()
            self._authenticator.configure_curve_callback("stokesd", self._clients)

    def bind(
        self, kind: int, endpoint: str, purpose: str, options: Mapping[zmq.SocketOption, int]
    ) -> tuple[zmq.Socket[bytes], str]:
        """A listening socket, and its endpoint with the port filled in."""
        socket = self.context.socket(kind)
        socket.linger = 0
        socket.ipv6 = "[" in endpoint
        # With a domain, ZeroMQ refuses its first protocol version, which has no greeting: a web
        # page could otherwise smuggle a command to a loopback port inside an HTTP request.
        socket.zap_domain = b"stokesd"
        for option, value in options.items():
            socket.set(option, value)
        try:
            if endpoint.startswith("ipc://"):
                _ensure_free(Path(endpoint.removeprefix("ipc://")))
            if self._secret:
                socket.curve_secretkey = self._secret
                socket.curve_server = True
            socket.bind(endpoint.replace("//localhost:", "//127.0.0.1:"))
        except zmq.ZMQError as error:
            socket.close()
            remedy = (
                "Is another daemon running? Stop it, or choose"
                if error.errno == zmq.EADDRINUSE
                else "Choose"
            )
            raise OSError(
                f"cannot listen on {endpoint}: {zmq.strerror(error.errno or 0)}. "
                f"{remedy} another endpoint with --{purpose}"
            ) from None
        return socket, socket.get_string(zmq.LAST_ENDPOINT)

    def rebind(
        self, kind: int, endpoint: str, purpose: str, options: Mapping[zmq.SocketOption, int]
    ) -> tuple[zmq.Socket[bytes], str]:
        """`bind` where a socket has just been closed, which lets go in the background."""
        for _ in range(200):
            with suppress(OSError):
                return self.bind(kind, endpoint, purpose, options)
            time.sleep(0.01)
        return self.bind(kind, endpoint, purpose, options)

    def sender(self, message: zmq.Frame) -> Sender:
        try:
            address = str(message.get("Peer-Address"))
        except zmq.ZMQError:
            address = "this machine"
        if self._clients is None:
            return Sender(address, "control")
        client = self._clients.find(str(message.get("User-Id")).encode())
        return Sender(f"{client.name} at {address}", client.role)

    def close(self) -> None:
        if self._authenticator:
            self._authenticator.stop()
        self.context.term()


def _ensure_free(path: Path) -> None:
    """ZeroMQ deletes whatever is at an `ipc://` path: another daemon's socket, or any file."""
    if path.is_socket():
        with sockets.socket(sockets.AF_UNIX) as probe:
            probe.settimeout(1)
            if probe.connect_ex(str(path)) != errno.ECONNREFUSED:
                raise zmq.ZMQError(zmq.EADDRINUSE)
    elif path.exists():
        raise zmq.ZMQError(errno.EEXIST)
