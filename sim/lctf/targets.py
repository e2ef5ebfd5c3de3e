"""What stands in front of the simulated polarimeter. A perfect white diffuser has S0 = 1."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from stokesd.sim.lctf.scene import UNPOLARIZED, Array, Scene, Spectrum, linear, stokes_of, white
from stokesd.sim.lctf.settings import LctfSimulation

Mask = NDArray[np.bool_]
PATCHES = 8
"""The chart of the Poincare sphere has this many patches a side."""


def stage(settings: LctfSimulation, shape: tuple[int, int]) -> Scene:
    scene = Scene(shape)
    rng = np.random.default_rng([settings.seed, 1])
    everywhere = np.ones(shape, bool)
    match settings.target:
        case "objects":
            _still_life(scene, rng)
        case "sphere":
            _poincare_chart(scene, rng)
        case "white":
            scene.paint(everywhere, (UNPOLARIZED, white))
        case "linear":
            scene.paint(everywhere, (0.5 * linear(np.radians(settings.polarizer_deg)), white))
        case "circular":
            scene.paint(everywhere, (0.2 * stokes_of(1, 1j), white))
        case "grid":
            print_ = np.where(_texture(scene, everywhere, rng, 25) > 1, 0.9, 0.15)
            scene.paint(everywhere, (np.outer(UNPOLARIZED, print_), white))
    return scene


def _poincare_chart(scene: Scene, rng: Generator) -> None:
    """Fully polarized states on a Fibonacci spiral, with hard edges between them."""
    row, column = np.indices(scene.shape) * PATCHES // np.reshape(scene.shape, (2, 1, 1))
    count = PATCHES**2
    for index in range(count):
        s3 = 1 - 2 * index / (count - 1)
        azimuth, ring = index * np.pi * (3 - np.sqrt(5)), np.sqrt(1 - s3**2)
        state = np.array([1, ring * np.cos(azimuth), ring * np.sin(azimuth), s3])
        scene.paint(row * PATCHES + column == index, (0.7 * state, _pigment(rng, least=0.6)))


def _still_life(scene: Scene, rng: Generator) -> None:
    """Things on a matte cloth, lit from a side that changes with the seed."""
    lamp = rng.normal(0, 0.5, 2)
    _matte(scene, np.ones(scene.shape, bool), rng)
    for _ in range(rng.integers(6, 12)):
        centre = rng.uniform(-0.8, 0.8, 2) * (scene.y.max(), scene.x.max())
        y, x = scene.y - centre[0], scene.x - centre[1]
        size, turn = rng.uniform(0.12, 0.38), rng.uniform(0, np.pi)
        u, v = x * np.cos(turn) + y * np.sin(turn), y * np.cos(turn) - x * np.sin(turn)
        v = v / rng.uniform(0.4, 1)
        card = (np.maximum(abs(u), abs(v)) if rng.random() < 0.6 else np.hypot(u, v)) < size
        if rng.random() < 0.35:
            disc = np.hypot(y, x) < size
            _ball(scene, disc, y[disc] / size, x[disc] / size, lamp, rng)
        else:
            materials = (_matte, _matte, _sheet_polarizer, _stressed_plastic, _beetle)
            materials[rng.integers(len(materials))](scene, card, rng)


def _matte(scene: Scene, mask: Mask, rng: Generator) -> None:
    """Coloured and unpolarized, with the faint white sheen that dominates where it is dark."""
    body = np.outer(UNPOLARIZED, _texture(scene, mask, rng, rng.uniform(3, 40)))
    sheen = rng.uniform(0.002, 0.03) * linear(rng.uniform(0, np.pi))
    scene.paint(mask, (body, _pigment(rng)), (sheen, white))


def _ball(scene: Scene, mask: Mask, y: Array, x: Array, lamp: Array, rng: Generator) -> None:
    """A glossy dielectric: Fresnel reflection of the room over light that leaves its body."""
    index = rng.uniform(1.4, 1.7)
    sine = np.minimum(np.hypot(y, x), 0.995)
    outside, inside = np.sqrt(1 - sine**2), np.sqrt(1 - (sine / index) ** 2)
    r_s = ((outside - index * inside) / (outside + index * inside)) ** 2
    r_p = ((index * outside - inside) / (index * outside + inside)) ** 2
    p, s = linear(np.arctan2(y, x)), linear(np.arctan2(y, x) + np.pi / 2)
    facing = (outside + y * lamp[0] + x * lamp[1]) / np.sqrt(1 + lamp @ lamp)
    body = (0.2 + 0.8 * np.maximum(facing, 0)) * ((1 - r_p) * p + (1 - r_s) * s) / 2
    scene.paint(mask, (body, _pigment(rng)), (0.5 * (r_p * p + r_s * s) / 2, white))


def _sheet_polarizer(scene: Scene, mask: Mask, rng: Generator) -> None:
    state = 0.98 * linear(rng.uniform(0, np.pi)) + 0.02 * UNPOLARIZED
    scene.paint(mask, (np.outer(0.45 * state, _texture(scene, mask, rng, 6)), _pigment(rng, 0.5)))


def _stressed_plastic(scene: Scene, mask: Mask, rng: Generator) -> None:
    """A retarder over a polarizer. Its axis wanders, and its retardance falls with wavelength."""
    path_nm, polarizer = rng.uniform(80, 900), rng.uniform(0, np.pi)
    axis = rng.uniform(0, np.pi) + 2 * _texture(scene, mask, rng, 4)
    fast = np.cos(polarizer - axis) * np.array([np.cos(axis), np.sin(axis)])
    slow = np.sin(polarizer - axis) * np.array([-np.sin(axis), np.cos(axis)])
    steady = stokes_of(*fast) + stokes_of(*slow)
    scene.paint(
        mask,
        (0.4 * steady, white),
        (0.4 * (stokes_of(*(fast + slow)) - steady), lambda nm: np.cos(2 * np.pi * path_nm / nm)),
        (
            0.4 * (stokes_of(*(fast - 1j * slow)) - steady),
            lambda nm: np.sin(2 * np.pi * path_nm / nm),
        ),
    )


def _beetle(scene: Scene, mask: Mask, rng: Generator) -> None:
    """A cholesteric reflector, circular within its band and mostly left-handed, as scarabs are."""
    hand = -1j if rng.random() < 0.8 else 1j
    centre, width = rng.uniform(510, 680), rng.uniform(25, 60)
    glint = np.outer(0.25 * stokes_of(1, hand), _texture(scene, mask, rng, 30))
    scene.paint(
        mask,
        (glint, lambda nm: np.exp(-(((nm - centre) / width) ** 2))),
        (0.15 * UNPOLARIZED, _pigment(rng, 0.4)),
    )


def _pigment(rng: Generator, least: float = 0.08) -> Spectrum:
    """A reflectance with a rising or a falling edge, or a band."""
    low, high = np.sort(rng.uniform(least, max(0.8, least + 0.3), 2))
    centre, width, kind = rng.uniform(500, 680), rng.uniform(15, 70), rng.integers(3)

    def reflectance(nm: Array) -> Array:
        t = (nm - centre) / width
        shape: Array = (0.5 + 0.5 * np.tanh(t), 0.5 - 0.5 * np.tanh(t), np.exp(-(t**2)))[kind]
        return float(low) + float(high - low) * shape

    return reflectance


def _texture(scene: Scene, mask: Mask, rng: Generator, fineness: float) -> Array:
    """Random ripples about 1, at the masked pixels."""
    waves = rng.normal(0, fineness, (8, 2))
    phases = waves @ [scene.y[mask], scene.x[mask]] + rng.uniform(0, 2 * np.pi, (8, 1))
    ripples: Array = np.cos(phases.astype(np.float32)).mean(axis=0, dtype=np.float64)
    return 1 + rng.uniform(0.1, 0.45) * ripples
