"""A daemon in a process of its own, on free ports: for tests, benchmarks and scripts."""

import re
import subprocess
import sys
import threading
from pathlib import Path
from typing import Self

from stokesd.protocol import Client

_FREE_PORT = "tcp://127.0.0.1:*"


class DaemonProcess:
    """`DaemonProcess("serve", "rig.toml")` or `("demo", "--no-viewer")`; returns once it is ready.

    A first start compiles the kernels, which `timeout_s` allows for.
    """

    def __init__(
        self,
        *arguments: str | Path,
        stream: str = _FREE_PORT,
        control: str = _FREE_PORT,
        cwd: Path | None = None,
        timeout_s: float = 280.0,
    ) -> None:
        endpoints = ["--stream", stream, "--control", control]
        self.process = subprocess.Popen(
            [sys.executable, "-m", "stokesd.daemon", *arguments, *endpoints],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            cwd=cwd,
        )
        self._lines: list[str] = []
        self._ended = False
        self._printed = threading.Condition()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        try:
            ready = self.wait_for_output(r"is ready: stream (\S+) control (\S+)", timeout_s)
        except BaseException:
            self.close()
            raise
        self.stream, self.control = ready.groups()

    @property
    def output(self) -> str:
        """All that it has printed and logged."""
        return "".join(self._lines)

    def wait_for_output(self, pattern: str, timeout_s: float = 60.0) -> re.Match[str]:
        with self._printed:
            self._printed.wait_for(
                lambda: self._ended or re.search(pattern, self.output), timeout_s
            )
        if found := re.search(pattern, self.output):
            return found
        raise RuntimeError(f"the daemon never printed {pattern!r}. It printed:\n{self.output}")

    def client(self, timeout_s: float = 60.0, keys: Path | None = None) -> Client:
        return Client(self.stream, self.control, timeout_s=timeout_s, keys=keys)

    def close(self) -> int:
        """End it as Ctrl-C would, and return its exit status."""
        self.process.terminate()
        try:
            self.process.wait(60)
        finally:
            self.process.kill()
            self._reader.join(5)
        return self.process.wait()

    def _read(self) -> None:
        assert self.process.stdout is not None
        with self.process.stdout as lines:
            for line in lines:
                with self._printed:
                    self._lines.append(line)
                    self._printed.notify_all()
        with self._printed:
            self._ended = True
            self._printed.notify_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
