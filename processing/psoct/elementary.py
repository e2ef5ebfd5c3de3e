"""Elementary functions on lanes, as short polynomials: a library call would work lane by lane."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from stokesd.processing.jit import inline
from stokesd.processing.lanes import Lanes, at_least, at_most, magnitude, octave, sqrt, where

TINY = 1e-36
"""Keeps a float32 divisor or logarithm's argument from zero."""


def _fitted(function: Callable[[Any], Any], degree: int) -> tuple[float, ...]:
    """Coefficients, highest first, of a near-minimax polynomial on [0, 1]."""
    series = Chebyshev.interpolate(function, degree, domain=[0, 1])
    return tuple(float(c) for c in series.convert(kind=Polynomial).coef[::-1])


_LOG2 = _fitted(lambda t: np.log2(1 + t) / t, 5)  # within 2e-5
_ARCTAN = _fitted(lambda s: np.arctan(np.sqrt(s)) / np.sqrt(s), 7)  # within 2e-7
_TRISECTION = _fitted(lambda u: np.cos(2 / 3 * np.arccos(u)), 13)  # within 3e-13


@inline
def _horner(coefficients: tuple[float, ...], x: Lanes) -> Lanes:
    """An even number of terms, in two chains: one alone would keep the multiplier waiting."""
    square = x * x
    odd, even = (
        coefficients[0] * square + coefficients[2],
        coefficients[1] * square + coefficients[3],
    )
    for i in range(4, len(coefficients), 2):
        odd, even = odd * square + coefficients[i], even * square + coefficients[i + 1]
    return odd * x + even


@inline
def information(p: Lanes) -> Lanes:
    """-p log4(p), one term of Eq. 16. It is 0 at p = 0."""
    parts = octave(at_least(p, TINY))
    t = parts.real - 1
    return -0.5 * p * (parts.imag + t * _horner(_LOG2, t))


@inline
def upper_angle(y: Lanes, x: Lanes) -> Lanes:
    """atan2(|y|, x), in [0, pi]."""
    up, along = magnitude(y), magnitude(x)
    ratio = at_most(up, along) / at_least(at_least(up, along), TINY)
    angle = ratio * _horner(_ARCTAN, ratio * ratio)
    angle = where(up > along, math.pi / 2 - angle, angle)
    return where(x < 0, math.pi - angle, angle)


@inline
def trisected(cosine: Lanes) -> Lanes:
    """cos(acos(cosine) / 3), which is smooth as a function of the half angle's cosine."""
    return _horner(_TRISECTION, sqrt(at_most(at_least(0.5 + 0.5 * cosine, 0), 1)))
