"""The passes over A-lines. Each line is given as float32, real and imaginary parts in turn."""

import numpy as np
from numpy.typing import NDArray

from stokesd.processing.jit import inline, kernel

Floats = NDArray[np.float32]

# Lines that one loop takes together. Other windows repeat a line, or take several loops.
_GROUP = 7


@inline
def _line(lines: Floats, x: int) -> Floats:
    return lines[max(0, min(x, lines.shape[0] - 1))]  # type: ignore[no-any-return]


@kernel
def gram_band(lines: Floats, band: NDArray[np.complex64], start: int, stop: int) -> None:
    """`band[x, d]` is the sum over depth of `a[x] conj(a[x + d])`: every window's Gram matrix."""
    turned = np.empty(lines.shape[1], np.float32)
    for x in range(start, stop):
        a = lines[x]
        power = np.float32(0)
        for z in range(a.size // 2):
            turned[2 * z], turned[2 * z + 1] = a[2 * z + 1], -a[2 * z]
            power += a[2 * z] * a[2 * z] + a[2 * z + 1] * a[2 * z + 1]
        band[x, 0] = power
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
def combine(
    lines: Floats, weights: NDArray[np.complex64], out: Floats, start: int, stop: int
) -> None:
    """`out[x]` is the weighted sum of the lines in the window around `x`."""
    window = weights.shape[1]
    w = np.zeros(window + _GROUP, np.complex64)
    real, imag = np.empty(lines.shape[1], np.float32), np.empty(lines.shape[1], np.float32)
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
            for k in range(real.size):
                real[k] = (
                    w0.real * b0[k] + w1.real * b1[k] + w2.real * b2[k] + w3.real * b3[k]
                    + w4.real * b4[k] + w5.real * b5[k] + w6.real * b6[k]
                )  # fmt: skip
                imag[k] = (
                    w0.imag * b0[k] + w1.imag * b1[k] + w2.imag * b2[k] + w3.imag * b3[k]
                    + w4.imag * b4[k] + w5.imag * b5[k] + w6.imag * b6[k]
                )  # fmt: skip
            line = out[x]
            if j == 0:
                for z in range(real.size // 2):
                    line[2 * z] = real[2 * z] - imag[2 * z + 1]
                    line[2 * z + 1] = real[2 * z + 1] + imag[2 * z]
            else:
                for z in range(real.size // 2):
                    line[2 * z] += real[2 * z] - imag[2 * z + 1]
                    line[2 * z + 1] += real[2 * z + 1] + imag[2 * z]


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
