"""Splitting an image into the target's light and backscatter."""

from collections import deque
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from stokesd.processing import polarimetry
from stokesd.processing.jit import kernel
from stokesd.processing.underwater.independence import least_information
from stokesd.processing.underwater.pools import Pools
from stokesd.processing.underwater.tiles import SMALLEST_TILE, Doubles, Floats, Mask, tile
from stokesd.processing.underwater.veil import fit_veil
from stokesd.processing.underwater.water import measure_water

Method = Literal["smooth", "paper", "schechner"]

LEAST_POLARIZATION = 0.05
"""Dividing by a smaller p would raise noise more than twentyfold."""
_SAME_WATER = 0.02
"""Earlier estimates of the backscatter's polarization count while they lie this near the newest."""


@dataclass(frozen=True)
class Descattered:
    """`target + backscatter` is the total intensity S0. Neither is negative."""

    target: Floats
    backscatter: Floats
    background: Mask
    """The target-free region, as given or found."""
    p: float
    """The backscatter's degree of polarization."""
    d: float
    """Its angle, from 0 up to pi."""
    k: float | None
    """The paper's mixing coefficient; None for other methods."""
    clipped_fraction: float
    """Of the pixels outside `background`, those whose estimate had to be held between 0 and S0."""
    background_texture: float
    """The region's unevenness over its noise. Well above 1, it is not free of targets."""
    saturated: Mask
    """Where an integer image was at its type's limit, so that `target` is no measurement."""
    uncertainty: float | None = None
    """The standard error of the smooth backscatter over the targets' light, up to 1. None for
    the other methods, which cannot tell when their assumptions fail."""


def descatter(
    images: ArrayLike,
    angles_deg: ArrayLike,
    *,
    background: ArrayLike | None = None,
    method: Method = "smooth",
    saturation: float | None = None,
    threads: int | None = None,
) -> Descattered:
    """Remove backscatter from `(n, y, x)` images through a polarizer at three or more angles.

    `background` is a boolean mask of a target-free region; None finds one. `"schechner"` takes the
    target as unpolarized, `"paper"` as polarized at one angle, and `"smooth"` lets it have any
    polarization and takes the backscatter as smooth. Pixels that reach `saturation` are NaN.
    Those at the limit of an integer type stay out of the fit, and are marked in `saturated`.
    """
    images = np.asarray(images)
    rows = polarimetry.polarizer_rows(angles_deg)
    stokes = polarimetry.stokes(images, rows, saturation=saturation, threads=threads)
    full = images.max(axis=0) == np.iinfo(images.dtype).max if images.dtype.kind in "ui" else None
    return Descatterer(method, threads=threads)(stokes, angles_deg, background, saturated=full)


class Descatterer:
    """`descatter` for a series of Stokes images, with p, d and k steadied over `memory` of them."""

    def __init__(
        self, method: Method = "smooth", *, memory: int = 8, threads: int | None = None
    ) -> None:
        if method not in get_args(Method):
            raise ValueError(f"method must be one of {', '.join(get_args(Method))}, not {method!r}")
        if memory < 1:
            raise ValueError(f"memory must be at least 1, not {memory}")
        self._method, self._threads = method, threads
        self._recent: deque[Doubles] = deque(maxlen=memory)

    def __call__(
        self,
        stokes: ArrayLike,
        angles_deg: ArrayLike,
        background: ArrayLike | None = None,
        *,
        saturated: Mask | None = None,
    ) -> Descattered:
        """`stokes` is `(3, y, x)`, from images at `angles_deg`."""
        stokes = np.require(stokes, np.float32, ["C", "W"])
        if stokes.ndim != 3 or len(stokes) != 3 or min(stokes.shape[1:]) < SMALLEST_TILE:
            raise ValueError(
                f"the images must be (y, x), at least {SMALLEST_TILE} pixels each way, not "
                f"{stokes.shape[1:]}. Give colour images one channel at a time"
            )
        if saturated is None or not saturated.any():
            saturated, sound = np.zeros(stokes.shape[1:], bool), stokes
        else:
            sound = np.where(saturated, np.float32(np.nan), stokes)
        tiles = tile(sound, self._threads)
        pools = Pools(tiles)
        given = background is not None
        mask = _checked(background, tiles.shape) if given else tiles.paint(pools.water())
        rows = polarimetry.polarizer_rows(angles_deg)
        water = measure_water(sound, tiles, mask, np.linalg.inv(rows.T @ rows).astype(float))
        if not LEAST_POLARIZATION <= (p := float(np.hypot(*water.polarization))) <= 1.1:
            raise ValueError(
                f"the backscatter's degree of polarization is {p:.3f}, and must be from "
                f"{LEAST_POLARIZATION} to 1. Polarize the lamp, and check the angles and the "
                "target-free region"
            )
        k = least_information(sound, mask, water.polarization) if self._method == "paper" else 0.0
        polarization, k = self._steadied(water.polarization, k)
        p = float(np.hypot(*polarization))

        if self._method == "smooth":
            veil, uncertainty = fit_veil(tiles, pools, replace(water, polarization=polarization))
        else:
            cosine, sine = polarization / p
            of_q, of_u = np.float32((cosine + k * sine) / p), np.float32((sine - k * cosine) / p)
            veil, uncertainty = of_q * stokes[1] + of_u * stokes[2], None
        target = np.empty_like(veil)
        clipped, counted = _split(stokes[0].ravel(), mask.ravel(), veil.ravel(), target.ravel())
        return Descattered(
            target,
            veil,
            mask,
            p,
            float(np.arctan2(polarization[1], polarization[0]) / 2 % np.pi),
            k if self._method == "paper" else None,
            clipped / max(counted, 1),
            water.texture,
            saturated,
            uncertainty,
        )

    def _steadied(self, polarization: Doubles, k: float) -> tuple[Doubles, float]:
        self._recent.append(np.append(polarization, k))
        recent = np.array(self._recent)
        alike = recent[np.hypot(*(recent[:, :2] - polarization).T) <= _SAME_WATER]
        return alike[:, :2].mean(axis=0), float(np.sort(alike[:, 2])[len(alike) // 2])


def _checked(background: ArrayLike | None, shape: tuple[int, int]) -> Mask:
    mask = np.array(background, order="C")
    if mask.dtype != bool or mask.shape != shape:
        raise ValueError(
            f"background must be a boolean mask of the shape {shape}, not {mask.dtype} {mask.shape}"
        )
    if not mask.any():
        raise ValueError("background selects no pixel; pass None to have a region found")
    return mask


@kernel
def _split(intensity: Floats, mask: Mask, veil: Floats, target: Floats) -> tuple[int, int]:
    """Hold `veil` between 0 and the intensity; count the pixels held, and all outside `mask`."""
    clipped = counted = 0
    zero, missing = np.float32(0), np.float32(np.nan)
    for n in range(intensity.size):
        finite = abs(intensity[n]) < np.inf
        light = max(intensity[n], zero)
        held = min(max(veil[n], zero), light)
        counted += finite & ~mask[n]
        clipped += finite & ~mask[n] & (held != veil[n])
        veil[n], target[n] = held if finite else missing, light - held if finite else missing
    return clipped, counted
