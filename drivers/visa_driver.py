"""What the drivers of serial devices share: opening, and waiting for a state."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from threading import Event

from stokesd.drivers.kinds import Identity, pause
from stokesd.drivers.visa import Link

DECIMAL = r"[-+]?\d{1,9}(?:\.\d{0,12})?(?:[eE][-+]?\d{1,2})?"
"""A number in a reply. Unlike `float`, it admits neither `nan` nor `inf`."""

_FIRST_POLL_S, _SLOWEST_POLL_S = 0.001, 0.02


class VisaDriver(ABC):
    """A device with a link of its own, which a failed `open` does not leave open."""

    def __init__(self, link: Link) -> None:
        self.name = link.name
        self._link = link

    def open(self, cancel: Event) -> Identity:
        greeting = self._link.open(cancel)
        try:
            return self._prepare(greeting, cancel)
        except BaseException:
            self._link.close()
            raise

    def close(self) -> None:
        self._link.close()

    @abstractmethod
    def _prepare(self, greeting: bytes, cancel: Event) -> Identity:
        """Check the model from its answer to the probe, and apply every setting."""


def became_true(condition: Callable[[], bool], timeout_s: float, cancel: Event) -> bool:
    """Poll ever more slowly until the condition holds, and once more after the time is up."""
    began = time.monotonic()
    while True:
        waited_s = time.monotonic() - began
        if condition():
            return True
        if waited_s > timeout_s:
            return False
        pause(min(_FIRST_POLL_S + waited_s / 16, _SLOWEST_POLL_S), cancel)
