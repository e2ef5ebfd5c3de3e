"""Retardation, optic axis and diattenuation of a Jones matrix.

Written as a0 I + a . sigma, the matrix has the eigenvalues a0 + r and a0 - r, where r^2 = a . a.
"""

import math

from stokesd.processing.jit import inline
from stokesd.processing.lanes import Lanes, at_least, conj, dot, magnitude, pair, sqrt, where
from stokesd.processing.psoct.elementary import TINY, upper_angle


@inline
def spectrum(m: Lanes) -> Lanes:
    """a0 and r, both doubled."""
    split = m[0] - m[3]
    square = split * split + 4 * (m[1] * m[2])
    major = sqrt(0.5 * (sqrt(dot(square, square)) + magnitude(square.real)))
    minor = 0.5 * square.imag / at_least(major, 1e-9)
    return m[0] + m[3], where(square.real > 0, pair(major, minor), pair(minor, major))


@inline
def retardation(a0: Lanes, r: Lanes) -> Lanes:
    """Eq. 14, with the eigenvalues in the order that puts it in [0, pi]."""
    return upper_angle(2 * (r * conj(a0)).imag, dot(a0, a0) - dot(r, r))


@inline
def diattenuation(a0: Lanes, r: Lanes) -> Lanes:
    """The difference of the eigenvalues' powers over their sum."""
    return 2 * magnitude(dot(r, a0)) / (dot(a0, a0) + dot(r, r))


@inline
def fast_axis(m: Lanes, a0: Lanes, r: Lanes) -> Lanes:
    """The unit Stokes vector of the eigenvector whose phase leads.

    Noise makes the two eigenvectors less than orthogonal. This is midway between the fast one and
    the opposite of the slow one.
    """
    skew = m[1] - m[2]
    s1, s2, s3 = dot(m[0] - m[3], r), dot(m[1] + m[2], r), (r * conj(skew)).imag
    unit = where((r * conj(a0)).imag < 0, -1, 1) / sqrt(s1 * s1 + s2 * s2 + s3 * s3 + TINY)
    return s1 * unit, s2 * unit, s3 * unit


@inline
def azimuth(s: Lanes, plane: tuple[float, ...]) -> Lanes:
    """Half the angle of `s` in a plane of the Poincare sphere, from 0 to pi."""
    along = s[0] * plane[0] + s[1] * plane[1] + s[2] * plane[2]
    across = s[0] * plane[3] + s[1] * plane[4] + s[2] * plane[5]
    half = 0.5 * upper_angle(across, along)
    return where((across < 0) & (half > 1e-6), math.pi - half, half)


@inline
def rephased(m: Lanes) -> Lanes:
    """The same matrix, with the global phase that makes its trace real and positive."""
    trace = m[0] + m[3] + 1e-12
    phase = conj(trace) / sqrt(dot(trace, trace))
    return m[0] * phase, m[1] * phase, m[2] * phase, m[3] * phase
