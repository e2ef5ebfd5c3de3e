"""PS-OCT from raw fringes, through the daemon, to a subscriber in this process."""

import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil
import zmq

from benchmarks.harness import Row, ms, race
from stokesd.daemon.launch import DaemonProcess
from stokesd.daemon.rigs import RIGS
from stokesd.sim.bench import View
from stokesd.sim.psoct import PsOctBench, PsOctSimulation
from tests.oct.oracle import baseline_a_lines
from tests.psoct.oracle import baseline

PRODUCTS = ("entropy", "retardation")
BASELINE = "NumPy/SciPy chain"
FLOOD_HZ = 160_000
FLYBACK = 1.25
"""Sweeps of the source for each A-line that the demo's scan delivers."""


def baseline_rate():
    """A-lines a second of the plain float32 chain, which has no corrections and no sockets."""
    bench = PsOctBench(PsOctSimulation())
    raw, curves = bench.frame(View()), bench.instrument
    background = raw.mean(axis=1, keepdims=True)

    def chain():
        lines = baseline_a_lines(raw, background, curves.resampling, curves.dispersion)
        jones = np.stack([lines[..., :512], lines[..., 512:]], axis=-1).transpose(1, 2, 0, 3)
        baseline(jones, separation=4)

    return raw.shape[1] / race(chain, seconds=0)[0]


def demo(delivered_hz, *settings):
    overrides = [word for setting in settings for word in ("--set", setting)]
    return DaemonProcess(
        "demo", "--no-viewer", "--line-rate", str(delivered_hz * FLYBACK), *overrides
    )


def watch(daemon, seconds, products=PRODUCTS):
    """A-lines a second that arrive as whole sets, and each set's age on arrival."""
    with daemon.client() as client, client.subscribe(*products, queue=64) as frames:
        client.start()
        arrivals, ages, parts = [], [], 0
        settled = time.monotonic() + seconds / 4 + 1
        for frame in frames:
            parts = 1 if frame.name == frame.header.together[0] else parts + 1
            now = time.monotonic()
            if parts == len(products) and now > settled:
                arrivals.append(now)
                ages.append((time.time_ns() - frame.header.time_ns) / 1e9)
                if now > settled + seconds and len(arrivals) > 2:
                    lines = client.status().frame["shape"][1]
                    return lines * (len(arrivals) - 1) / (now - arrivals[0]), np.array(ages), lines
    raise AssertionError


def resident_mb(daemon):
    return psutil.Process(daemon.process.pid).memory_info().rss / 1e6


def throughput(seconds, plain, more_turns):
    """The source floods the daemon, so the rate is that of processing and publishing."""
    cases = {
        "800 A-lines": (),
        "64 A-lines": ("simulation.a_lines=64",),
        "8000 A-lines": ("simulation.a_lines=8000",),
        "333 A-lines, window 15 x 9": ("simulation.a_lines=333", "processing.window=15,9"),
        "800 A-lines of 2000 samples": ("simulation.samples=2000",),
        "800 A-lines, the paper's settings": ("processing.preset=paper",),
        "800 A-lines, signal in every pixel": ("simulation.sample=scatterer",),
        "800 A-lines, one thread": ("threads=1",),
    }
    runs = {size: [] for size in cases}
    # The two that are compared take turns, and each is judged by its median run.
    for size in [*cases, *list(cases)[:2] * more_turns]:
        with demo(FLOOD_HZ, *cases[size]) as daemon:
            runs[size].append(watch(daemon, seconds))
    rates = {}
    for size, each in runs.items():
        each.sort(key=lambda run: run[0])
        rate, ages, lines = each[len(each) // 2]
        rates[size], result = rate, f"{rate:,.0f} A-lines/s"
        if len(each) > 1:
            result += f" ({each[0][0]:,.0f} to {each[-1][0]:,.0f})"
        yield Row("PS-OCT chain", "daemon", size, result, rate / plain, BASELINE)
        if not cases[size]:
            median, worst = np.percentile(ages, [50, 99])
            result = f"{ms(median)}; 99%: {ms(worst)}; a frame every {ms(lines / rate)}"
            yield Row("Latency in overload", "daemon", size, result)
    share = rates["64 A-lines"] / rates["800 A-lines"]
    yield Row("Narrow frames keep", "daemon", "64 A-lines", f"{share:.0%} of the rate of 800")
    for size in "800 A-lines", "64 A-lines":
        half = round(rates[size] / 2)
        with demo(half, *cases[size]) as daemon:
            _, ages, lines = watch(daemon, 2 * seconds)
        median, worst = np.percentile(ages, [50, 99])
        result = f"{ms(median)}; 99%: {ms(worst)}, {worst * half / lines:.2f} frame times"
        yield Row("Latency at half load", "daemon", f"{size} at {half:,} Hz", result)


def over_pyvisa(seconds, plain):
    """The oscilloscope's simulator shares the cores."""
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder) / "rig.toml"
        command = [sys.executable, "-m", "stokesd.daemon", "sim", "psoct", "--write-config", config]
        command += ["--time-scale", "100"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as simulator:
            try:
                next(line for line in simulator.stdout if "are ready" in line)
                with DaemonProcess("serve", config) as daemon:
                    rate, _, _ = watch(daemon, seconds)
            finally:
                simulator.terminate()
    result = f"{rate:,.0f} A-lines/s"
    yield Row("PS-OCT chain over PyVISA", "daemon", "800 A-lines", result, rate / plain, BASELINE)


def beside_a_stalled_subscriber(seconds):
    products, size = ("jones", "entropy", "stokes"), "800 A-lines; jones, entropy, stokes"
    with demo(FLOOD_HZ) as daemon, ExitStack() as sockets:
        alone, _, _ = watch(daemon, seconds, products)
        before = resident_mb(daemon)
        stalled = sockets.enter_context(zmq.Context.instance().socket(zmq.SUB))
        stalled.linger, stalled.rcvhwm = 0, 1
        stalled.connect(daemon.stream)
        stalled.subscribe("jones")
        beside, _, _ = watch(daemon, seconds, products)
        after = resident_mb(daemon)
    yield Row("Three large products", "client", size, f"{alone:,.0f} A-lines/s")
    result = f"{beside:,.0f} A-lines/s; daemon {after:.0f} MB ({after - before:+.0f})"
    yield Row("... beside a stalled subscriber", "client", size, result, beside / alone, "alone")


def start_up():
    for rig in RIGS:
        DaemonProcess("demo", rig, "--no-viewer").close()
        began = time.perf_counter()
        with DaemonProcess("demo", rig, "--no-viewer") as daemon, daemon.client() as client:
            client.subscribe(
                "raw" if rig == "lctf" else client.status().default_products[0]
            ).receive()
            yield Row(
                f"`demo {rig}` to first frame", "start-up", "", ms(time.perf_counter() - began)
            )
            if rig == "psoct":
                status = [
                    sys.executable,
                    "-m",
                    "stokesd.daemon",
                    "status",
                    "--control",
                    daemon.control,
                ]
                call, command = race(client.status, lambda c=status: subprocess.check_output(c))
                yield Row("`status`", "client", "", ms(call))
                yield Row("`stokesd status`", "start-up", "", ms(command))


def measure(quick):
    seconds, plain = 0.2 if quick else 4.0, baseline_rate()
    yield Row(f"PS-OCT chain: {BASELINE}", "function", "800 A-lines", f"{plain:,.0f} A-lines/s")
    yield from throughput(seconds, plain, 0 if quick else 4)
    yield from over_pyvisa(seconds, plain)
    yield from beside_a_stalled_subscriber(seconds)
    yield from start_up()
