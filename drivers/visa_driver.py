"""What the drivers of serial devices share: opening, and waiting for a state."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from threading import Event

from stokesd.drivers.kinds import Identity, pause
from stokesd.drivers.visa import Link

DECIMAL = r"[-+]?\d{1,9}(?:\.\d{0,12})?(?:[eE][-+]?\d{1,2})?"
"""A number in a reply. Unlike `float`, it admits neither `nan` nor `inf`."""

_POLL_S = 0.01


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
    """Poll until the condition holds. It is asked once more after the time is up."""
    deadline = time.monotonic() + timeout_s
    while True:
        overdue = time.monotonic() > deadline
        if condition():
            return True
        if overdue:
            return False
        pause(_POLL_S, cancel)
