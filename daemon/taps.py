"""The attached taps. One that fails is reported and detached, and the run goes on."""

import logging
import threading
from collections.abc import Callable, Iterable, Sequence

from stokesd.daemon.acquisition import Acquisition, Setup
from stokesd.daemon.ports import RunInfo, Tap
from stokesd.protocol import Event, Fault, RunEnd

log = logging.getLogger(__name__)


class Taps:
    def __init__(self, emit: Callable[[Event], None]) -> None:
        self._emit = emit
        self._lock = threading.RLock()
        self._attached: tuple[Tap, ...] = ()
        self._run: RunInfo | None = None

    def attach(self, tap: Tap) -> None:
        with self._lock:
            if self._run:
                tap.began(self._run)
            self._attached += (tap,)

    def detach(self, tap: Tap) -> None:
        """It still gets the products that it has already asked for."""
        with self._lock:
            self._attached = tuple(other for other in self._attached if other is not tap)

    def each(self, call: Callable[[Tap], None], taps: Iterable[Tap] | None = None) -> None:
        for tap in self._attached if taps is None else taps:
            try:
                call(tap)
            except Exception as error:
                log.exception("%s failed", type(tap).__name__)
                self._emit(Fault(source=type(tap).__name__, message=f"internal error: {error!r}"))
                self.detach(tap)

    def began(self, run: RunInfo) -> None:
        with self._lock:
            self._run = run
            self.each(lambda tap: tap.began(run))

    def acquired(self, acquisition: Acquisition) -> dict[Tap, frozenset[str]]:
        """Hand over an acquisition, and return the products that are needed of it."""
        needs = {}

        def hand_over(tap: Tap) -> None:
            if products := tap.needs():
                needs[tap] = products
            tap.acquired(acquisition)

        self.each(hand_over)
        return needs

    def ended(self, end: RunEnd) -> None:
        with self._lock:
            self._run, taps = None, self._attached
        self.each(lambda tap: tap.ended(end), taps)

    def objection(self, keys: Sequence[str], setup: Setup) -> str | None:
        return next(filter(None, (tap.objection(keys, setup) for tap in self._attached)), None)
