"""From a mosaic frame to the descattered image, as a function and in the daemon."""

from functools import partial

from benchmarks.ballistic import arrivals
from benchmarks.harness import Row, ms, race
from stokesd.processing import descatter
from stokesd.processing.underwater import SONY_MOSAIC_DEG, decode_mosaic
from stokesd.sim.bench import View
from stokesd.sim.underwater import UnderwaterBench, UnderwaterSimulation


def chain(frame, method):
    return descatter(decode_mosaic(frame), SONY_MOSAIC_DEG, method=method)


def measure(quick):
    sizes = [(240, 320)] if quick else [(2048, 2448), (480, 640), (3000, 4096)]
    for height, width in sizes:
        frame = UnderwaterBench(UnderwaterSimulation(height=height, width=width)).frame(View())
        for method in "smooth", "paper", "schechner":
            chain(frame, method)
            (taken,) = race(partial(chain, frame, method), seconds=0 if quick else 1)
            result = f"{ms(taken)}, {1 / taken:.0f} frames/s"
            yield Row(f"Mosaic to descattered, {method}", "function", f"{width} x {height}", result)

    height, width = sizes[0]
    for offered in 22, 100:
        values = {"height": height, "width": width, "frame_rate_hz": offered}
        settings = [f"--set=simulation.{key}={value}" for key, value in values.items()]
        frames, dropped = arrivals("descattered", 0.2 if quick else 4, "underwater", *settings)
        size = f"{width} x {height}, offered {offered} frames/s"
        yield Row("underwater rig", "daemon", size, f"{frames:.1f} frames/s, {dropped} dropped")
