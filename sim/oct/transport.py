"""Photon packets in index-matched layers with one cylindrical vessel. Lengths are in mm.

Light enters at z = 0 and travels toward +z. Few packets would return into a fibre by chance, so
two unbiased devices help. At each scattering event, the part that would go straight into the
fibre is scored (next-event estimation). And some packets are scattered toward the fibre on
purpose, with their weight corrected.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

F = TypeVar("F", bound=Callable[..., Any])
Doubles = NDArray[np.float64]

BALLISTIC_EVENTS = 5
_TOWARD_FIBRE = 0.1
_FAINT, _SURVIVAL = 1e-5, 0.1
_NUDGE = 1e-9


class Medium(NamedTuple):
    bounds: Doubles
    """The depths of the layers' faces, from 0."""
    optics: Doubles
    """Absorption, scattering and anisotropy of each layer, then of the wall, then of the blood."""
    vessel_depth: float = 0.0
    outer_radius: float = 0.0
    inner_radius: float = 0.0


class Fibre(NamedTuple):
    radius: float
    cos_acceptance: float
    bin_depth: float
    """Half the path length that one bin of the reflectance spans."""
    reach: float = math.inf
    """Packets further than this from the beam play roulette."""


def _compiled(function: F) -> F:
    return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


@_compiled
def _region(m: Medium, x: float, z: float, u: float, w: float) -> tuple[int, float]:
    """The row of `optics` at a point (-1 outside), and the distance along a ray to the next."""
    layers = m.bounds.size - 1
    if not 0 <= z < m.bounds[layers]:
        return -1, 0.0
    region = 0
    while z >= m.bounds[region + 1]:
        region += 1
    distance = (m.bounds[region + (w > 0)] - z) / w if w != 0 else math.inf
    if region == 0 and m.outer_radius > 0:
        down = z - m.vessel_depth
        a, b, squared = u * u + w * w, x * u + down * w, x * x + down * down
        for shell, radius in enumerate((m.outer_radius, m.inner_radius)):
            c = squared - radius * radius
            if c < 0:
                region = layers + shell
                distance = min(distance, (math.sqrt(b * b - a * c) - b) / a)
            elif b < 0 and b * b > a * c:
                distance = min(distance, (-math.sqrt(b * b - a * c) - b) / a)
    return region, distance + _NUDGE


@_compiled
def _phase(g: float, cosine: float) -> float:
    """Henyey and Greenstein's function, per steradian."""
    base = 1 + g * g - 2 * g * cosine
    return (1 - g * g) / (4 * math.pi * base * math.sqrt(base))


@_compiled
def _deflected(
    u: float, v: float, w: float, cosine: float, rng: np.random.Generator
) -> tuple[float, float, float]:
    a = b = size = 2.0
    while not 0 < size <= 1:
        a, b = 2 * rng.random() - 1, 2 * rng.random() - 1
        size = a * a + b * b
    sine = math.sqrt(max(1 - cosine * cosine, 0.0) / size)
    a, b = a * sine, b * sine
    if abs(w) > 0.999999:
        return a, b, math.copysign(1.0, w) * cosine
    across = math.sqrt(1 - w * w)
    return (
        (a * u * w - b * v) / across + u * cosine,
        (a * v * w + b * u) / across + v * cosine,
        -a * across + w * cosine,
    )


@_compiled
def _unscattered(m: Medium, x: float, z: float, u: float, w: float) -> float:
    """The share of a ray that gets out without an event."""
    thickness = 0.0
    while True:
        region, distance = _region(m, x, z, u, w)
        if region < 0:
            return math.exp(-thickness)
        thickness += distance * (m.optics[region, 0] + m.optics[region, 1])
        x, z = x + u * distance, z + w * distance


@_compiled
def trace(
    m: Medium,
    fibre: Fibre,
    beam_x: float,
    photons: int,
    rng: np.random.Generator,
    reflectance: Doubles,
) -> tuple[float, float]:
    """Launch a thin beam at `beam_x` from the vessel's axis; return what left by each face.

    What the fibre collects is added to `reflectance[ballistic or multiple, bin]`, as a share of
    the beam. Packets end when their path is too long for its last bin.
    """
    reflected = transmitted = 0.0
    cone = 2 * math.pi * (1 - fibre.cos_acceptance)
    spread = math.sqrt(1 - fibre.cos_acceptance**2) / fibre.cos_acceptance
    longest = 2 * fibre.bin_depth * reflectance.shape[1]
    for _ in range(photons):
        x, y, z, u, v, w = beam_x, 0.0, 0.0, 0.0, 0.0, 1.0
        weight, path, events, reach = 1.0, 0.0, 0, fibre.reach
        free = rng.standard_exponential()
        while path + z < longest:
            region, distance = _region(m, x, z, u, w)
            if region < 0:
                reflected += weight * (w < 0)
                transmitted += weight * (w > 0)
                break
            absorption, scattering, g = (
                m.optics[region, 0],
                m.optics[region, 1],
                m.optics[region, 2],
            )
            extinction = absorption + scattering
            scatters = free < extinction * distance
            if scatters:
                distance = free / extinction
            x, y, z, path = x + u * distance, y + v * distance, z + w * distance, path + distance
            if not scatters:
                free -= extinction * distance
                continue
            weight *= scattering / extinction
            events += 1
            free = rng.standard_exponential()

            off_axis = (x - beam_x) ** 2 + y * y
            if off_axis < (fibre.radius + z * spread) ** 2:
                du, dv, dw = _deflected(
                    0.0, 0.0, -1.0, 1 - rng.random() * cone / (2 * math.pi), rng
                )
                back = -z / dw
                at = int((path + back) / (2 * fibre.bin_depth))
                miss = (x + du * back - beam_x) ** 2 + (y + dv * back) ** 2
                if miss < fibre.radius**2 and at < reflectance.shape[1]:
                    share = _phase(g, u * du + v * dv + w * dw) * cone
                    share *= _unscattered(m, x, z, du, dw)
                    reflectance[int(events > BALLISTIC_EVENTS), at] += weight * share / photons

            cosine = 2 * rng.random() - 1
            if abs(g) > 1e-6:
                cosine = (1 + g * g - ((1 - g * g) / (1 + g * cosine)) ** 2) / (2 * g)
            if rng.random() < _TOWARD_FIBRE:
                du, dv, dw = _deflected(0.0, 0.0, -1.0, cosine, rng)
            else:
                du, dv, dw = _deflected(u, v, w, cosine, rng)
            natural = _phase(g, u * du + v * dv + w * dw)
            weight *= natural / ((1 - _TOWARD_FIBRE) * natural + _TOWARD_FIBRE * _phase(g, -dw))
            u, v, w = du, dv, dw

            strayed = off_axis > reach * reach
            if strayed or weight < _FAINT:
                if rng.random() > _SURVIVAL:
                    break
                weight /= _SURVIVAL
                reach = math.inf if strayed else reach
    return reflected / photons, transmitted / photons
