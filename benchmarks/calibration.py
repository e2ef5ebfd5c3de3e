"""Every step of each rig's calibration, less the time that the simulator takes to draw frames."""

import time
from collections.abc import Iterator
from unittest.mock import patch

from benchmarks.harness import Row, ms
from stokesd.daemon.rigs import find_rig

CASES = [
    *(("lctf", {"shape": shape}) for shape in [(97, 131), (400, 400), (801, 1001)]),
    *(("oct", {"samples": samples}) for samples in (1000, 2048, 8192)),
    ("psoct", {}),
]


def calibration_s(rig, simulation):
    bench, drawing = type(rig.bench(simulation)), []

    def timed(method):
        def call(*arguments, **options):
            began = time.perf_counter()
            result = method(*arguments, **options)
            drawing.append(time.perf_counter() - began)
            return result

        return call

    with patch.multiple(bench, __init__=timed(bench.__init__), frame=timed(bench.frame)):
        began = time.perf_counter()
        rig.calibrate_bench(simulation, rig.Processing())
        return time.perf_counter() - began - sum(drawing)


def measure(quick: bool) -> Iterator[Row]:
    warm = set()
    for name, values in CASES[:1] if quick else CASES:
        rig = find_rig(name)
        simulation = rig.Simulation(**values)
        if name not in warm and not quick:
            warm.add(name)
            calibration_s(rig, simulation)
        size = ", ".join(f"{key} {value}" for key, value in values.items()) or "the demo's"
        yield Row(f"{name}: calibration", "function", size, ms(calibration_s(rig, simulation)))
