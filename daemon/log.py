"""The daemon's log, on standard error. Nobody waits for it to be read."""

import logging
import queue
import sys
import threading
from contextlib import suppress
from typing import BinaryIO

MAX_WAITING = 10_000
"""Lines, beyond which further ones are counted and left out."""
_FLUSH_S = 1.0


class LogWriter(logging.Handler):
    """Writes on a thread of its own.

    A paused terminal or a full pipe would otherwise hold up every thread that logs, among them
    those that end a run and close the shutter.
    """

    def __init__(self, file: BinaryIO) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter("%(asctime)s %(levelname)-7s %(message)s"))
        self._file = file
        self._lines: queue.SimpleQueue[str | threading.Event | None] = queue.SimpleQueue()
        self._left_out = 0
        threading.Thread(target=self._write_all, name="log", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        if self._lines.qsize() >= MAX_WAITING:
            self._left_out += 1
            return
        try:
            self._note_gap()
            self._lines.put(self.format(record))
        except Exception:
            self.handleError(record)

    def flush(self) -> None:
        """Wait, though not for long, until all so far is written."""
        self._note_gap()
        self._lines.put(written := threading.Event())
        written.wait(_FLUSH_S)

    def close(self) -> None:
        self._lines.put(None)
        super().close()

    def _note_gap(self) -> None:
        if count := self._left_out:
            self._left_out = 0
            self._lines.put(f"{count} lines are missing here, because the log was not being read")

    def _write_all(self) -> None:
        while (line := self._lines.get()) is not None:
            if isinstance(line, threading.Event):
                line.set()
                continue
            left = f"{line}\n".encode(errors="backslashreplace")
            with suppress(OSError):  # The terminal is gone, or the disk is full.
                while left:
                    left = left[self._file.write(left) :]


def start_log() -> LogWriter:
    # Unbuffered: at exit, Python aborts if a thread is stuck inside the buffer of `sys.stderr`.
    writer = LogWriter(open(sys.stderr.fileno(), "wb", buffering=0, closefd=False))  # noqa: SIM115
    logging.basicConfig(handlers=[writer], level=logging.WARNING)
    logging.getLogger("stokesd").setLevel(logging.INFO)
    return writer
