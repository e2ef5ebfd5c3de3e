"""A source whose series can be ended between two frames, and begun again within the same run."""

import threading
from collections.abc import Callable, Generator
from concurrent.futures import Future
from contextlib import closing
from dataclasses import replace
from typing import Any, TypeVar

from stokesd.daemon.ports import Source
from stokesd.drivers.kinds import Interrupted, RawFrame, Unsupported
from stokesd.protocol import CommandError

T = TypeVar("T")


class Pausable:
    """No frame spans a pause: a device delivers nothing of an earlier series."""

    def __init__(self, source: Source, labels: Callable[[], dict[str, Any]]) -> None:
        """`labels` gives further `meta` for the frames of each series, as that begins."""
        self.lossless, self.devices = source.lossless, source.devices
        self._source, self._labels = source, labels
        self._lock = threading.Lock()
        self._wanted: tuple[Callable[[], Any], Future[Any]] | None = None
        self._over = False

    def in_pause(self, action: Callable[[], T]) -> T:
        """Carry out `action` after the next frame, on the run's thread. One caller at a time.

        The source has then left its devices idle and safe. If one fails, so does the run.
        """
        outcome: Future[T] = Future()
        with self._lock:
            if self._over:
                raise _too_late()
            self._wanted = action, outcome
        return outcome.result()  # Each read has a deadline, and `stop` ends it.

    def frames(self, cancel: threading.Event) -> Generator[RawFrame, None, None]:
        try:
            while True:
                labels = self._labels()
                with closing(self._source.frames(cancel)) as series:
                    for frame in series:
                        yield replace(frame, meta={**frame.meta, **labels}) if labels else frame
                        if self._wanted:
                            break
                    else:
                        return
                self._act()
                if cancel.is_set():
                    raise Interrupted
        finally:
            with self._lock:
                self._over = True
            if self._wanted:
                self._wanted[1].set_exception(_too_late())

    def _act(self) -> None:
        assert self._wanted
        (action, outcome), self._wanted = self._wanted, None
        try:
            outcome.set_result(action())
        except Exception as error:
            outcome.set_exception(error)
            if not isinstance(error, Unsupported | CommandError):
                raise


def _too_late() -> CommandError:
    return CommandError("refused", "the run ended before this could be done; send it again")
