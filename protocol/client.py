"""The Python client of a running daemon."""

import time
import uuid
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar
from weakref import WeakSet

import zmq

from stokesd.protocol.commands import DEFAULT_CONTROL, Status
from stokesd.protocol.errors import CommandError
from stokesd.protocol.events import EVENTS_TOPIC, RunEnd
from stokesd.protocol.frames import MAX_FRAME_BYTES, Frame, unpack_frame
from stokesd.protocol.keys import present_keys
from stokesd.protocol.packing import pack, unpack_map
from stokesd.protocol.subscriptions import (
    LONGEST_WAIT_S,
    Events,
    EveryFrame,
    NewestSet,
    Subscription,
)
from stokesd.protocol.sweep import Sweep, SweepEstimate

S = TypeVar("S", bound=Subscription[Any])


class Client:
    """Commands and subscriptions. Commands may come from several threads.

    `stream` defaults to the one that the daemon at `control` reports. `keys` is a folder written
    by `stokesd keys`. A daemon that does not answer within `timeout_s` gives `TimeoutError`; one
    that declines gives `CommandError`.
    """

    def __init__(
        self,
        stream: str | None = None,
        control: str = DEFAULT_CONTROL,
        *,
        timeout_s: float = 10.0,
        keys: Path | str | None = None,
    ) -> None:
        self.stream = stream
        self.control = control
        self.timeout_s = timeout_s
        self._keys = None if keys is None else Path(keys)
        self._idle: deque[zmq.Socket[bytes]] = deque()
        self._subscriptions: WeakSet[Subscription[Any]] = WeakSet()

    def command(
        self, name: str, args: Mapping[str, Any] | None = None, *, timeout_s: float | None = None
    ) -> dict[str, Any]:
        """Send any command and return its result."""
        timeout_s = self.timeout_s if timeout_s is None else timeout_s
        request = pack({"cmd": name, "args": dict(args or {})})
        try:
            socket = self._idle.pop()
        except IndexError:
            socket = self._connect(zmq.REQ, self.control)
        try:
            socket.send(request)
            if not socket.poll(round(min(max(timeout_s, 0), LONGEST_WAIT_S) * 1000)):
                raise TimeoutError(
                    f"no answer to {name!r} from {self.control} within {timeout_s:g} s. "
                    "Is a daemon running there, and does it need keys?"
                )
            reply = unpack_map(socket.recv())
        except BaseException:
            # Closing also withdraws the request, which a later daemon must not carry out.
            socket.close()
            raise
        self._idle.append(socket)
        if not reply["ok"]:
            raise CommandError(reply["error"]["code"], reply["error"]["message"])
        result: dict[str, Any] = reply["result"]
        return result

    def status(self) -> Status:
        return Status.model_validate(self.command("status"))

    def start(self, frames: int | None = None) -> str:
        """Ensure that a run is going, and return its id."""
        return str(self.command("start", {"frames": frames})["run"])

    def stop(self) -> RunEnd | None:
        """Ensure that no run is going, and return how the last one ended."""
        end = self.command("stop")["end"]
        return RunEnd.model_validate(end) if end else None

    def set(self, values: Mapping[str, Any], *, timeout_s: float = 120.0) -> dict[str, Any]:
        """Change settings between two frames, all or none; or move a device and wait for it."""
        return self.command("set", values, timeout_s=timeout_s)

    def shutdown(self) -> None:
        self.command("shutdown")

    def wait(self, run: str, timeout_s: float) -> RunEnd:
        """How `run` ends, or `TimeoutError` if it is still going after `timeout_s`."""
        deadline = time.monotonic() + timeout_s
        while True:
            now = self.status()
            for end in now.runs:
                if end.run == run:
                    return end
            if now.run != run:
                raise ValueError(f"the daemon knows of no run {run!r}; was it restarted?")
            if time.monotonic() > deadline:
                raise TimeoutError(f"run {run} is still going after {timeout_s:g} s")
            time.sleep(0.05)

    def sweep(
        self, plan: Sweep | Mapping[str, Any] | None = None, *, dry_run: bool = False
    ) -> SweepEstimate:
        """Start a sweep. The keys given in `plan` are laid over the daemon's `[acquisition]`."""
        if isinstance(plan, Sweep):
            plan = plan.model_dump(mode="json", exclude_unset=True)
        result = self.command("sweep", {"plan": dict(plan or {}), "dry_run": dry_run})
        return SweepEstimate.model_validate(result)

    def pause_sweep(self) -> None:
        self.command("sweep_pause")

    def resume_sweep(self, recording: str | None = None) -> SweepEstimate:
        """Go on with a paused sweep, or complete a recorded one."""
        return SweepEstimate.model_validate(self.command("sweep_resume", {"recording": recording}))

    def abort_sweep(self) -> None:
        self.command("sweep_abort")

    def calibrate(self, step: str, *, timeout_s: float = 600.0, **options: Any) -> dict[str, Any]:
        """Measure one step of the rig's calibration, and return its report."""
        return self.command("calibrate", {"step": step, **options}, timeout_s=timeout_s)

    def fetch(self, product: str, **which: Any) -> Frame:
        """A recorded frame, by `seq` or `index`, from the latest `recording` or the one named."""
        result = self.command("fetch", {"product": product, **which})
        return unpack_frame(product, pack(result["header"]), result["payload"])

    def subscribe(self, *products: str, queue: int = 12) -> EveryFrame:
        """Every frame of `products` (or of the default ones), holding at most `queue` unread."""
        if queue < 1:  # To ZeroMQ, 0 means no limit.
            raise ValueError(f"queue must be at least 1, not {queue}")
        return self._keep(EveryFrame(self._listen(products, products, queue), self.timeout_s))

    def newest(self, *products: str) -> NewestSet:
        """Only ever the newest complete set of `products` (or of the default ones)."""
        names = products or self.status().default_products
        socket = self._listen(names, names, queue=12)
        return self._keep(NewestSet(socket, self.timeout_s, frozenset(names)))

    def events(self) -> Events:
        return self._keep(Events(self._listen([EVENTS_TOPIC], (), 10_000), self.timeout_s))

    def _keep(self, subscription: S) -> S:
        self._subscriptions.add(subscription)
        return subscription

    def _listen(
        self, topics: Sequence[str], products: Sequence[str], queue: int
    ) -> zmq.Socket[bytes]:
        """A SUB socket whose subscriptions the daemon has seen, so that nothing later is missed."""
        socket = self._connect(zmq.SUB, self.stream or self._reported_stream(), queue)
        token = uuid.uuid4().hex
        try:
            for topic in (*(topics or [""]), f"~{token}"):
                socket.subscribe(topic)
            self.command("subscribed", {"token": token, "products": products})
        except BaseException:
            socket.close()
            raise
        socket.unsubscribe(f"~{token}")
        return socket

    def _reported_stream(self) -> str:
        stream = self.status().stream
        if stream.startswith("tcp://") and self.control.startswith("tcp://"):
            host = stream.rpartition(":")[0]
            if host in ("tcp://0.0.0.0", "tcp://[::]"):
                return stream.replace(host, self.control.rpartition(":")[0])
        return stream

    def _connect(self, kind: int, endpoint: str, queue: int = 1) -> zmq.Socket[bytes]:
        socket: zmq.Socket[bytes] = zmq.Context.instance().socket(kind)
        try:
            socket.linger = 0
            socket.ipv6 = "[" in endpoint
            socket.rcvhwm = queue
            socket.maxmsgsize = MAX_FRAME_BYTES + 2**20
            # Keep-alives find a daemon whose machine went away without closing the connection.
            socket.tcp_keepalive = 1
            socket.tcp_keepalive_idle = socket.tcp_keepalive_intvl = 5
            if self._keys:
                present_keys(socket, self._keys)
            socket.connect(endpoint)
        except (zmq.ZMQError, ValueError) as error:
            socket.close()
            misspelt = getattr(error, "errno", None) in (zmq.EINVAL, zmq.EPROTONOSUPPORT)
            problem = "it is not an endpoint such as tcp://HOST:7811" if misspelt else error
            raise ValueError(f"cannot connect to {endpoint!r}: {problem}") from None
        return socket

    def close(self) -> None:
        """Close the connection and every subscription."""
        for subscription in list(self._subscriptions):
            subscription.close()
        while self._idle:
            self._idle.pop().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
