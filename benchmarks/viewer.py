"""Four panels of the simulated PS-OCT rig, in headless Chromium without a GPU, at 1920 x 1080."""

import statistics
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import psutil

from benchmarks.harness import Row
from stokesd.daemon.launch import DaemonProcess
from tests.viewer.plain_browser import PlainBrowser, plain_browser
from tests.viewer.screen import ViewerProcess, find_chromium
from tests.waiting import until

# A-lines, samples, and A-lines a second. There are a quarter as many depths as samples.
SMALL, USUAL, TENFOLD = (80, 512, 24_000), (800, 2048, 24_000), (4000, 4096, 12_000)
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


def _watched(browser: PlainBrowser, seconds: float, groups: list[list[psutil.Process]]) -> str:
    time.sleep(seconds / 3)
    browser.evaluate("paints.length = 0")
    cores = _cores_used(seconds, *groups)
    paints = until(lambda: browser.evaluate("paints.length > 1 && paints"))
    span_s = (paints[-1]["at"] - paints[0]["at"]) / 1000
    painted_hz, acquired = (len(paints) - 1) / span_s, paints[-1]["seq"] - paints[0]["seq"]
    latencies = sorted(paint["latency_ms"] for paint in paints)
    median, late = statistics.median(latencies), latencies[len(latencies) * 95 // 100]
    return (
        f"{painted_hz:.1f} /s of {acquired / span_s:.1f}; {median:.0f} ms, 95%: {late:.0f} ms; "
        + "daemon {:.2f}, viewer {:.2f}, browser {:.2f} cores".format(*cores)
    )


def _case(case: tuple[int, int, int], seconds: float) -> Iterable[Row]:
    a_lines, samples, line_rate_hz = case
    size = f"4 panels of {a_lines} x {samples // 4}, {line_rate_hz:,} A-lines/s"
    settings = "threads=1", f"simulation.a_lines={a_lines}", f"simulation.samples={samples}"
    options = "--no-viewer", f"--line-rate={line_rate_hz}", *(f"--set={s}" for s in settings)
    with (
        tempfile.TemporaryDirectory() as folder,
        DaemonProcess("demo", "psoct", *options, cwd=Path(folder)) as daemon,
        daemon.client() as client,
        ViewerProcess(daemon.control) as viewer,
        plain_browser() as browser,
    ):
        browser.open(viewer.url, 1920, 1080)
        until(lambda: browser.evaluate(_LISTEN))
        main = psutil.Process(browser.process.pid)
        groups = [[psutil.Process(each.process.pid)] for each in (daemon, viewer)]
        groups.append([main, *main.children(recursive=True)])
        yield Row("Acquisition to paint", "viewer", size, _watched(browser, seconds, groups))
        if case == TENFOLD:
            wheel = {"type": "mouseWheel", "x": 400, "y": 250, "deltaX": 0, "deltaY": -700}
            browser.call("Input.dispatchMouseEvent", browser.page, **wheel)
            yield Row("The same, zoomed in", "viewer", size, _watched(browser, seconds, groups))
        if case == USUAL:
            with browser.another_tab_in_front():
                time.sleep(seconds / 10)
                browser.evaluate("paints.length = 0")
                cores = _cores_used(seconds / 3, *groups[1:])
                counts = len(client.status().subscribed), browser.evaluate("paints.length")
            used = "{} products, {} frames; viewer {:.3f}, browser {:.3f} cores"
            yield Row("Hidden tab", "viewer", size, used.format(*counts, *cores))


def measure(quick: bool) -> Iterable[Row]:
    if not find_chromium():
        yield Row("Viewer", "viewer", "4 panels", "not measured: no chromium on PATH")
        return
    for case, seconds in [(USUAL, 1)] if quick else [(SMALL, 5), (USUAL, 15), (TENFOLD, 6)]:
        yield from _case(case, seconds)
