"""The control socket. Commands run on workers, so a slow one delays neither `status` nor `stop`."""

import logging
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

import zmq

from stokesd.daemon.network import Network
from stokesd.daemon.ports import Command
from stokesd.drivers.kinds import DeviceError, Interrupted
from stokesd.protocol import CommandError
from stokesd.protocol.commands import MAX_COMMAND_BYTES, Request
from stokesd.protocol.errors import ErrorCode
from stokesd.protocol.packing import pack, unpack_map
from stokesd.protocol.strict import suggestion, validate

log = logging.getLogger(__name__)

MAX_PENDING = 16
"""Commands of one name in progress at once."""


class ControlServer:
    def __init__(self, network: Network, endpoint: str) -> None:
        self._network = network
        # Beyond this size ZeroMQ drops the connection unread; below it, the sender is told why.
        options = {zmq.MAXMSGSIZE: 4 * MAX_COMMAND_BYTES, zmq.RCVHWM: 8, zmq.SNDHWM: 64}
        self._socket, self.endpoint = network.bind(zmq.ROUTER, endpoint, "control", options)
        self._replies = network.context.socket(zmq.PULL)
        self._replies.bind("inproc://replies")
        self._reply = network.context.socket(zmq.PUSH)
        self._reply.connect("inproc://replies")
        self._reply_lock = threading.Lock()
        self._commands: Mapping[str, Command] = {}
        self._slots: dict[str, threading.Semaphore] = {}
        self._workers = ThreadPoolExecutor(256, thread_name_prefix="command")
        self._thread = threading.Thread(target=self._serve, name="control", daemon=True)

    def start(self, commands: Mapping[str, Command]) -> None:
        self._commands = commands
        self._slots = {name: threading.Semaphore(MAX_PENDING) for name in commands}
        self._thread.start()

    def drain(self) -> None:
        """Answer the commands in progress, and refuse all later ones."""
        self._workers.shutdown()

    def close(self) -> None:
        if self._thread.is_alive():
            self._send([b""])
            self._thread.join()
        self._reply.close(linger=0)
        self._replies.close(linger=0)
        self._socket.close(linger=1000)

    def _serve(self) -> None:
        poller = zmq.Poller()
        poller.register(self._socket, zmq.POLLIN)
        poller.register(self._replies, zmq.POLLIN)
        while True:
            ready = dict(poller.poll())
            if self._replies in ready:
                reply = self._replies.recv_multipart(copy=False)
                if len(reply) == 1:
                    return
                self._socket.send_multipart(reply, copy=False)
            if self._socket in ready:
                *route, body = self._socket.recv_multipart(copy=False)
                envelope = [part.bytes for part in route[:4]]
                try:
                    self._dispatch(envelope, body)
                except CommandError as error:
                    self._socket.send_multipart([*envelope, _failure(error.code, error.message)])

    def _dispatch(self, envelope: list[bytes], body: zmq.Frame) -> None:
        try:
            if len(body) > MAX_COMMAND_BYTES:
                raise ValueError(f"it has {len(body)} bytes; the limit is {MAX_COMMAND_BYTES}")
            request = validate(Request, unpack_map(body.buffer))
        except ValueError as error:
            example = '{"cmd": "status", "args": {}}'
            raise CommandError("malformed", f"not a command such as {example}: {error}") from None
        name = request.cmd[:60]
        if name not in self._commands:
            message = f"unknown command {name!r}; {suggestion(name, self._commands)}"
            raise CommandError("unknown_command", message)
        if not self._commands[name].read_only and not self._network.may_control(body):
            raise CommandError("forbidden", f"this key is view-only, and may not send {name!r}")
        if not self._slots[name].acquire(blocking=False):
            raise CommandError("busy", f"{MAX_PENDING} {name!r} commands are already in progress")
        try:
            self._workers.submit(self._answer, envelope, request)
        except RuntimeError:
            raise CommandError("refused", "the daemon is shutting down") from None

    def _answer(self, envelope: list[bytes], request: Request) -> None:
        command = self._commands[request.cmd]
        if not command.read_only:
            log.info("command %s %.300r", request.cmd, request.args or {})
        try:
            result = command.run(validate(command.args, request.args or {}))
            reply = pack({"ok": True, "result": dict(result)})
        except Exception as error:
            code, message = _explain(error)
            log.warning("%s was not carried out: %s", request.cmd, message)
            reply = _failure(code, message)
        self._slots[request.cmd].release()
        self._send([*envelope, reply])

    def _send(self, parts: list[bytes]) -> None:
        with self._reply_lock:
            self._reply.send_multipart(parts)


def _explain(error: Exception) -> tuple[ErrorCode, str]:
    match error:
        case CommandError():
            return error.code, error.message
        case DeviceError():
            return "device", str(error)
        case Interrupted():
            return "refused", "it was interrupted by `stop` or `shutdown`"
        case ValueError() | OSError():
            return "invalid", str(error)
    log.error("a command failed", exc_info=error)
    return "internal", f"internal error: {error!r}"


def _failure(code: ErrorCode, message: str) -> bytes:
    return pack({"ok": False, "error": {"code": code, "message": message}})
