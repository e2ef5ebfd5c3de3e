"""Four 800 x 512 panels of the simulated PS-OCT rig, in headless Chromium without a GPU."""

import statistics
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import psutil

from benchmarks.harness import Row
from stokesd.daemon.launch import DaemonProcess
from tests.viewer.plain_browser import plain_browser
from tests.viewer.screen import ViewerProcess, find_chromium
from tests.waiting import until

LINE_RATE_HZ = 24_000
SIZE = "4 panels of 800 x 512 at 1920 x 1080"
_LISTEN = """
    window.paints ??= (addEventListener("stokesd-paint", (e) => paints.push(e.detail), true), []);
    paints.length
"""


def _cores_used(seconds: float, *groups: list[psutil.Process]) -> list[float]:
    def used(process: psutil.Process) -> float:
        return sum(process.cpu_times()[:2]) if process.is_running() else 0.0

    before, began = [{each: used(each) for each in group} for group in groups], time.monotonic()
    time.sleep(seconds)
    spent = [sum(max(0, used(each) - was) for each, was in group.items()) for group in before]
    return [each / (time.monotonic() - began) for each in spent]


def measure(quick: bool) -> Iterable[Row]:
    if not find_chromium():
        yield Row("Viewer", "viewer", SIZE, "not measured: no chromium on PATH")
        return
    seconds = 1 if quick else 15
    options = "--no-viewer", f"--line-rate={LINE_RATE_HZ}", "--set=threads=1"
    with (
        tempfile.TemporaryDirectory() as folder,
        DaemonProcess("demo", "psoct", *options, cwd=Path(folder)) as daemon,
        daemon.client() as client,
        ViewerProcess(daemon.control) as viewer,
        plain_browser() as browser,
    ):
        browser.open(viewer.url, 1920, 1080)
        until(lambda: browser.evaluate(_LISTEN))
        time.sleep(seconds / 3)
        main = psutil.Process(browser.process.pid)
        groups = [[psutil.Process(each.process.pid)] for each in (daemon, viewer)]
        groups.append([main, *main.children(recursive=True)])

        browser.evaluate("paints.length = 0")
        before = client.status().counters.processed
        cores = _cores_used(seconds, *groups)
        processed_hz = (client.status().counters.processed - before) / seconds
        paints = until(lambda: browser.evaluate("paints.length > 1 && paints"))
        rate_hz = 1000 * (len(paints) - 1) / (paints[-1]["at"] - paints[0]["at"])
        latencies = sorted(paint["latency_ms"] for paint in paints)
        median, late = statistics.median(latencies), latencies[len(latencies) * 95 // 100]
        size = f"{SIZE}, {LINE_RATE_HZ:,} A-lines/s"
        yield Row("Frames painted", "viewer", size, f"{rate_hz:.1f} /s, of {processed_hz:.1f}")
        yield Row("Acquisition to paint", "viewer", size, f"{median:.0f} ms; 95%: {late:.0f} ms")
        used = "daemon {:.2f}, viewer {:.2f}, browser {:.2f} cores".format(*cores)
        yield Row("Visible tab", "viewer", size, used)

        with browser.another_tab_in_front():
            time.sleep(seconds / 3)
            browser.evaluate("paints.length = 0")
            used = "viewer {:.3f}, browser {:.3f} cores".format(*_cores_used(seconds, *groups[1:]))
            products, frames = len(client.status().subscribed), browser.evaluate("paints.length")
        yield Row("Hidden tab", "viewer", size, f"{products} products, {frames} frames; {used}")
