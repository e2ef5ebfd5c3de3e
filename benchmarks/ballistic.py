"""The random-matrix filter, alone and in the daemon, and the Monte Carlo fundus."""

import time
from functools import partial

import numpy as np

from benchmarks.harness import Row, ms, race
from stokesd.daemon.launch import DaemonProcess
from stokesd.processing import ballistic
from stokesd.sim.oct import Fundus
from stokesd.sim.oct.fundus import monte_carlo_scan
from tests.random_matrix.oracle import fixed_rank, scan

BASELINE = "NumPy loop, eigh on each Gram matrix, rank 1"


def arrivals(product, seconds, *demo):
    """How many frames of a product a demo gives each second, and how many it drops."""
    with DaemonProcess("demo", *demo, "--no-viewer") as daemon, daemon.client() as client:
        times, settled = [], time.monotonic() + 1 + seconds / 4
        for frame in client.subscribe(product, queue=64):
            if (now := time.monotonic()) > settled:
                times.append((now, frame.header.seq))
                if now > settled + seconds and len(times) > 2:
                    break
    elapsed, acquired = np.subtract(times[-1], times[0])
    return (len(times) - 1) / elapsed, int(acquired - len(times) + 1)


def measure(quick):
    for shape in [(100, 512)] if quick else [(1024, 1024), (100, 512), (8192, 1024), (333, 1500)]:
        _, lines = scan(8, jitter=1, shape=shape)
        calls = [partial(ballistic, lines, threads=threads) for threads in (1, 2)]
        calls[0]()
        plain, *ours = race(partial(fixed_rank, lines), *calls, seconds=0 if quick else 2)
        for cores, taken in zip(("one core", "two cores"), ours, strict=True):
            size = f"{shape[0]} x {shape[1]}, {cores}"
            yield Row("ballistic", "function", size, ms(taken), plain / taken, BASELINE)

    for load, rate in {"offered 55,000": 55_000, "flooded": 400_000}.items():
        # The flyback takes a fifth of the camera's time.
        frames, dropped = arrivals(
            "ballistic", 0.2 if quick else 4, "oct", "--line-rate", str(rate * 1.25)
        )
        result = f"{512 * frames:,.0f} A-lines/s, {dropped} frames dropped"
        yield Row("oct rig with ballistic", "daemon", f"512 x 2048 samples, {load}", result)

    lines, photons = (4, 1000) if quick else (256, 100_000)
    began = time.perf_counter()
    monte_carlo_scan(Fundus(), np.linspace(-200, 200, lines), photons)
    size = f"{lines} A-lines x 464 depths, {photons:,} photons each"
    yield Row("Monte Carlo fundus", "function", size, ms(time.perf_counter() - began))
