"""Stokes reduction against polanalyser, and one-shot inference."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.harness import Row, ms, race
from stokesd.daemon.training.examples import Crops
from stokesd.daemon.training.fit import ARCHITECTURES, untrained
from stokesd.processing.polarimetry import (
    analyzer_rows,
    aolp,
    dolp,
    polarization,
    polarizer_rows,
    stokes,
)

PAPER = analyzer_rows([0, 22.5, 45, 67.5, 90], 45)
LINEAR = polarizer_rows([0, 45, 90, 135])


def by_polanalyser(images, rows):
    import polanalyser

    muellers = np.zeros((len(rows), rows.shape[1], rows.shape[1]))
    muellers[:, 0] = rows
    vectors = polanalyser.calcStokes(images, muellers)
    return vectors, polanalyser.cvtStokesToDoLP(vectors), polanalyser.cvtStokesToAoLP(vectors)


def in_three_calls(images, rows):
    vectors = stokes(images, rows)
    return vectors, dolp(vectors), aolp(vectors)


def untrained_network(name):
    rng = np.random.default_rng(0)
    shots = rng.random((1, 64, 64), np.float32)
    return untrained(ARCHITECTURES[name], Crops(shots, np.stack([shots] * 4)), rng)


def measure(quick: bool) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    cases = [((5, 18, 400, 400), PAPER), ((4, 1224, 1024), LINEAR), ((5, 64, 64), PAPER)]
    seconds = 0.01 if quick else 3.0
    for shape, rows in cases[2 * quick :]:
        images = rng.integers(100, 4000, shape, np.uint16)
        calls = (
            partial(call, images, rows) for call in (polarization, in_three_calls, by_polanalyser)
        )
        *ours, theirs = race(*calls, seconds=seconds)
        size = " x ".join(map(str, shape))
        for how, taken in zip(("one pass", "three calls"), ours, strict=True):
            yield Row(
                f"Stokes, DoLP and AoLP, {how}",
                "function",
                size,
                ms(taken),
                theirs / taken,
                "polanalyser",
            )
    shot = rng.random((400, 400), np.float32)
    for name in ARCHITECTURES:
        (taken,) = race(partial(untrained_network(name).estimate, shot), seconds=seconds / 3)
        yield Row(f"One-shot inference, {name}", "function", "400 x 400", ms(taken))
