"""Faults on demand, for any simulated device."""

from dataclasses import dataclass
from enum import StrEnum
from threading import Lock


class Fault(StrEnum):
    """What can be made to go wrong, and what `at` and `count` count for it."""

    SILENCE = "silence"
    """A reply is never sent. Counts replies."""
    LATE_REPLY = "late_reply"
    """A reply, and all behind it, waits for `duration_s`. Counts replies."""
    GARBAGE = "garbage"
    """A reply is replaced by noise. Counts replies."""
    SPLIT_REPLY = "split_reply"
    """A reply arrives in pieces. Counts replies."""
    DISCONNECT = "disconnect"
    """The device is gone for `duration_s` and comes back reset. Counts requests, or frames."""
    RESET = "reset"
    """The device loses power for a moment, and with it its settings and home. Counts requests."""
    STALL = "stall"
    """A move never ends, or frames stop coming. Counts moves, or frames."""
    OVERFLOW = "overflow"
    """The device's frame memory runs over. Counts frames."""
    LOST_FRAME = "lost_frame"
    """A frame is taken and never delivered. Counts frames."""
    SATURATION = "saturation"
    """A frame is clipped. Counts frames."""


@dataclass
class Injection:
    """A fault that is waiting to strike."""

    fault: Fault
    at: int
    count: int | None
    duration_s: float
    withdrawn: bool = False


class Faults:
    """The faults in store for the devices of one table, by device name. Thread-safe."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._waiting: dict[tuple[str, Fault], list[Injection]] = {}
        self._last_taken: dict[tuple[str, Fault], Injection] = {}
        self.struck: list[tuple[str, Fault]] = []
        """The first strike of each injection, in order."""

    def inject(
        self,
        device: str,
        fault: Fault | str,
        *,
        at: int = 0,
        count: int | None = 1,
        duration_s: float = 1.0,
    ) -> None:
        """Strike `count` times in a row (None: until cleared), after `at` occasions have passed.

        Injected before a run starts, `at=5` hits its frame 5. `duration_s` is wall-clock time,
        like the time-outs that it is meant to exceed.
        """
        if at < 0 or (count is not None and count < 1) or not 0 <= duration_s < float("inf"):
            raise ValueError("a fault needs at >= 0, count >= 1 and a finite duration_s >= 0")
        if fault not in list(Fault):
            raise ValueError(f"unknown fault {fault!r}; choose from {', '.join(Fault)}")
        injection = Injection(Fault(fault), at, count, duration_s)
        with self._lock:
            self._waiting.setdefault((device, injection.fault), []).append(injection)

    def clear(self, device: str | None = None) -> None:
        """Withdraw what is in store for one device, or for all. A held reply is sent now."""
        with self._lock:
            for (name, _), injection in self._last_taken.items():
                injection.withdrawn |= device in (None, name)
            self._waiting = {k: v for k, v in self._waiting.items() if device not in (None, k[0])}

    def take(self, device: str, fault: Fault) -> Injection | None:
        """Whether `fault` strikes now. A device asks exactly once on each occasion."""
        if not self._waiting:
            return None
        with self._lock:
            waiting = self._waiting.get((device, fault), [])
            due = next((injection for injection in waiting if injection.at <= 0), None)
            for injection in waiting:
                if injection.at > 0:
                    injection.at -= 1
            if due is None:
                return None
            self._last_taken[device, fault] = due
            if due.at == 0:
                self.struck.append((device, fault))
                due.at = -1
            if due.count is not None:
                due.count -= 1
                if due.count == 0:
                    waiting.remove(due)
            return due
