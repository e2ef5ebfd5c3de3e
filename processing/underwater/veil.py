"""The default method: one smooth backscatter B, fitted to all that the image says of it."""

import numpy as np

from stokesd.processing.underwater.evidence import Evidence, Scene, mean_of
from stokesd.processing.underwater.pools import Pools
from stokesd.processing.underwater.surface import Surface
from stokesd.processing.underwater.tiles import Doubles, Floats, Tiles
from stokesd.processing.underwater.water import Water

_ROUNDS, _TRIAL_ROUNDS = 12, 5
"""A smooth B can always suit level and shading, so the rest first gets a chance to refute them."""


def fit_veil(tiles: Tiles, pools: Pools, water: Water) -> Floats:
    surface, scene = Surface(tiles), Scene(tiles, pools, water)
    intensity = scene.intensity
    empty = (water.share > 0.9) | scene.bare
    start = np.where(empty, intensity, 0.7 * scene.ceiling)
    coefficients = surface.fit(start, tiles.valid * np.where(empty, 3e4, 300) / tiles.valid.sum())
    target = np.maximum(intensity - surface.tiles.read(coefficients), 0.05)
    shared = np.append(scene.typical(target), mean_of(target, scene.occupied))
    belief = scene.belief()
    for done in range(_ROUNDS):
        veil = surface.tiles.read(coefficients)
        kinds, steps = scene.evidence(veil, shared, trial=done < _TRIAL_ROUNDS)
        coefficients, shared = _solve(surface, kinds, steps, *belief)
    return surface.on_pixels(coefficients * tiles.scale)


def _solve(
    surface: Surface,
    kinds: list[Evidence],
    steps: list[Evidence],
    precision: Doubles,
    pull: Doubles,
) -> tuple[Doubles, Doubles]:
    n = len(surface.prior)
    matrix, right = np.zeros((n + 3, n + 3)), np.zeros(n + 3)
    matrix[:n, :n] = surface.tiles.normal(np.sum([kind.weight for kind in kinds], axis=0))
    right[:n] = surface.tiles.project(np.sum([kind.weight * kind.value for kind in kinds], axis=0))
    matrix[:n, :n] += surface.prior
    for grid, step in zip(surface.steps, steps, strict=False):
        matrix[:n, :n] += grid.normal(step.weight)
        right[:n] += grid.project(step.weight * step.value)
    matrix[n:, n:], right[n:] = precision, pull
    for value, weight, extras in kinds:
        if extras is not None:
            weighted = extras * weight
            matrix[n:, :n] += surface.tiles.project(weighted)
            matrix[n:, n:] += weighted.reshape(3, -1) @ extras.reshape(3, -1).T
            right[n:] += weighted.reshape(3, -1) @ value.ravel()
    matrix[:n, n:] = matrix[n:, :n].T
    solution = np.asarray(np.linalg.solve(matrix, right), np.float64)
    return solution[:n], solution[n:]
