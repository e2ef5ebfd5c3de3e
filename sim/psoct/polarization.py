"""Jones calculus on stacks of matrices. The matrix indices come first: `(2, 2, ...)`."""

import numpy as np

from stokesd.sim.psoct.scene import Array

SCATTERING_BASIS = np.array([[[1, 0], [0, 1]], [[1, 0], [0, -1]], [[0, 1], [1, 0]]], np.float32)
"""Reciprocity makes a backscattering matrix symmetric, so these three span it."""


def product(left: Array, right: Array) -> Array:
    result: Array = left[:, :1] * right[:1]
    result += left[:, 1:] * right[1:]
    return result


def transposed(matrix: Array) -> Array:
    return matrix.swapaxes(0, 1)


def adjugate(m: Array) -> Array:
    return np.array([[m[1, 1], -m[0, 1]], [-m[1, 0], m[0, 0]]])


def retarder(retardance: Array | float, axis: Array | float, loss: Array | float = 0.0) -> Array:
    """A linear retarder of determinant 1, whose fast axis is at `axis`.

    Light along that axis leads in phase, and is stronger by `exp(loss)` in amplitude.
    """
    cos, sin = np.cos(retardance / 2), np.sin(retardance / 2)
    cosh, sinh = np.cosh(loss / 2), np.sinh(loss / 2)
    even, odd = cosh * cos + 1j * (sinh * sin), sinh * cos + 1j * (cosh * sin)
    along, across = odd * np.cos(2 * axis), odd * np.sin(2 * axis)
    return np.array([[even + along, across], [across, even - along]])


def accumulate(steps: Array) -> Array:
    """The one-way matrix down to each depth, from `(2, 2, z, x)` matrices of single pixels."""
    total = np.empty_like(steps)
    total[:, :, 0] = np.eye(2)[..., None]
    for z in range(1, steps.shape[2]):
        total[:, :, z] = product(steps[:, :, z - 1], total[:, :, z - 1])
    return total


def random_fibre(rng: np.random.Generator) -> Array:
    """A lossless fibre, uniform over SU(2)."""
    parts = rng.standard_normal(4)
    a, b = (parts / np.linalg.norm(parts)).view(np.complex128)
    return np.array([[a, -b.conjugate()], [b, a.conjugate()]])


def entropy_of(powers: Array) -> Array:
    """The entropy, to base 4, of powers along the last axis."""
    shares = np.clip(powers / powers.sum(-1, keepdims=True), 1e-30, 1)
    entropy: Array = -(shares * np.log(shares)).sum(-1) / np.log(4)
    return entropy


def cross_share(entropy: Array | float) -> Array:
    """The power p in each depolarizing channel that gives a local entropy, without birefringence.

    With powers (1 - 2p, p, p) in the scattering basis, the product of one scatterer's matrix and
    another's adjugate has uncorrelated Pauli components, of the powers below.
    """
    p = np.linspace(0, 1, 2001) ** 2 / 3
    kept = 1 - 2 * p
    powers = np.stack([kept**2 + 2 * p**2, 2 * kept * p, 2 * kept * p, 2 * p**2], -1)
    return np.asarray(np.interp(entropy, entropy_of(powers), p))
