"""From each window's Gram matrix to the weights that rebuild its centre A-line.

Jacobi's method has no branches, so `LANES` matrices are diagonalised side by side in SIMD
registers. No eigenvector is formed: the rotations carry the centre's unit vector into the
eigenbasis, where it is scaled, and then back.
"""

import numpy as np
from numpy.typing import NDArray

from stokesd.processing.jit import inline, kernel
from stokesd.processing.random_matrix.lines import Floats

LANES = 128
TEST, SHRINK = 0, -1
"""Rules for the rank. A positive rule is a fixed rank."""

_ONE, _ZERO = np.float32(1), np.float32(0)
_RESOLVED = 1e-6
"""The share of the trace below which float32 does not resolve an eigenvalue."""
_COLOURED = 40.0
"""Multiple scattering is not quite white sideways, so shrinking tests as if with this few samples.
The edge is then near twice the floor, below which dropping a component beats keeping it."""


@inline
def _edge(lines: int, samples: float, margin: float) -> float:
    """The upper Marchenko-Pastur edge at unit variance, plus `margin` Tracy-Widom widths."""
    p, n = np.sqrt(lines), np.sqrt(samples)
    return ((n + p) ** 2 + margin * (n + p) * (1 / n + 1 / p) ** (1 / 3)) / samples  # type: ignore[no-any-return]


@inline
def _tested_rank(descending: Floats, lines: int, edges: Floats) -> tuple[int, float]:
    """The likelihood-ratio test: the rank, and the mean of the eigenvalues that it rejects."""
    rank, floor, rest = lines - 1, descending[lines - 1], descending[lines - 1]
    for k in range(lines - 2, -1, -1):
        rest += descending[k]
        if descending[k] * (lines - k) <= edges[lines - k] * rest:
            rank, floor = k, rest / (lines - k)
    return rank, floor


@inline
def _shrinkage(ratio: float, aspect: float) -> float:
    """The least-squares gain of a component at `ratio` times the floor (Gavish and Donoho)."""
    excess = max(ratio - aspect - 1, 0.0)
    return np.sqrt(max(excess * excess - 4 * aspect, 0.0)) / ratio  # type: ignore[no-any-return]


@kernel
def _rotate(
    x: Floats, y: Floats, turn: Floats, x_sign: np.float32, y_sign: np.float32, way: np.float32
) -> None:
    """`(x, y)` becomes `(c x - s y, conj(s) x + c y)`. A sign of -1 marks a stored conjugate."""
    for n in range(LANES):
        c, sr, si = turn[n], way * turn[LANES + n], way * turn[2 * LANES + n]
        xr, xi, yr, yi = x[n], x_sign * x[LANES + n], y[n], y_sign * y[LANES + n]
        x[n] = c * xr - sr * yr + si * yi
        x[LANES + n] = x_sign * (c * xi - sr * yi - si * yr)
        y[n] = c * yr + sr * xr + si * xi
        y[LANES + n] = y_sign * (c * yi + sr * xi - si * xr)


@kernel
def _annihilate(pp: Floats, qq: Floats, pq: Floats, turn: Floats) -> None:
    """Find the rotation that clears the element `pq`, and apply it to its 2 x 2 block."""
    for n in range(LANES):
        real, imag = pq[n], pq[LANES + n]
        size = real * real + imag * imag
        half = np.float32(0.5) * (qq[n] - pp[n])
        t = _ONE / (half + np.copysign(np.sqrt(half * half + size), half))
        t = t if size > np.float32(1e-20) else _ZERO
        c = _ONE / np.sqrt(_ONE + t * size * t)
        turn[n], turn[LANES + n], turn[2 * LANES + n] = c, c * t * real, c * t * imag
        pp[n] -= t * size
        qq[n] += t * size
        pq[n] = pq[LANES + n] = _ZERO


@kernel
def window_weights(
    band: NDArray[np.complex64],
    rule: int,
    samples: float,
    margin: float,
    strength: Floats,
    weights: NDArray[np.complex64],
    eigenvalues: Floats,
    ranks: Floats,
    start: int,
    stop: int,
) -> None:
    count, window = band.shape
    centre = window // 2
    samples = max(samples, 4.0 * window)  # With fewer, the edge would lie above any eigenvalue.
    sweeps = 5 if window <= 7 else 8
    gram = np.empty((window, window, 2 * LANES), np.float32)
    vector = np.empty((window, 2 * LANES), np.float32)
    turns = np.empty((sweeps * window * centre, 3 * LANES), np.float32)
    trace, scale = np.empty(LANES, np.float32), np.empty(LANES, np.float32)
    lines, place = np.empty(LANES, np.int32), np.empty((window, LANES), np.int32)
    edges = np.empty(window + 1, np.float32)
    for k in range(1, window + 1):
        edges[k] = _edge(k, min(samples, _COLOURED) if rule == SHRINK else samples, margin)

    for first in range(start, stop, LANES):
        # Lines past the edges of the scan count as empty, which shrinks the window.
        gram.fill(0)
        vector.fill(0)
        trace.fill(0)
        lines.fill(0)
        place.fill(0)
        for p in range(window):
            for n in range(max(0, centre - p - first), min(LANES, count + centre - p - first)):
                trace[n] += band[first + n + p - centre, 0].real
                lines[n] += band[first + n + p - centre, 0].real > 0
        for n in range(LANES):
            scale[n] = _ONE / max(trace[n], np.float32(1e-37))
            vector[centre, n] = 1
        for p in range(window):
            for q in range(p, window):
                for n in range(max(0, centre - p - first), min(LANES, count + centre - q - first)):
                    element = band[first + n + p - centre, q - p]
                    gram[p, q, n] = element.real * scale[n]
                    gram[p, q, LANES + n] = element.imag * scale[n]

        done = 0
        for _ in range(sweeps):
            for p in range(window):
                for q in range(p + 1, window):
                    turn = turns[done]
                    done += 1
                    _annihilate(gram[p, p], gram[q, q], gram[p, q], turn)
                    _rotate(vector[p], vector[q], turn, _ONE, _ONE, _ONE)
                    for k in range(window):
                        if k != p and k != q:
                            pk, qk = gram[min(p, k), max(p, k)], gram[min(q, k), max(q, k)]
                            p_sign, q_sign = _ONE if p < k else -_ONE, _ONE if q < k else -_ONE
                            _rotate(pk, qk, turn, p_sign, q_sign, _ONE)

        for p in range(window):
            for q in range(p + 1, window):
                for n in range(LANES):
                    lower = gram[q, q, n] > gram[p, p, n]
                    place[p, n] += lower
                    place[q, n] += not lower
        for n in range(min(LANES, stop - first)):
            x = first + n
            descending = eigenvalues[x]
            for p in range(window):
                descending[place[p, n]] = max(gram[p, p, n], _ZERO)
            used = max(lines[n], 1)
            rank, floor = _tested_rank(descending, used, edges)
            # One eigenvalue alone is no floor: it may be the weakest part of the signal.
            removed = strength[x] if used - rank >= 2 and floor > _RESOLVED else _ZERO
            if rule == SHRINK:
                rank = max(rank, 1) if removed > 0 else used
            else:
                rank = min(rule, used) if rule > 0 else rank
            ranks[x] = rank if lines[n] else 0
            for p in range(window):
                gain = 1.0 if place[p, n] < rank else 0.0
                if rule == SHRINK and removed > 0:
                    if gain:
                        gain = _shrinkage(gram[p, p, n] / floor, used / samples)
                    gain = 1 - float(removed) * (1 - gain)
                vector[p, n] *= gain
                vector[p, LANES + n] *= gain
                descending[p] *= trace[n]

        for _ in range(sweeps):
            for p in range(window - 1, -1, -1):
                for q in range(window - 1, p, -1):
                    done -= 1
                    _rotate(vector[p], vector[q], turns[done], _ONE, _ONE, -_ONE)
        for n in range(min(LANES, stop - first)):
            for p in range(window):
                weights[first + n, p] = complex(vector[p, n], -vector[p, LANES + n])
