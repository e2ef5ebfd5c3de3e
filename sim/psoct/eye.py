"""An anterior eye, in a section from the pupil across the limbus and the chamber angle.

Lengths are millimetres of a 12 mm by 4.9 mm picture, which is stretched over the scan.
"""

from dataclasses import replace
from functools import cache
from typing import Literal

import numpy as np
from pydantic import Field

from stokesd.drivers.kinds import Settings
from stokesd.sim.psoct.polarization import cross_share
from stokesd.sim.psoct.samples import Layer, uniform_medium
from stokesd.sim.psoct.scene import Array, Grid, Medium, Scene

_WIDTH_MM, _DEPTH_MM, _DEPTH_PX = 12.0, 4.9, 512
_PUPIL_CENTRE_MM = -6.1

_TISSUES = tuple(
    Layer(name=name, snr_db=snr, attenuation_per_mm=mu, birefringence=delta_n, entropy=entropy)
    for name, snr, mu, delta_n, entropy in (
        ("epithelium", 26, 0.3, 0, 0),
        ("cornea", 23, 0.15, 1.5e-4, 0),
        ("limbus", 32, 1.2, 4e-4, 0.5),
        ("conjunctiva", 33, 1.2, 1e-4, 0.03),
        ("sclera", 41, 2.4, 1.6e-3, 0.3),
        ("trabecular meshwork", 37, 1.6, 3e-3, 0.15),
        ("vessel", 18, 0.6, 0, 0),
        ("iris", 35, 2.2, 1e-4, 0.1),
        ("sphincter", 37, 2.2, 1.5e-3, 0.1),
        ("pigment epithelium", 48, 28, 0, 0.85),
        ("ciliary body", 35, 1.0, 7e-4, 0.4),
        ("lens", 17, 0.3, 0, 0),
    )
)
_LABEL = {tissue.name: label for label, tissue in enumerate(_TISSUES, 1)}


class Eye(Settings):
    """Tissues with the contrast that PS-OCT shows in them. The values are illustrative."""

    kind: Literal["eye"] = "eye"
    motion_um: float = Field(15.0, ge=0, le=500)
    """How far the eye wanders between frames."""

    def scene(self, grid: Grid) -> Scene:
        motion_mm, y = self.motion_um / 1000, grid.scan_y_mm
        x = grid.x * _WIDTH_MM + motion_mm * float(np.sin(2.4 * grid.frame))
        # The eye is round: beside the central section, the same anatomy is nearer and deeper.
        x = (_PUPIL_CENTRE_MM + np.hypot(x - _PUPIL_CENTRE_MM, y)).astype(np.float32)
        z = np.arange(grid.depths, dtype=np.float32)[:, None]
        z *= _DEPTH_MM / min(grid.depths, _DEPTH_PX)
        z -= motion_mm * np.sin(1.5 * grid.frame) + y**2 / 14
        under = z - _surface(x)
        medium = uniform_medium(_TISSUES, _anatomy(x, z, under, y))
        return Scene(_textured(medium, x, under, y))


@cache
def _noise_table() -> Array:
    frequency = np.fft.fftfreq(256)
    smooth = np.exp(-((frequency[:, None] ** 2 + frequency**2) / 0.06**2))
    table = np.fft.ifft2(np.fft.fft2(np.random.default_rng(1297).normal(size=(256, 256))) * smooth)
    return np.asarray(table.real / table.real.std(), np.float32)


def _noise(across: Array, down: Array | float) -> Array:
    """Smooth noise of variance 1, whose features are about one unit wide."""
    row, column = (np.floor(np.multiply(u, 10)).astype(np.int32) & 255 for u in (down, across))
    values: Array = _noise_table().take(row * 256 + column)
    return values


def _step(x: Array, at: float, width: float) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh((x - at) / width))


def _bump(x: Array, at: float, width: float) -> Array:
    return np.asarray(np.exp(-(((x - at) / width) ** 2)))


def _smooth(x: Array, at: tuple[float, ...], values: tuple[float, ...]) -> Array:
    """A polyline with rounded corners."""
    return np.asarray(np.interp(x + np.linspace(-0.1, 0.1, 9)[:, None], at, values).mean(0), "f4")


def _limbus(x: Array, under: Array) -> Array:
    """0 where the cornea ends, 1 where the sclera begins, which overlaps it in front and behind."""
    return np.asarray(x + 0.9 + 1.3 * (under - 0.55) ** 2 - 0.5 * under)


def _surface(x: Array) -> Array:
    """The cornea's curve runs into the sclera's flatter one through a shallow sulcus."""
    scleral = _step(x, -0.2, 0.9)
    curve = (1 - scleral) * (x + 1.5) ** 2 / 17 + scleral * (0.05 + (x - 0.6) ** 2 / 27)
    return np.asarray(0.5 + curve)


def _anatomy(x: Array, z: Array, under: Array, y: float) -> Array:
    labels = np.zeros(under.shape, np.uint8)

    def paint(name: str, where: Array) -> None:
        np.putmask(labels, where, _LABEL[name])

    wall = 0.86 + 0.24 * _bump(x, 0.1, 2.2) + 0.1 * _step(x, 1, 1)
    inside = under - wall

    # The lens rests against the edge of the pupil, and tapers to its equator behind the iris.
    plane = 1.95 + 0.47 * (0.9 - x)
    capsule = 4.58 - 0.42 * (x + 3.9) + (x + 3.9) ** 2 / 22
    paint("lens", (z > capsule + 0.04 / np.maximum(-0.9 - x, 1e-3) ** 2))

    body = _smooth(x, (0.8, 0.95, 1.2, 1.7, 2.6, 3.8, 6), (0, 0.45, 0.85, 0.9, 0.58, 0.28, 0.15))
    folds = 0.07 * _bump(x, 1.8, 0.8) * np.sin(11 * x + 5 * y)
    body = body * (1 + folds) * (x > 0.8)
    ciliary = (inside >= 0) & (inside < body)
    paint("ciliary body", ciliary)
    paint("pigment epithelium", ciliary & (inside > body - 0.1) & (inside > 0.4 * (x < 2)))

    along = np.clip((x + 3.9) / 5.2, 0, 1)
    tip = np.sqrt(1 - (1 - np.minimum(along * 14, 1)) ** 2)
    middle = plane + 0.1 - 0.2 * np.sin(np.pi * along) + 0.1 * _bump(x, 1.1, 0.4)
    crypts = 0.018 * _noise(x * 3, y) - 0.08 * _bump(x, -1.9, 0.1) - 0.06 * _bump(x, -0.3, 0.08)
    front = middle - tip * (0.17 + 0.17 * _bump(x, -2.5, 0.8) + 0.08 * _bump(x, -0.8, 0.7) + crypts)
    back = middle + 0.24 * tip
    iris = (z > front) & (z < back) & (x + 3 * (z - middle) ** 2 < 1.15)
    paint("iris", iris)
    paint("sphincter", iris & (x < -3.0) & (z > back - 0.24))
    paint("pigment epithelium", iris & (z > back - 0.09))

    coat = (under >= 0) & (inside < 0)
    paint("cornea", coat)
    limbus = _limbus(x, under)
    paint("limbus", coat & (limbus > 0))
    paint("sclera", coat & (limbus > 1))
    conjunctiva = 0.3 * _step(x, -0.3, 0.8) + 0.015 * _noise(x * 1.5, 13 + y) * _step(x, 0, 0.5)
    paint("conjunctiva", coat & (under < conjunctiva))
    paint("epithelium", coat & (under < 0.06))
    meshwork = np.interp(x, (-0.1, 0.75, 0.95), (0, 0.2, 0)).astype(np.float32)
    paint("trabecular meshwork", coat & (inside > -meshwork))
    paint("vessel", ((x - 0.58) / 0.17) ** 2 + ((inside + 0.2) / 0.03) ** 2 < 1)  # Schlemm's canal
    for at, depth, radius in ((1.5, 0.3, 0.03), (2.7, 0.2, 0.025), (3.9, 0.33, 0.04)):
        near = np.abs(x - at) < 0.15
        lumen = ((x[near] - at) / 2.5) ** 2 + (under[:, near] - depth) ** 2 < radius**2
        labels[:, near] = np.where(lumen, _LABEL["vessel"], labels[:, near])
    return labels


def _textured(medium: Medium, x: Array, under: Array, y: float) -> Medium:
    """Fibre bundles run along the surface, and turn from one to the next."""

    def by_tissue(default: float, **values: float) -> Array:
        table = [values.get(name, default) for name in medium.names]
        return np.array(table, np.float32).take(medium.labels)

    bundles, patches = _noise(x * 1.7 + y, under * 13), _noise(x * 1.3 - y + 9, under * 5 + 11)
    decibels = bundles * by_tissue(1.3, cornea=0.7, lens=0.3, epithelium=0.3)
    # The limbus has no borders: clear cornea turns into white sclera gradually.
    whiteness = np.clip(_limbus(x, under), 0, 1) - 0.5
    decibels += whiteness * by_tissue(0, limbus=18)
    # Where the beam meets the tear film and the lamellae squarely, they shine and scramble it.
    square = (
        _bump(x, -1.6, 0.3) * np.exp(-np.abs(under) / 0.4) * by_tissue(0, cornea=1, epithelium=1)
    )
    decibels += 8 * square + 8 * np.exp(-np.abs(under) / 0.015)
    organised = 0.75 + 0.5 * _step(x, 3.5, 1.0)
    share = medium.cross_share * np.exp(0.3 * patches * by_tissue(0, sclera=1, limbus=0.5))
    share *= 1 + by_tissue(0, limbus=1) * (0.25 - 3 * (whiteness - 0.1) ** 2)
    share += square * float(cross_share(0.35))
    return replace(
        medium,
        backscatter=medium.backscatter * np.exp(decibels * float(np.log(10) / 10)),
        attenuation_per_mm=medium.attenuation_per_mm * (1 + whiteness * by_tissue(0, limbus=1.75)),
        birefringence=medium.birefringence * np.exp(-0.3 * patches) * organised,
        axis=0.5 + 0.1 * x + bundles * by_tissue(0.1, sclera=0.25, limbus=0.9),
        cross_share=np.minimum(share, 1 / 3),
    )
