"""Carrying out requests on workers, so that a slow one delays neither `status` nor `stop`."""

import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar

from stokesd.daemon.network import Sender
from stokesd.daemon.ports import Command
from stokesd.drivers.kinds import DeviceError, Interrupted
from stokesd.protocol import CommandError
from stokesd.protocol.commands import MAX_COMMAND_BYTES, Request
from stokesd.protocol.errors import ErrorCode
from stokesd.protocol.packing import pack, unpack_map
from stokesd.protocol.strict import suggestion, validate

log = logging.getLogger(__name__)

MAX_PENDING, MAX_PENDING_IN_ALL = 16, 64
"""Commands of one name in progress at once: from one connection, and from all."""
_MAX_MESSAGE = 4000

SENDER: ContextVar[Sender] = ContextVar("sender")
"""Of the command that this thread is carrying out."""


class Dispatcher:
    def __init__(self, commands: Mapping[str, Command]) -> None:
        self._commands = commands
        self._pending: defaultdict[str, list[bytes]] = defaultdict(list)
        self._lock = threading.Lock()
        # Threads are made as needed. With one for all that is let in, nothing waits for a worker.
        self._workers = ThreadPoolExecutor(1 + MAX_PENDING_IN_ALL * len(commands), "command")

    def submit(
        self,
        body: memoryview,
        peer: bytes,
        sender: Sender,
        answer: Callable[[bytes], None],
        *,
        backed_up: bool,
    ) -> None:
        """Have `answer` called later, or raise why not. `peer` tells connections apart."""
        request = self._parse(body)
        name, command = request.cmd, self._commands[request.cmd]
        if sender.role is None or not (command.read_only or sender.role == "control"):
            state = "view-only" if sender.role else "no longer listed"
            log.warning("%s from %s is forbidden: its key is %s", name, sender.name, state)
            raise CommandError("forbidden", f"this key is {state}, and may not send {name!r}")
        if backed_up and command.read_only:
            raise CommandError("busy", "this connection has large answers waiting; read them first")
        with self._lock:
            pending = self._pending[name]
            if pending.count(peer) >= MAX_PENDING or len(pending) >= MAX_PENDING_IN_ALL:
                raise CommandError("busy", f"{len(pending)} {name!r} commands are in progress")
            pending.append(peer)

        def work() -> None:
            try:
                reply = _carry_out(command, request, sender)
            finally:
                with self._lock:
                    pending.remove(peer)
            answer(reply)

        try:
            self._workers.submit(work)
        except RuntimeError:
            raise CommandError("refused", "the daemon is shutting down") from None

    def drain(self) -> None:
        self._workers.shutdown()

    def _parse(self, body: memoryview) -> Request:
        try:
            if len(body) > MAX_COMMAND_BYTES:
                raise ValueError(f"it has {len(body)} bytes; the limit is {MAX_COMMAND_BYTES}")
            request = validate(Request, unpack_map(body))
        except ValueError as error:
            example = '{"cmd": "status", "args": {}}'
            raise CommandError("malformed", f"not a command such as {example}: {error}") from None
        if request.cmd not in self._commands:
            hint = suggestion(request.cmd, self._commands)
            raise CommandError("unknown_command", f"unknown command {request.cmd!r:.60}; {hint}")
        return request


def failure(code: ErrorCode, message: str) -> bytes:
    # A message can quote a request, or a file's name that is not UTF-8.
    text = message[:_MAX_MESSAGE].encode(errors="replace").decode()
    return pack({"ok": False, "error": {"code": code, "message": text}})


def _carry_out(command: Command, request: Request, sender: Sender) -> bytes:
    SENDER.set(sender)
    args = request.args or {}
    if not command.read_only:
        log.info("command %s %.300r from %s", request.cmd, args, sender.name)
    try:
        return pack({"ok": True, "result": dict(command.run(validate(command.args, args)))})
    except Exception as error:
        code, message = _explain(error)
        if not command.read_only:
            line = message[:_MAX_MESSAGE].replace("\n", "; ")
            log.warning("%s was not carried out: %s", request.cmd, line)
        return failure(code, message)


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
