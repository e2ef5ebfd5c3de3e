"""From a medium to the light that returns from each of its pixels."""

import numpy as np

from stokesd.sim.psoct.polarization import accumulate, product, retarder, transposed
from stokesd.sim.psoct.scene import Array, Medium
from stokesd.sim.psoct.settings import PsOctSimulation


def pixel_retardation(medium: Medium, settings: PsOctSimulation) -> Array:
    """Double-pass retardation across each pixel."""
    return medium.birefringence * (4e6 * np.pi * settings.pixel_mm / settings.wavelength_nm)


def one_way(medium: Medium, settings: PsOctSimulation) -> Array:
    """`(2, 2, z, x)`: the Jones matrix of everything above each pixel."""
    if not (medium.birefringence.any() or medium.diattenuation_per_mm.any()):
        identity = np.eye(2, dtype=np.complex64)[..., None, None]
        return np.broadcast_to(identity, (2, 2, *medium.labels.shape))
    loss = medium.diattenuation_per_mm * (settings.pixel_mm / 2)
    return accumulate(retarder(pixel_retardation(medium, settings) / 2, medium.axis, loss))


def returned_power(medium: Medium, settings: PsOctSimulation) -> Array:
    """Backscatter after the way down and up, by Beer and Lambert."""
    above = np.cumsum(medium.attenuation_per_mm, 0) - medium.attenuation_per_mm
    # The floor keeps far-away pixels out of the slow, subnormal range of float32.
    transmission = np.exp(np.maximum(above * (-2 * settings.pixel_mm), -40))
    return np.asarray(medium.backscatter * transmission)


def complex_normal(rng: np.random.Generator, *shape: int) -> Array:
    """Circular Gaussian values of mean power 1."""
    parts = rng.standard_normal((*shape, 2), np.float32)
    parts *= 0.5**0.5
    return parts.view(np.complex64)[..., 0]


def speckle(medium: Medium, settings: PsOctSimulation, rng: np.random.Generator) -> Array:
    """`(2, 2, z, x)`: the round trip to one random scatterer in each pixel."""
    filled = np.flatnonzero(medium.labels)
    path = one_way(medium, settings).reshape(2, 2, -1).take(filled, -1)
    power, share = returned_power(medium, settings).take(filled), medium.cross_share.take(filled)
    kept = complex_normal(rng, filled.size) * np.sqrt(power * (1 - 2 * share))
    if share.any():
        linear, diagonal = complex_normal(rng, 2, filled.size) * np.sqrt(power * share)
        back = product(np.array([[kept + linear, diagonal], [diagonal, kept - linear]]), path)
    else:
        back = kept * path
    field = np.zeros((2, 2, medium.labels.size), np.complex64)
    field[..., filled] = product(transposed(path), back)
    return field.reshape(2, 2, *medium.labels.shape)
