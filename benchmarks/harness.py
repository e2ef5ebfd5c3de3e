"""Timing that stays fair on a noisy machine.

A benchmark module defines `measure(quick: bool) -> Iterable[Row]`, and `python -m benchmarks NAME`
runs it. `quick` means small inputs and one repeat: a check that it runs, not a measurement.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    feature: str
    interface: str
    """function, process, daemon, client, viewer, recorder or start-up."""
    size: str
    result: str
    """With its unit, such as `7.7 ms`."""
    ratio: float | None = None
    """How many times as fast as `baseline`, timed in the same run."""
    baseline: str = ""


def race(*calls: Callable[[], object], seconds: float = 1.0, rounds: int = 3) -> list[float]:
    """The best time of each call, in seconds, taking turns so that all meet the same noise."""
    best = [float("inf")] * len(calls)
    for _ in range(rounds):
        for i, call in enumerate(calls):
            turn_ends = time.perf_counter() + seconds / rounds / len(calls)
            while True:
                began = time.perf_counter()
                call()
                ended = time.perf_counter()
                best[i] = min(best[i], ended - began)
                if ended > turn_ends:
                    break
    return best


def ms(seconds: float) -> str:
    return f"{seconds * 1e3:,.0f} ms" if seconds >= 0.1 else f"{seconds * 1e3:.3g} ms"
