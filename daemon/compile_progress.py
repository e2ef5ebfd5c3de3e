"""Telling the user what the wait is for, while Numba compiles."""

import sys
import time
from contextlib import AbstractContextManager
from typing import Any

from numba.core import event


class _Reporter(event.Listener):  # type: ignore[misc]
    def __init__(self) -> None:
        self._depth = 0
        self._count = 0
        self._began = 0.0

    def on_start(self, compiling: Any) -> None:
        self._depth += 1
        if self._depth > 1:
            return
        if not self._count:
            print("compiling kernels for this processor; later starts reuse them", file=sys.stderr)
        self._count += 1
        self._began = time.monotonic()
        name = compiling.data["dispatcher"].py_func.__name__.strip("_")
        print(f"  {self._count:2} {name} ...", end="", file=sys.stderr, flush=True)

    def on_end(self, compiling: Any) -> None:
        self._depth -= 1
        if not self._depth:
            print(f" {time.monotonic() - self._began:.1f} s", file=sys.stderr, flush=True)


def compile_progress() -> AbstractContextManager[None]:
    """Prints a line for each kernel that is compiled, and nothing for those in the cache."""
    listening: AbstractContextManager[None] = event.install_listener("numba:compile", _Reporter())
    return listening
