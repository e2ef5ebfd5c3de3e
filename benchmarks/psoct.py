"""From a Jones field to images, against plain float32 NumPy and SciPy."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.harness import Row, ms, race
from stokesd.processing import psoct
from tests.psoct import media, oracle

BASELINE = "uniform_filter and eigh, uncorrected"
NOISE = 0.01 * media.UNEQUAL
CORRECTED = {"noise": NOISE, "correlation": (0.3, 0.72)}
PAIR = ("entropy", "retardation")


def speckle(shape):
    """Signal in every pixel, so that the kernel skips nothing."""
    rng = np.random.default_rng(0)
    return media.noisy(rng, media.tissue(rng, shape, (0.8, 0.1, 0.1, 0), per_pixel=0.1), NOISE)


def measure(quick: bool) -> Iterator[Row]:
    timed = partial(race, seconds=0.01 if quick else 2.0, rounds=1 if quick else 3)
    shape = (32, 64) if quick else (800, 512)
    field, size = speckle(shape), "{} x {}".format(*shape)
    decompose = partial(psoct.cloude_pottier, separation=4, threads=1)
    cases = {
        "cloude_pottier, one core": {},
        "cloude_pottier, corrected, one core": CORRECTED,
        "entropy and retardation, corrected, one core": CORRECTED | {"outputs": PAIR},
        "the paper's noise entropy, one core": {
            "noise": NOISE,
            "noise_method": "entropy",
            "outputs": PAIR,
        },
        "all four components, one core": {"outputs": ("components", "expected_retardation")},
    }
    calls = [partial(decompose, field, **options) for options in cases.values()]
    for call in calls:
        call()
    *ours, plain = timed(*calls, partial(oracle.baseline, field, separation=4))
    for name, taken in zip(cases, ours, strict=True):
        yield Row(name, "function", size, ms(taken), plain / taken, BASELINE)

    # Long turns, since a virtual machine takes a while to give a resting core its own hardware.
    one, two = timed(calls[1], partial(calls[1], threads=2), seconds=0.01 if quick else 12.0)
    yield Row(
        "cloude_pottier, corrected, two cores", "function", size, ms(two), one / two, "one core"
    )

    others = ((64, 512), (11, 7)), ((8000, 512), (11, 7)), ((333, 1001), (5, 3)), (shape, (21, 15))
    for other, window in others[3 * quick :]:
        call = partial(decompose, speckle(other), window=window, outputs=PAIR, **CORRECTED)
        (taken,) = timed(call)
        yield Row(
            "entropy and retardation, corrected, one core",
            "function",
            "{} x {}, window {} x {}".format(*other, *window),
            f"{ms(taken)}, {taken / np.prod(other) * 1e9:.0f} ns a pixel",
        )

    k = field.reshape(-1, 8, 4)
    covariances = k.swapaxes(1, 2) @ k.conj()
    ours, plain = timed(
        partial(psoct.decompose, covariances, threads=1), partial(np.linalg.eigh, covariances)
    )
    yield Row(
        "decompose, one core", "function", f"{len(k):,} matrices", ms(ours), plain / ours, "eigh"
    )

    fields = [field] if quick else [field[:64], field, np.tile(field, (10, 1, 1, 1))]
    fields += [] if quick else [speckle((333, 1001))]
    sizes = "; ".join("{} x {}".format(*each.shape) for each in fields)
    for name in (calls := [_images(each) for each in fields])[0]:
        times = timed(*(images[name] for images in calls))
        yield Row(f"{name}, one core", "function", sizes, "; ".join(map(ms, times)))


def _images(field):
    power = psoct.intensity(field)
    calls = {
        "intensity": partial(psoct.intensity, field),
        "stokes_vectors": partial(psoct.stokes_vectors, field),
        "dopu": partial(psoct.dopu, field, noise=NOISE),
        "effective_snr": partial(psoct.effective_snr, field, NOISE, separation=4),
        "cumulative_retardation": partial(psoct.cumulative_retardation, field, noise=NOISE),
        "attenuation": partial(psoct.attenuation, power, pixel_mm=0.007, noise=0.04),
        "coherent_filter": partial(psoct.coherent_filter, field),
    }
    composite = partial(psoct.composite, power, power, limits=(0, 1))
    return {name: partial(call, threads=1) for name, call in calls.items()} | {
        "composite": composite
    }
