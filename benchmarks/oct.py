"""From raw spectra to B-scans and to Jones fields, on one core."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np
import scipy.fft

from benchmarks.harness import Row, ms, race
from stokesd.daemon.acquisition import Acquisition
from stokesd.daemon.rigs.psoct.instrument import Instrument
from stokesd.daemon.rigs.psoct.rig import RIG
from stokesd.processing import cloude_pottier, oct
from stokesd.processing.oct.jitter import LagFinder
from stokesd.sim.psoct import PsOctBench, PsOctSimulation
from tests.oct import oracle
from tests.oct.chain import Chain


def _b_scans(sizes: list[tuple[int, int]], seconds: float) -> Iterable[Row]:
    for lines, n in sizes:
        spectra = np.random.default_rng(0).integers(0, 4096, (lines, n), np.uint16)
        u = np.linspace(0, 1, n)
        curves = {
            "background": spectra.mean(axis=0),
            "resampling": (n - 1) * (u + 0.1 * u * (1 - u)),
            "dispersion": 20 * u**2,
        }
        ours, plain = race(
            partial(oct.b_scan, spectra, **curves, interpolation="linear", threads=1),
            partial(oracle.baseline_b_scan, spectra, **curves),
            seconds=seconds,
        )
        size = f"{lines} x {n}, linear, 1 core"
        yield Row("b_scan", "function", size, ms(ours), plain / ours, "NumPy and SciPy")


def _fields(counts: list[int], seconds: float) -> Iterable[Row]:
    bench = PsOctBench(PsOctSimulation(sample="nothing", a_lines=256))
    dark, instrument = oct.measure_dark(bench.frame()), bench.instrument
    optics = oct.Optics(dark.background, dark.jitter_limit, instrument.resampling)
    plan = oct.FieldPlan(2048, replace(optics, delay=instrument.delay_px))
    for lines in counts:
        raw = bench.frame().take(np.arange(lines) % 256, axis=1)
        block = np.ones((16, 2048), np.complex64)
        ours, transforms = race(
            partial(plan.field, raw, threads=1), partial(scipy.fft.fft, block), seconds=seconds
        )
        floor = transforms / len(block) * 2 * lines
        yield Row(
            "fringes to Jones field",
            "function",
            f"2 x {lines} x 2048, 1 core",
            f"{ours / lines * 1e6:.1f} us an A-line",
            floor / ours,
            "SciPy's FFT alone, one for each channel",
        )


def _stages(lines: int, seconds: float) -> Iterable[Row]:
    """Each stage's share of the demo's chain. The eye leaves most pixels dark, and so cheap."""
    chain = Chain(a_lines=lines)
    setup, arrays = chain.setup(threads=1), chain.calibration.arrays
    instrument = Instrument(RIG.Processing(), chain.bench.format, chain.calibration)
    plan, finder = instrument.plan, LagFinder(arrays["background"], float(arrays["jitter_limit"]))
    block = np.ones((16, 2048), np.complex64)
    for sample in "eye", "scatterer":
        raw = chain.bench.with_sample(sample).frame()
        acquisition = partial(Acquisition, 0, 0, raw, {}, setup)
        wanted = "entropy", "retardation"
        whole, jitter, field, local, transforms = race(
            lambda new=acquisition, names=frozenset(wanted): new().products(names),
            partial(finder, raw),
            partial(plan.field, raw, threads=1),
            partial(
                cloude_pottier,
                plan.field(raw),
                separation=instrument.separation,
                noise=instrument.noise,
                correlation=instrument.correlation(None),
                outputs=wanted,
                threads=1,
            ),
            partial(scipy.fft.fft, block),
            seconds=3 * seconds,
        )
        stages = {
            "PS-OCT chain": whole,
            "... finding the jitter": jitter,
            "... resampling and four FFTs": field - jitter,
            "... entropy and retardation": local,
            "... for scale: SciPy's four FFTs alone": transforms / len(block) * 4 * lines,
        }
        for name, taken in stages.items():
            result = f"{taken / lines * 1e6:.1f} us an A-line, {taken / whole:.0%}"
            yield Row(name, "function", f"{lines} A-lines of the {sample}, 1 core", result)


def measure(quick: bool) -> Iterable[Row]:
    sizes = [(1024, 2048), (64, 2048), (10240, 2048), (1000, 1536), (1000, 2000), (1000, 2053)]
    yield from _b_scans([(32, 256)] if quick else sizes, 0 if quick else 1)
    yield from _fields([32] if quick else [800, 64, 8000], 0 if quick else 1)
    yield from _stages(32 if quick else 800, 0 if quick else 1)
