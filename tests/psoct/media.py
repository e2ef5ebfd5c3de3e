"""Ideal Jones fields with known properties."""

import numpy as np
from scipy.optimize import brentq

from stokesd.processing import cloude_pottier
from tests.psoct.oracle import PAULI, adjugate, entropy_of

BASIS = np.array([np.eye(2), *PAULI])
UNEQUAL = np.array([[1.6, 0.7], [1.2, 0.5]])
"""Noise powers with a mean of 1."""

FAMILIES = {
    "isotropic": lambda a: [1, a, a, a],
    "reciprocal": lambda a: [1, a, a, 0],
    "graded": lambda a: [1, a, a**2, a**3],
    "one axis": lambda a: [1, a, 0, 0],
}
"""How a depolarizing medium shares its power among the matrices of `BASIS`."""


def gaussian(rng, *shape):
    return (rng.normal(size=shape) + 1j * rng.normal(size=shape)) / np.sqrt(2)


def unitary(rng, size=2):
    return np.linalg.qr(gaussian(rng, size, size))[0]


def retarder(retardation, axis=0.0):
    """A linear retarder with its fast axis at `axis`."""
    half, axis = (np.asarray(v)[..., None, None] for v in (np.divide(retardation, 2), axis))
    direction = np.cos(2 * axis) * PAULI[0] + np.sin(2 * axis) * PAULI[1]
    return np.cos(half) * np.eye(2) + 1j * np.sin(half) * direction


def local_entropy(shares):
    """Of the product at two independent depths, over unlimited samples."""
    channels = np.sqrt(shares)[:, None, None] * BASIS
    k = (channels[:, None] @ adjugate(channels)).reshape(-1, 4)
    return entropy_of(np.linalg.eigvalsh(k.T @ k.conj()))


def shares_for(entropy, family):
    """The family's member with this local entropy, or None if it has none."""
    shares = FAMILIES[family]
    if local_entropy(shares(1.0)) < entropy:
        return None
    a = brentq(lambda a: local_entropy(shares(a)) - entropy, 0, 1) if entropy else 0.0
    return np.divide(shares(a), np.sum(shares(a)))


def speckle(rng, shape, correlation=(0, 0)):
    """Unit power, with this correlation between adjacent pixels along the first two axes."""
    field = gaussian(rng, *shape)
    for axis, adjacent in enumerate(correlation):
        if adjacent:
            lag = np.minimum(np.arange(shape[axis]), shape[axis] - np.arange(shape[axis]))
            spectrum = np.sqrt(np.maximum(np.fft.fft(adjacent ** (lag**2.0)).real, 0))
            field = np.fft.ifft(np.fft.fft(field.swapaxes(axis, -1)) * spectrum).swapaxes(axis, -1)
    return field


def tissue(
    rng, shape, shares=(1, 0, 0, 0), *, per_pixel=0.0, axis=0.0, correlation=(0, 0), fibres=True
):
    """A uniform medium with a mean power of 1 per element. `per_pixel` is double-pass."""
    amplitudes = speckle(rng, (*shape, 4), correlation) * np.sqrt(2 * np.asarray(shares))
    way = retarder(np.arange(shape[1]) * per_pixel / 2, axis)
    before, after = (unitary(rng), unitary(rng)) if fibres else (np.eye(2), np.eye(2))
    channels = after @ way[:, None] @ BASIS @ way[:, None] @ before
    return np.einsum("xzc,zcij->xzij", amplitudes, channels).astype(np.complex64)


def noisy(rng, field, noise, correlation_z=0):
    return (field + np.sqrt(noise) * speckle(rng, field.shape, (0, correlation_z))).astype(
        np.complex64
    )


def patchwork(seed, shape=(24, 90), span_db=80):
    """Layers of every rank, whose brightness steps up and down over `span_db`."""
    rng = np.random.default_rng(seed)
    kinds = (
        (1, 0, 0, 0),
        (0.5, 0.5, 0, 0),
        (0.7, 0.2, 0.1, 0),
        (0.25,) * 4,
        (0.97, 0.01, 0.01, 0.01),
    )
    layers = [tissue(rng, shape, shares, per_pixel=0.3, axis=0.5) for shares in kinds]
    x, z = np.indices(shape)
    field = np.array(layers)[z * len(kinds) // shape[1], x, z]
    steps = rng.permutation(np.linspace(0, span_db, 40)).reshape(4, 10)
    gain = 10 ** (-steps[x * 4 // shape[0], z * 10 // shape[1]] / 20)
    return (field * gain[..., None, None]).astype(np.complex64)


def entropy_biases(rng, shape, family, correlation, snrs_db, **options):
    """(true entropy, SNR): the mean error away from the edges, with unequal noise."""
    biases = []
    for entropy in 0, 0.1, 0.3, 0.5, 0.7, 0.9:
        if (shares := shares_for(entropy, family)) is None:
            break
        field = tissue(rng, shape, shares, per_pixel=0.07, axis=0.4, correlation=correlation)
        biases.append([])
        for snr_db in snrs_db:
            noise = UNEQUAL * 10 ** (-snr_db / 10)
            measured = noisy(
                rng, field, noise, min(correlation[1], 2 / 3)
            )  # as after a Hann window
            found = cloude_pottier(
                measured, separation=4, noise=noise, correlation=correlation, **options
            )
            biases[-1].append(np.nanmean(found.entropy[5:-5, 5:-5]) - entropy)
    return np.array(biases)
