"""The default method: one smooth backscatter B, fitted to all that the image says of it."""

import numpy as np

from stokesd.processing.underwater.algebra import likely_errors, one_blas_thread, solve_normal
from stokesd.processing.underwater.evidence import Evidence, Scene, mean_of
from stokesd.processing.underwater.pools import Pools
from stokesd.processing.underwater.surface import Surface
from stokesd.processing.underwater.tiles import Doubles, Floats, Tiles
from stokesd.processing.underwater.water import Water

_SETTLED = 0.002
"""A change of B that ends the rounds, relative to the image's level."""
_TRIAL_ROUNDS, _ROUNDS = 5, 7
"""A smooth B can always suit level and shading, so the rest first gets a chance to refute them."""


@one_blas_thread()
def fit_veil(tiles: Tiles, pools: Pools, water: Water) -> tuple[Floats, float]:
    """B, and its standard error as a share of the targets' light."""
    surface, scene = Surface(tiles), Scene(tiles, pools, water)
    intensity = scene.intensity
    empty = (water.share > 0.9) | scene.bare
    start = np.where(empty, intensity, 0.7 * scene.ceiling)
    coefficients = surface.fit(start, tiles.valid * np.where(empty, 3e4, 300) / tiles.valid.sum())
    target = np.maximum(intensity - surface.tiles.read(coefficients), 0.05)
    shared = np.append(scene.typical(target), mean_of(target, scene.occupied))
    belief = scene.belief()
    veil = surface.tiles.read(coefficients)
    for trial, rounds in (True, _TRIAL_ROUNDS), (False, _ROUNDS):
        for _ in range(rounds):
            kinds, steps = scene.evidence(veil, shared, trial=trial)
            solution, factor = solve_normal(*_normal_equations(surface, kinds, steps, *belief))
            coefficients, shared = np.split(solution, [-3])
            before, veil = veil, surface.tiles.read(coefficients)
            if np.abs(veil - before).max() < _SETTLED:
                break
    errors = surface.tiles.read(np.ascontiguousarray(likely_errors(factor)[:, :-3]))
    error = mean_of(np.sqrt(np.mean(errors**2, axis=0)), tiles.valid)
    light = mean_of(np.maximum(intensity - veil, 0), tiles.valid)
    return surface.on_pixels(coefficients * tiles.scale), error / max(light, error)


def _normal_equations(
    surface: Surface,
    kinds: list[Evidence],
    steps: list[Evidence],
    precision: Doubles,
    pull: Doubles,
) -> tuple[Doubles, Doubles]:
    n = len(surface.prior)
    products = surface.tiles.products(np.sum([kind.weight for kind in kinds], axis=0))
    projected = surface.tiles.project(np.sum([kind.weight * kind.value for kind in kinds], axis=0))
    for grid, step in zip(surface.steps, steps, strict=False):
        products += grid.products(step.weight)
        projected += grid.project(step.weight * step.value)
    matrix, right = np.zeros((n + 3, n + 3)), np.r_[projected, pull]
    matrix[:n, :n], matrix[n:, n:] = surface.normal(products), precision
    for value, weight, extras in kinds:
        if extras is not None:
            weighted = extras * weight
            matrix[:n, n:] += surface.tiles.project(weighted).T
            matrix[n:, n:] += weighted.reshape(3, -1) @ extras.reshape(3, -1).T
            right[n:] += weighted.reshape(3, -1) @ value.ravel()
    return matrix, right
