"""The decomposition in plain NumPy: a float64 oracle, and the float32 baseline for speed."""

from types import SimpleNamespace

import numpy as np
from scipy.ndimage import uniform_filter

PAULI = np.array([[[1, 0], [0, -1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]]])


def adjugate(m):
    return np.stack([m[..., 1, 1], -m[..., 0, 1], -m[..., 1, 0], m[..., 0, 0]], -1).reshape(m.shape)


def window_sum(values, window):
    """Direct sums, since a running sum loses dim pixels that follow bright ones."""
    for axis, size in enumerate(window):
        padding = [(0, 0)] * values.ndim
        padding[axis] = (size // 2, (size - 1) // 2)
        views = np.lib.stride_tricks.sliding_window_view(np.pad(values, padding), size, axis)
        values = views.sum(-1)
    return values


def entropy_of(values):
    p = np.maximum(values, 0)
    with np.errstate(invalid="ignore"):
        p = p / p.sum(-1, keepdims=True)
    return -(p * np.log(np.maximum(p, 1e-30))).sum(-1) / np.log(p.dtype.type(4))


def retardation_of(matrix):
    """Eq. 14, from the roots of the characteristic polynomial."""
    (a, b), (c, d) = np.moveaxis(matrix, (-2, -1), (0, 1))
    root = np.sqrt((a - d) ** 2 + 4 * b * c)
    return np.abs(np.angle((a + d + root) * np.conj(a + d - root)))


def axis_and_diattenuation(matrix):
    values, vectors = np.linalg.eig(matrix)
    stokes = np.einsum("...ik,sij,...jk->...ks", vectors.conj(), PAULI, vectors).real
    axis = stokes[..., 0, :] - stokes[..., 1, :]
    axis *= np.sign(np.angle(values[..., 0] * values[..., 1].conj()))[..., None]
    power = np.abs(values) ** 2
    with np.errstate(invalid="ignore"):
        axis /= np.linalg.norm(axis, axis=-1, keepdims=True)
        return axis, np.abs(power[..., 0] - power[..., 1]) / power.sum(-1)


def factors(jones, separation, noise, order):
    """X and B of each pixel's product X B, and their noise powers. Zero where there is no pair."""
    noise = np.broadcast_to(noise, jones.shape) * jones.any(axis=(2, 3), keepdims=True)
    if separation is None:
        return np.broadcast_to(np.eye(2), jones.shape), jones, 0 * noise, noise
    padding = (0, 0), (separation // 2, separation - separation // 2), (0, 0), (0, 0)
    paired = (jones[:, separation:].any((2, 3)) & jones[:, :-separation].any((2, 3)))[
        ..., None, None
    ]
    x, b, u, w = (
        np.pad(part * paired, padding)
        for part in (
            jones[:, separation:],
            adjugate(jones[:, :-separation]),
            noise[:, separation:],
            np.abs(adjugate(noise[:, :-separation])),
        )
    )
    return (x, b, u, w) if order == "detector" else (b, x, w, u)


def noise_covariance(x, b, u, w):
    eye = np.eye(2)
    n = (
        np.einsum("jl,...mj,...im,...km->...ijkl", eye, w, x, x.conj())
        + np.einsum("ik,...im,...mj,...ml->...ijkl", eye, u, b, b.conj())
        - np.einsum("ik,jl,...ij->...ijkl", eye, eye, u @ w)
    )
    return n.reshape(*x.shape[:-2], 4, 4)


def noise_entropies(measured, variance, conditional):
    """Sections 2.4 and 2.5 from (..., 2, 2) powers: (4, ...)."""
    terms = []
    for noise in variance, conditional:
        signal = np.maximum(measured - noise, 0)
        root = np.sqrt(np.diff(measured, axis=-2)[..., 0, :] ** 2 + 4 * signal.prod(-2))
        p = root / measured.sum(-2)
        terms += list(np.moveaxis(entropy_of(np.stack([1 + p, 1 - p], -1)), -1, 0))
    return np.array(terms)


def corrected(values, samples, pixels, noise):
    """Eq. 17, regularised."""
    purity = np.minimum((values**2).sum(-1) / values.sum(-1) ** 2, 1)
    dominance = np.minimum(purity**3, pixels / samples - 1)
    samples = samples * (0.75 + 1.5 * dominance)
    scatter = np.maximum(values, 0) + noise[..., None] / 8
    scatter[..., 0] *= 1 - 0.7 * dominance
    s = scatter[..., :, None] * scatter[..., None, :] / samples[..., None, None]
    gap = values[..., :, None] - values[..., None, :]
    return values - (s * gap / (gap**2 + s + 1e-300)).sum(-1)


def cloude_pottier(
    jones,
    *,
    separation,
    window=(11, 7),
    noise=None,
    small_sample=True,
    threshold=0.0,
    weighting="determinant",
    order="detector",
    noise_method="covariance",
):
    """Every output, unmasked, and the dominant eigenvalue's `gap` as a share of the power."""
    jones = np.array(jones, np.complex128)
    jones[~np.isfinite(jones).all((2, 3))] = 0
    jones[(np.abs(jones) ** 2).sum((2, 3)) <= threshold] = 0
    unit = np.abs(jones).max() or 1
    x, b, u, w = factors(jones / unit, separation, (0 if noise is None else noise) / unit**2, order)
    local = x @ b
    if weighting == "norm":
        norm_x, norm_b, norm = (
            np.linalg.norm(m, 2, axis=(2, 3), keepdims=True) for m in (x, b, local)
        )
        local *= np.sqrt(norm_x * norm_b) / np.maximum(norm, 1e-300)
    k = local.reshape(*jones.shape[:2], 4)
    power = (np.abs(k) ** 2).sum(-1)
    total = window_sum(power, window)
    total[total == 0] = np.nan
    with np.errstate(invalid="ignore", divide="ignore"):
        samples = total**2 / window_sum(power**2, window)
        t = window_sum(k[..., :, None] * k[..., None, :].conj(), window) / total[..., None, None]
        n = window_sum(noise_covariance(x, b, u, w), window) / total[..., None, None]
        subtracted = n * (noise_method == "covariance")
        values, vectors = np.linalg.eigh(np.nan_to_num(t - subtracted))
        values = values[..., ::-1] + 0 * total[..., None]
        gap = values[..., 0] - values[..., 1]
        if small_sample:
            pixels = window_sum(np.ones(total.shape), (window[0], 1)) * window[1]
            values = corrected(values, samples, pixels, np.einsum("...ii", subtracted).real)
        shares = np.maximum(values, 0)
        minor = np.maximum(values[..., 1:].sum(-1, keepdims=True), 0)
        shares[..., 1:] *= minor / (shares[..., 1:].sum(-1, keepdims=True) + 1e-300)
        shares /= shares.sum(-1, keepdims=True)
        entropy, terms = entropy_of(shares), None
        if noise_method == "entropy":
            own = window_sum((np.abs(x) ** 2 - u) @ w, window) / total[..., None, None]
            measured, variance = (
                np.einsum("...ii->...i", m).real.reshape(own.shape) for m in (t, n)
            )
            terms = noise_entropies(measured, variance, own)
            entropy = np.maximum(entropy - terms.sum(0) / 2, 0)
    components = np.moveaxis(vectors[..., ::-1], -1, 0).reshape(4, *jones.shape)
    retardations = retardation_of(components) + 0 * total
    axis, diattenuation = axis_and_diattenuation(components[0])
    return SimpleNamespace(
        entropy=entropy,
        retardation=retardations[0],
        optic_axis=np.arctan2(axis[..., 1], axis[..., 0]) / 2 % np.pi,
        local_jones=components[0],
        diattenuation=diattenuation,
        axis_vector=np.moveaxis(axis, -1, 0),
        eigenvalues=np.moveaxis(shares, -1, 0),
        components=components,
        retardations=retardations,
        expected_retardation=(np.moveaxis(shares, -1, 0) * retardations).sum(0),
        samples=samples,
        noise_entropies=terms,
        gap=gap,
    )


def baseline(jones, *, separation, window=(11, 7)):
    """Uncorrected entropy and retardation, as a user would write them in float32."""
    jones = jones / np.abs(jones).max()
    local = jones[:, separation:] @ adjugate(jones[:, :-separation])
    k = local.reshape(*local.shape[:2], 4)
    t = uniform_filter(k[..., :, None] * k[..., None, :].conj(), (*window, 1, 1), mode="constant")
    values, vectors = np.linalg.eigh(t)
    return entropy_of(values), retardation_of(vectors[..., -1].reshape(local.shape))


def coherent_filter(field, window):
    """Pixel by pixel."""
    out, sound = field.astype(complex), np.isfinite(field).all(axis=(2, 3)) & field.any(axis=(2, 3))
    for here in np.argwhere(sound):
        offsets = np.argwhere(np.ones(window)) - np.array(window) // 2
        places = here + offsets
        inside = ((places >= 0) & (places < field.shape[:2])).all(axis=1)
        inside[inside] = sound[tuple(places[inside].T)]
        others = field[tuple(places[inside].T)].astype(complex)
        phases = np.angle((others.conj() * field[tuple(here)]).sum(axis=(1, 2)))
        weights = 0.5 ** ((2 * offsets[inside] / window) ** 2).sum(axis=1)
        out[tuple(here)] = np.tensordot(weights * np.exp(1j * phases), others, 1) / weights.sum()
    return out
