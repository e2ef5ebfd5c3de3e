"""Listening, and who is let in."""

import ipaddress
import logging
from collections.abc import Mapping
from pathlib import Path

import zmq
from zmq.auth.thread import ThreadAuthenticator

from stokesd.protocol.keys import read_key

log = logging.getLogger(__name__)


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


class AllowedClients:
    """The folders `control` and `view`, read at each connection so that keys can come and go."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def holds(self, role: str, key: bytes) -> bool:
        for path in (self._folder / role).glob("*.key"):
            try:
                if read_key(path)[0] == key:
                    return True
            except ValueError as error:
                log.warning("%s", error)
        return False

    def callback(self, domain: str, key: bytes) -> bool:
        allowed = self.holds("control", key) or self.holds("view", key)
        if not allowed:
            log.warning("refused a client with the unknown key %s", key.decode())
        return allowed


class Network:
    """The daemon's ZeroMQ context. With `keys`, every socket demands CURVE."""

    def __init__(self, keys: Path | None) -> None:
        self._pair = read_key(keys / "daemon.key_secret") if keys else None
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
            if self._pair:
                socket.curve_secretkey = self._pair[1] or b""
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

    def may_control(self, message: zmq.Frame) -> bool:
        if self._clients is None:
            return True
        return self._clients.holds("control", str(message.get("User-Id")).encode())

    def close(self) -> None:
        if self._authenticator:
            self._authenticator.stop()
        self.context.term()
