"""What a B-scan says about how densely it was sampled, sideways and in depth."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stokesd.processing.random_matrix.lines import Floats, cell_sums

_LAG = 2
_PAIRS = 64
_SPECKLES_PER_CELL = 24
_COHERENT = 0.2
"""The squared coherence above which a cell votes that its lines see the same scatterers."""
_LONE = 0.4
"""Chance may explain at most this share of a squared coherence."""
_VOTES = (0.35, 0.6)
"""The share of such votes at which filtering begins, and at which it has its full strength."""
_NEIGHBOURS = np.array([1.0, 2.0, 3.0, 2.0, 1.0]) / 9


class Sampling(NamedTuple):
    samples: float
    """How many independent samples of the disturbance an A-line holds."""
    strength: Floats
    """By A-line: 1 where neighbours see the same scatterers, and 0 where they do not."""


def measure_sampling(lines: Floats) -> Sampling:
    """Eigenvalues cannot tell undersampled speckle from noise, but a vote over depths can.

    Each depth that holds signal votes, however bright, so that a specular surface does not
    outvote the tissue under it.
    """
    count, depth = lines.shape[0], lines.shape[1] // 2
    speckle = _axial_speckle(lines.view(np.complex64))
    if count <= _LAG:
        return Sampling(depth / speckle, np.zeros(count, np.float32))
    step = -(-count // _PAIRS)
    at = np.arange(0, count - _LAG, step)
    cell = min(depth, 16 * round(_SPECKLES_PER_CELL * speckle / 16))
    while True:
        sums = np.empty((3, at.size, depth // cell), np.float32)
        cell_sums(lines, step, _LAG, cell, sums)
        power, coherence, chance = sums.astype(np.float64)
        chance *= speckle
        profile = power.mean(axis=0)
        floor = np.sort(profile)[profile.size // 10]
        weight = np.clip(np.log(power / floor), 0.1, 2.0) ** 2
        # A lone reflector is coherent with any other, so sparse ones need cells that hold several.
        if cell == depth or np.average(chance > _LONE, weights=weight) < 0.3:
            break
        cell = depth // max(depth // (4 * cell), 1)

    coherent = coherence > np.maximum(chance + _COHERENT * (1 - chance), chance / _LONE)
    cast, agreed = _smooth(weight.sum(axis=1)), _smooth((weight * coherent).sum(axis=1))
    # The whole B-scan has half the say: in a shadow, or beside the sample, little else is known.
    votes = (agreed + agreed.mean()) / (cast + cast.mean())
    strength = np.interp(np.interp(np.arange(count), at + _LAG / 2, votes), _VOTES, (0.0, 1.0))

    disturbance = (power * np.maximum(1 - np.sqrt(coherence), 1e-6)).mean(axis=0)
    extent = cell * disturbance.sum() ** 2 / (disturbance**2).sum()
    return Sampling(float(extent / speckle), strength.astype(np.float32))


def _axial_speckle(a_lines: NDArray[np.complex64]) -> float:
    """Pixels per independent sample in depth, which the source's envelope and the window set."""
    some = a_lines[:: -(-len(a_lines) // 8)].ravel()
    power = max(float(np.vdot(some, some).real), 1e-30)
    speckle = 1.0
    for lag in range(1, min(32, a_lines.shape[1] // 4)):
        correlation = abs(complex(np.vdot(some[lag:], some[:-lag]))) / power
        if not correlation <= 2:  # Lines that are not finite.
            break
        speckle += 2 * correlation**2
        if correlation < 0.1:
            break
    return speckle


def _smooth(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.convolve(values, _NEIGHBOURS)[2:-2]
