"""The passes over A-lines. As `Floats`, a line has its real and imaginary parts in turn."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stokesd.processing.jit import inline, kernel

Floats = NDArray[np.float32]
Fields = NDArray[np.complex64]

# Lines that one loop takes together. Other windows repeat a line, or take several loops.
_GROUP = 7


@inline
def _line(lines: NDArray[Any], x: int) -> Any:
    return lines[max(0, min(x, lines.shape[0] - 1))]


@kernel
def gram_band(lines: Floats, band: Fields, start: int, stop: int) -> None:
    """`band[x, d]` is the sum over depth of `a[x] conj(a[x + d])`: every window's Gram matrix."""
    turned = np.empty(lines.shape[1], np.float32)
    # A plain pass first, which brings the lines into the cache faster than the products would.
    for x in range(start, stop):
        a, power = lines[x], np.float32(0)
        for k in range(a.size):
            power += a[k] * a[k]
        band[x, 0] = power
    for x in range(start, stop):
        a = lines[x]
        for z in range(a.size // 2):
            turned[2 * z], turned[2 * z + 1] = a[2 * z + 1], -a[2 * z]
        for lag in range(1, band.shape[1], _GROUP - 1):
            y = x + lag
            b0, b1, b2 = _line(lines, y), _line(lines, y + 1), _line(lines, y + 2)
            b3, b4, b5 = _line(lines, y + 3), _line(lines, y + 4), _line(lines, y + 5)
            r0 = r1 = r2 = r3 = r4 = r5 = i0 = i1 = i2 = i3 = i4 = i5 = np.float32(0)
            for k in range(a.size):
                u, v = a[k], turned[k]
                r0, i0 = r0 + u * b0[k], i0 + v * b0[k]
                r1, i1 = r1 + u * b1[k], i1 + v * b1[k]
                r2, i2 = r2 + u * b2[k], i2 + v * b2[k]
                r3, i3 = r3 + u * b3[k], i3 + v * b3[k]
                r4, i4 = r4 + u * b4[k], i4 + v * b4[k]
                r5, i5 = r5 + u * b5[k], i5 + v * b5[k]
            real, imag = (r0, r1, r2, r3, r4, r5), (i0, i1, i2, i3, i4, i5)
            for d in range(min(_GROUP - 1, band.shape[1] - lag)):
                band[x, lag + d] = complex(real[d], imag[d])


@kernel
def combine(lines: Fields, weights: Fields, out: Fields, start: int, stop: int) -> None:
    """`out[x]` is the weighted sum of the lines in the window around `x`."""
    window = weights.shape[1]
    w, more = np.zeros(window + _GROUP, np.complex64), np.empty(lines.shape[1], np.complex64)
    for x in range(start, stop):
        for j in range(window):
            w[j] = weights[x, j]
        for j in range(0, window, _GROUP):
            y = x - window // 2 + j
            b0, b1, b2 = _line(lines, y), _line(lines, y + 1), _line(lines, y + 2)
            b3, b4, b5 = _line(lines, y + 3), _line(lines, y + 4), _line(lines, y + 5)
            b6 = _line(lines, y + 6)
            w0, w1, w2, w3, w4, w5, w6 = (
                w[j], w[j + 1], w[j + 2], w[j + 3], w[j + 4], w[j + 5], w[j + 6],
            )  # fmt: skip
            total = more if j else out[x]
            for z in range(total.size):
                total[z] = (
                    w0 * b0[z] + w1 * b1[z] + w2 * b2[z] + w3 * b3[z]
                    + w4 * b4[z] + w5 * b5[z] + w6 * b6[z]
                )  # fmt: skip
            if j:
                for z in range(total.size):
                    out[x, z] += more[z]


@kernel
def cell_sums(lines: Floats, step: int, lag: int, depth: int, sums: Floats) -> None:
    """Compare every `step`-th line with the one `lag` further, in cells of `depth` pixels.

    `sums[:, pair, cell]` is the geometric mean of their powers, their squared coherence, and the
    squared coherence that independent lines of such white samples would show.
    """
    for pair in range(sums.shape[1]):
        for cell in range(sums.shape[2]):
            a = lines[pair * step, 2 * cell * depth :]
            b = lines[pair * step + lag, 2 * cell * depth :]
            pa = pb = real = imag = chance = np.float32(0)
            for z in range(depth):
                ar, ai, br, bi = a[2 * z], a[2 * z + 1], b[2 * z], b[2 * z + 1]
                pa, pb = pa + ar * ar + ai * ai, pb + br * br + bi * bi
                real, imag = real + ar * br + ai * bi, imag + ai * br - ar * bi
                chance += (ar * ar + ai * ai) * (br * br + bi * bi)
            both = max(float(pa) * float(pb), 1e-70)
            sums[0, pair, cell] = np.sqrt(both)
            sums[1, pair, cell] = (real * real + imag * imag) / both
            sums[2, pair, cell] = chance / both
