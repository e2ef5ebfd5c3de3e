"""Images from the Jones vectors as measured, and from their change since the sample's surface."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stokesd.processing.psoct import checks
from stokesd.processing.psoct.moving import MIN_SNR_DB, MovingWindow
from stokesd.processing.psoct.powers import intensity
from stokesd.processing.psoct.structure import surface

_SURFACE_DEPTHS = 3


def _prepared(
    jones: ArrayLike, noise: ArrayLike | None, states: tuple[int, ...]
) -> tuple[NDArray[np.complex64], NDArray[np.float64] | None]:
    """The field and its noise, in a unit that fits float32, with two input states."""
    fitted, unit = checks.within_float32(jones)
    field = checks.as_field(fitted, states=states)
    if noise is None:
        return checks.with_two_states(field), None
    powers = np.zeros((field.shape[1], 2, 2))
    powers[..., : field.shape[3]] = checks.as_noise(noise, field.shape[1:]) / unit / unit
    return checks.with_two_states(field), powers


def dopu(
    jones: ArrayLike,
    *,
    window: tuple[int, int] = (11, 7),
    noise: ArrayLike | None = None,
    min_snr_db: float = MIN_SNR_DB,
    threads: int | None = None,
) -> NDArray[np.float32]:
    """The degree of polarization uniformity (x, z), from one input state or two.

    It is the length of the window's mean Stokes vector over its mean S0, with `noise` taken out of
    both. Two states are averaged by their power. Birefringence within the window lowers it too.
    """
    field, powers = _prepared(jones, noise, (1, 2))
    moving = MovingWindow(field.shape, ("dopu",), window, powers, min_snr_db, input_order=True)
    return moving(field, threads)["dopu"]


def effective_snr(
    jones: ArrayLike,
    noise: ArrayLike,
    *,
    separation: int | None,
    window: tuple[int, int] = (11, 7),
    threads: int | None = None,
) -> NDArray[np.float32]:
    """The harmonic mean of the SNRs of both input states at both depths, in dB, (x, z).

    It is NaN where one of them has no signal, and where a pixel's pair lies outside the image.
    """
    field, powers = _prepared(jones, noise, (2,))
    if powers is None or not powers.sum(axis=1).all():
        raise ValueError("an SNR needs noise in each input state at every depth")
    moving = MovingWindow(field.shape, ("snr",), window, powers, -np.inf, input_order=True)
    snr = moving(field, threads)["snr"]
    inverse: NDArray[np.float32] = (1 / np.where(snr > 0, snr, np.nan)).mean(axis=0)
    if separation is not None:
        step = checks.as_separation(separation, field.shape[1])
        paired = (inverse[:, :-step] + inverse[:, step:]) / 2
        inverse = np.full_like(inverse, np.nan)
        inverse[:, step // 2 : step // 2 - step] = paired
    with np.errstate(divide="ignore"):
        return np.asarray(-10 * np.log10(inverse), np.float32)


def cumulative_retardation(
    jones: ArrayLike,
    *,
    noise: ArrayLike | None = None,
    window: tuple[int, int] = (5, 3),
    surface_px: ArrayLike | None = None,
    min_snr_db: float = MIN_SNR_DB,
    threads: int | None = None,
) -> NDArray[np.float32]:
    """Double-pass retardation from the surface to each depth, (x, z), folded into 0 to pi.

    It is R1 of E(z) adj(E(surface)), whatever the fibres do. `surface_px` gives the surface's
    depth in each A-line, where `surface` should not be left to find it. Above it lies NaN.
    """
    field, powers = _prepared(jones, noise, (2,))
    top, reference = _at_surface(field, powers, surface_px, threads)
    moving = MovingWindow(field.shape, ("retardation",), window, powers, min_snr_db)
    return _below(moving(field, threads, reference)["retardation"], top)


def circular_retardation(
    jones: ArrayLike,
    *,
    noise: ArrayLike | None = None,
    window: tuple[int, int] = (5, 3),
    surface_px: ArrayLike | None = None,
    min_snr_db: float = MIN_SNR_DB,
    threads: int | None = None,
) -> NDArray[np.float32]:
    """The same from one input state, (x, z, 2, 1), that is circular where it meets the sample.

    It is the angle on the Poincare sphere between the echoes of the surface and of each depth.
    With any other illumination that angle is only a lower bound on the retardation.
    """
    field, powers = _prepared(jones, noise, (1,))
    top, reference = _at_surface(field, powers, surface_px, threads)
    # Completed to a unitary matrix, the surface's state turns each echo into (along, across).
    # Their relative phase must mean the same in every A-line, so the stronger channel is made real.
    state = reference[:, :, 0]
    state *= np.exp(-1j * np.angle(state[:, np.abs(state).sum(axis=0).argmax(), None]))
    reference[:, :, 1] = state[:, ::-1].conj() * np.array([-1, 1], np.float32)
    name = "state_angle"
    moving = MovingWindow(field.shape, (name,), window, powers, min_snr_db, input_order=True)
    return _below(moving(field, threads, reference)[name], top)


def _below(image: NDArray[np.float32], top: NDArray[np.float32]) -> NDArray[np.float32]:
    np.copyto(image, np.nan, where=~(np.arange(image.shape[1], dtype=np.float32) >= top[:, None]))
    return image


def _at_surface(
    field: NDArray[np.complex64],
    noise: NDArray[np.float64] | None,
    surface_px: ArrayLike | None,
    threads: int | None,
) -> tuple[NDArray[np.float32], NDArray[np.complex64]]:
    """Each A-line's surface, and its Jones matrix there with unit norm: zero if it has none."""
    lines, depths = field.shape[:2]
    if surface_px is None:
        floor = None if noise is None else noise.sum(axis=(1, 2))
        top = surface(intensity(field, threads=threads), floor, threads=threads)
    else:
        top = np.asarray(surface_px, np.float32).round()
        if top.shape not in ((), (lines,)) or ((top < 0) | (top >= depths)).any():
            raise ValueError(f"surface_px must be one depth or {lines}, from 0 to {depths - 1}")
        top = np.broadcast_to(top, lines)
    if not field.size:
        return top, np.zeros((lines, 2, 2), np.complex64)
    rows = np.nan_to_num(top).astype(int)[:, None] + np.arange(_SURFACE_DEPTHS)
    near = field[np.arange(lines)[:, None], np.minimum(rows, depths - 1)].reshape(lines, -1, 4)
    usable = np.isfinite(near).all(axis=2) & np.isfinite(top)[:, None]
    near = np.where(usable[..., None], near, 0).astype(np.complex128)
    brightest = near[np.arange(lines), np.linalg.norm(near, axis=2).argmax(axis=1)]
    # One step of power iteration toward the dominant vector of these few pixels.
    vector = np.einsum("xzi,xz->xi", near, np.einsum("xzi,xi->xz", near.conj(), brightest))
    vector /= np.maximum(np.linalg.norm(vector, axis=1, keepdims=True), 1e-300)
    return top, np.ascontiguousarray(vector.reshape(lines, 2, 2), np.complex64)
