"""Four 800 x 512 panels of the simulated PS-OCT rig, in headless Chromium without a GPU."""

import statistics
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import psutil

from benchmarks.harness import Row
from stokesd.daemon.launch import DaemonProcess
from tests.viewer.screen import Screen, ViewerProcess, chromium, find_chromium, set_hidden

LINE_RATE_HZ = 18_000
SIZE = "4 panels of 800 x 512 at 1920 x 1080"
_LISTEN = """() => {
    window.paints = [];
    document.addEventListener("stokesd-paint", ({ detail }) => window.paints.push(detail));
}"""


def _cores_used(page, seconds: float, *groups: list[psutil.Process]) -> list[float]:
    def used() -> list[float]:
        return [sum(sum(each.cpu_times()[:2]) for each in group) for group in groups]

    before, began = used(), time.monotonic()
    page.wait_for_timeout(1000 * seconds)
    return [(b - a) / (time.monotonic() - began) for a, b in zip(before, used(), strict=True)]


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
        chromium() as browser,
        Screen(browser, viewer.url, (1920, 1080)) as screen,
    ):
        page = screen.page
        screen.expect_changing(3)
        page.wait_for_timeout(200 * seconds)
        groups = (
            [psutil.Process(daemon.process.pid)],
            [psutil.Process(viewer.process.pid)],
            [each for each in psutil.Process().children(recursive=True) if "chrom" in each.name()],
        )
        page.evaluate(_LISTEN)
        cores = _cores_used(page, seconds, *groups)
        paints = page.evaluate("paints")
        latencies = sorted(paint["latency_ms"] for paint in paints) or [float("nan")]
        size = f"{SIZE}, {LINE_RATE_HZ:,} A-lines/s"
        offered = f"of {LINE_RATE_HZ / 800:g} acquired"
        rate_hz = (
            1000 * (len(paints) - 1) / (paints[-1]["at"] - paints[0]["at"]) if paints[1:] else 0
        )
        yield Row("Frames painted", "viewer", size, f"{rate_hz:.1f} /s, {offered}")
        median, late = statistics.median(latencies), latencies[len(latencies) * 95 // 100]
        yield Row("Acquisition to paint", "viewer", size, f"{median:.0f} ms; 95%: {late:.0f} ms")
        used = "daemon {:.2f}, viewer {:.2f}, browser {:.2f} cores".format(*cores)
        yield Row("Visible tab", "viewer", size, used)

        set_hidden(page, True)
        page.wait_for_timeout(1500)
        page.evaluate("paints.length = 0")
        cores = _cores_used(page, seconds / 2, *groups[1:])
        cost = (
            f"{len(client.status().subscribed)} products, {page.evaluate('paints.length')} frames"
        )
        used = "viewer {:.3f}, browser {:.3f} cores".format(*cores)
        yield Row("Hidden tab", "viewer", size, f"{cost}; {used}")
