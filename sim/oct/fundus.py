"""The reflectance of the four-layer fundus, with ballistic and multiple scattering kept apart."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from os import cpu_count

import numpy as np
from numpy.typing import NDArray

from stokesd.sim.oct.settings import Fundus
from stokesd.sim.oct.transport import Doubles, Fibre, Medium, trace

BIN_UM = 2.5
_COLLECTING_RADIUS_MM = 0.01
_ACCEPTANCE_DEG = 5.0
_REACH_MM = 0.06


def medium(fundus: Fundus) -> Medium:
    layers = (fundus.retina, fundus.pigment_epithelium, fundus.choroid, fundus.sclera)
    optics = [
        (tissue.absorption_per_mm, tissue.scattering_per_mm, tissue.anisotropy)
        for tissue in (*layers, fundus.vessel_wall, fundus.blood)
    ]
    bounds = np.cumsum([0.0, *fundus.thicknesses_um]) / 1000
    outer = fundus.vessel_um / 2000
    inner = outer / (1 + 2 * fundus.wall_fraction)
    return Medium(bounds, np.array(optics), float(bounds[1] / 2), outer, inner)


def monte_carlo_scan(
    fundus: Fundus, positions_um: NDArray[np.float64], photons: int, seed: int = 0
) -> Doubles:
    """`(ballistic or multiple, x, z)`: the share of the beam that the fibre collects.

    Positions count from the vessel's axis. Bin z holds half paths from `z * BIN_UM` in tissue.
    """
    phantom = medium(fundus)
    fibre = Fibre(
        _COLLECTING_RADIUS_MM, math.cos(math.radians(_ACCEPTANCE_DEG)), BIN_UM / 1000, _REACH_MM
    )
    scan = np.zeros((len(positions_um), 2, math.ceil(sum(fundus.thicknesses_um) / BIN_UM)))

    def line(x: int) -> None:
        rng = np.random.default_rng([seed, x])
        trace(phantom, fibre, float(positions_um[x]) / 1000, photons, rng, scan[x])

    with ThreadPoolExecutor(cpu_count()) as pool:
        list(pool.map(line, range(len(scan))))
    return scan.transpose(1, 0, 2)


@lru_cache(maxsize=4)
def _half_scan(fundus: Fundus, positions: int, photons: int) -> tuple[Doubles, Doubles]:
    """Traced most densely near the vessel's side, and once far from it."""
    radius = fundus.vessel_um / 2
    at = np.append(radius * np.sin(np.linspace(0, np.pi / 2, positions - 1)), 1.2 * radius + 1)
    return at, monte_carlo_scan(fundus, np.append(at[:-1], 3 * radius), photons)


def reflectance(fundus: Fundus, x_um: Doubles, positions: int, photons: int) -> Doubles:
    """Like `monte_carlo_scan` at `x_um`, from a few traced positions and the phantom's symmetry."""
    at, traced = _half_scan(fundus, positions, photons)
    pitch = fundus.vessel_pitch_um
    off_axis = np.abs((x_um + pitch / 2) % pitch - pitch / 2)
    place = np.interp(off_axis, at, np.arange(positions))
    below = np.minimum(place.astype(int), positions - 2)
    part = (place - below)[:, None]
    return (1 - part) * traced[:, below] + part * traced[:, below + 1]  # type: ignore[no-any-return]
