"""Eq. 10 in closed form: eigenvalues and eigenvectors of Hermitian 4 x 4 matrices.

A matrix is 16 slots of lanes: the diagonal, then the real and imaginary parts of the elements
01, 02, 03, 12, 13 and 23. Its elements are at most about 1. Eigenvalues are found in float64, since
a tie between k roots of a polynomial leaves them only 1/k of their digits.
"""

from stokesd.processing.jit import inline
from stokesd.processing.lane_memory import Pointer, get, put
from stokesd.processing.lanes import (
    Lanes,
    anywhere,
    at_least,
    at_most,
    conj,
    dot,
    double,
    magnitude,
    pair,
    single,
    sqrt,
    where,
)
from stokesd.processing.psoct.elementary import trisected

_ABOVE = 5e-7  # Inverse iteration from just above an eigenvalue stays defined at a tie.


@inline
def outer(k: Lanes) -> tuple[Lanes, Lanes]:
    """The diagonal and the upper triangle of k k^H (Eq. 9)."""
    a, b, c, d = k
    diagonal = dot(a, a), dot(b, b), dot(c, c), dot(d, d)
    return diagonal, (a * conj(b), a * conj(c), a * conj(d), b * conj(c), b * conj(d), c * conj(d))


@inline
def _unpacked(m: Pointer) -> tuple[Lanes, Lanes]:
    return (get(m, 0), get(m, 1), get(m, 2), get(m, 3)), (
        pair(get(m, 4), get(m, 5)),
        pair(get(m, 6), get(m, 7)),
        pair(get(m, 8), get(m, 9)),
        pair(get(m, 10), get(m, 11)),
        pair(get(m, 12), get(m, 13)),
        pair(get(m, 14), get(m, 15)),
    )


@inline
def _widened(matrix: Pointer) -> tuple[Lanes, Lanes]:
    d, a = _unpacked(matrix)
    diagonal = double(d[0]), double(d[1]), double(d[2]), double(d[3])
    return diagonal, (
        double(a[0]),
        double(a[1]),
        double(a[2]),
        double(a[3]),
        double(a[4]),
        double(a[5]),
    )


@inline
def characteristic(matrix: Pointer) -> Lanes:
    """The mean eigenvalue, and p, q, r of x^4 + p x^2 - q x + r for the deviations x from it."""
    (d0, d1, d2, d3), (a01, a02, a03, a12, a13, a23) = _widened(matrix)
    mean = 0.25 * ((d0 + d1) + (d2 + d3))
    d0, d1, d2, d3 = d0 - mean, d1 - mean, d2 - mean, d3 - mean
    # Principal 2 x 2 minors, and products around each cycle of three and of four indices.
    m01, m02, m03 = d0 * d1 - dot(a01, a01), d0 * d2 - dot(a02, a02), d0 * d3 - dot(a03, a03)
    m12, m13, m23 = d1 * d2 - dot(a12, a12), d1 * d3 - dot(a13, a13), d2 * d3 - dot(a23, a23)
    a012, a013, a023, a123 = a01 * a12, a01 * a13, a02 * a23, a12 * a23
    c012, c013, c023, c123 = dot(a012, a02), dot(a013, a03), dot(a023, a03), dot(a123, a13)
    fours = dot(a012 * a23, a03) + dot(a013, a023) + dot(a02 * a13, a12 * a03)
    d01, d23 = d0 * d1, d2 * d3
    p = (m01 + m23) + (m02 + m13) + (m03 + m12)
    q = (
        (d2 + d3) * (m01 - m23 - 2 * (d01 - d23))
        + (d1 + d3) * (m02 - m13)
        + (d1 + d2) * (m03 - m12)
        + 2 * ((c012 + c013) + (c023 + c123))
    )
    r = (m01 * m23 + m02 * m13 + m03 * m12) + 2 * (
        (d3 * c012 + d2 * c013) + (d1 * c023 + d0 * c123) - fours - d01 * d23
    )
    return single(mean), p, q, r


@inline
def resolvent_angle(p: Lanes, q: Lanes, r: Lanes) -> tuple[Lanes, Lanes]:
    """The roots of the quartic's resolvent cubic lie on a circle: its radius, and cos(3 angle)."""
    radius_squared = at_least(p * p * (1 / 9) + r * (4 / 3), 1e-100)
    radius = sqrt(radius_squared)
    return radius, (p * (p * p * (1 / 27) - r * (4 / 3)) + 0.5 * q * q) / (radius * radius_squared)


@inline
def resolvent_root(p: Lanes, radius: Lanes, cosine: Lanes) -> Lanes:
    """The largest, which is the squared sum of the two largest deviations."""
    return at_least(2 * radius * trisected(cosine) - p * (2 / 3), 1e-100)


@inline
def eigenvalues(mean: Lanes, p: Lanes, q: Lanes, resolvent: Lanes) -> Lanes:
    """The four roots, descending, by Ferrari's method."""
    upper_sum = sqrt(resolvent)
    rest, skew = -2 * p - resolvent, 2 * q / upper_sum
    upper_gap = 0.5 * sqrt(at_least(single(rest + skew), 0))
    lower_gap = 0.5 * sqrt(at_least(single(rest - skew), 0))
    upper, lower = mean + 0.5 * single(upper_sum), mean - 0.5 * single(upper_sum)
    second = upper - upper_gap
    third = at_most(lower + lower_gap, second)
    return upper + upper_gap, second, third, at_most(lower - lower_gap, third)


@inline
def _cofactor(
    gk: Lanes, gl: Lanes, ij: Lanes, ik: Lanes, il: Lanes, kl: Lanes, kj: Lanes, lj: Lanes
) -> Lanes:
    """Element ij of adj(x I - T), from T's elements and the diagonal g of x I - T."""
    return ij * (gk * gl - dot(kl, kl)) + ik * (gl * kj + kl * lj) + il * (gk * lj + conj(kl) * kj)


@inline
def _minor(gi: Lanes, gj: Lanes, gk: Lanes, ij: Lanes, ik: Lanes, jk: Lanes) -> Lanes:
    """A principal 3 x 3 minor of x I - T."""
    return gi * (gj * gk - dot(jk, jk)) - gj * dot(ik, ik) - gk * dot(ij, ij) - 2 * dot(ij * jk, ik)


@inline
def either(first: Lanes, a: Lanes, b: Lanes) -> Lanes:
    return (
        where(first, a[0], b[0]),
        where(first, a[1], b[1]),
        where(first, a[2], b[2]),
        where(first, a[3], b[3]),
    )


@inline
def _longest_column(matrix: Lanes, x: Lanes) -> tuple[Lanes, Lanes]:
    """Of adj(x I - T), with unit length; and where cancellation took too much of float32."""
    (d0, d1, d2, d3), (a01, a02, a03, a12, a13, a23) = matrix
    g0, g1, g2, g3 = x - d0, x - d1, x - d2, x - d3
    c00, c11 = _minor(g1, g2, g3, a12, a13, a23), _minor(g0, g2, g3, a02, a03, a23)
    c22, c33 = _minor(g0, g1, g3, a01, a03, a13), _minor(g0, g1, g2, a01, a02, a12)
    c01 = _cofactor(g2, g3, a01, a02, a03, a23, conj(a12), conj(a13))
    c02 = _cofactor(g1, g3, a02, a01, a03, a13, a12, conj(a23))
    c03 = _cofactor(g1, g2, a03, a01, a02, a12, a13, a23)
    c12 = _cofactor(g0, g3, a12, conj(a01), a13, a03, a02, conj(a23))
    c13 = _cofactor(g0, g2, a13, conj(a01), a12, a02, a03, a23)
    c23 = _cofactor(g0, g1, a23, conj(a02), conj(a12), a01, a03, a13)
    n0, n1, n2, n3 = magnitude(c00), magnitude(c11), magnitude(c22), magnitude(c33)
    left = either(
        n0 > n1,
        (pair(c00, 0), conj(c01), conj(c02), conj(c03)),
        (c01, pair(c11, 0), conj(c12), conj(c13)),
    )
    right = either(n2 > n3, (c02, c12, pair(c22, 0), conj(c23)), (c03, c13, c23, pair(c33, 0)))
    a, b, c, d = either(at_least(n0, n1) > at_least(n2, n3), left, right)
    unit = 1 / sqrt((dot(a, a) + dot(b, b)) + (dot(c, c) + dot(d, d)))
    gaps = (g0 + g1) + (g2 + g3)
    doubtful = (n0 + n1) + (n2 + n3) < 2e-4 * gaps * gaps * gaps + 1e-12
    return (a * unit, b * unit, c * unit, d * unit), doubtful


@inline
def eigenvector(matrix: Pointer, largest: Lanes) -> Lanes:
    """The unit eigenvector of the largest eigenvalue. Only near a tie does it take float64."""
    vector, doubtful = _longest_column(_unpacked(matrix), largest)
    if anywhere(doubtful):
        (a, b, c, d), _ = _longest_column(_widened(matrix), double(largest) + _ABOVE)
        vector = either(doubtful, (single(a), single(b), single(c), single(d)), vector)
    return vector


@inline
def deflate(matrix: Pointer, vector: Lanes, amount: Lanes) -> None:
    """Lower the eigenvalue of `vector`, so that the next one becomes the largest."""
    diagonal, upper = outer(vector)
    for i in range(4):
        put(matrix, i, get(matrix, i) - amount * diagonal[i])
    for i in range(6):
        put(matrix, 4 + 2 * i, get(matrix, 4 + 2 * i) - amount * upper[i].real)
        put(matrix, 5 + 2 * i, get(matrix, 5 + 2 * i) - amount * upper[i].imag)
