"""Phantoms and calibration targets. Depths are pixels below zero delay."""

import math
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, field_validator

from stokesd.drivers.kinds import Settings
from stokesd.sim.psoct.polarization import cross_share
from stokesd.sim.psoct.scene import Array, Grid, Medium, Reflector, Scene

Decibels = Annotated[float, Field(ge=-100, le=120)]


class Nothing(Settings):
    """An empty sample arm."""

    kind: Literal["nothing"] = "nothing"

    def scene(self, grid: Grid) -> Scene:
        return Scene()


class Mirror(Settings):
    """One surface. A negative depth is on the other side of zero delay."""

    kind: Literal["mirror"] = "mirror"
    depth_px: float = 100.3
    snr_db: Decibels = 60.0

    def scene(self, grid: Grid) -> Scene:
        return Scene(reflectors=(Reflector(self.depth_px, self.snr_db),))


class _Plate(Settings):
    top_px: float = Field(80.0, ge=0)
    thickness_px: float = Field(100.0, gt=0)
    snr_db: Decibels = 40.0

    def _surfaces(self, retardation: float, axis: float) -> Scene:
        back = Reflector(self.top_px + self.thickness_px, self.snr_db, retardation, axis)
        return Scene(reflectors=(Reflector(self.top_px, self.snr_db), back))


class Glass(_Plate):
    """Two surfaces with nothing to change the polarization between them."""

    kind: Literal["glass"] = "glass"

    def scene(self, grid: Grid) -> Scene:
        return self._surfaces(0.0, 0.0)


class Waveplate(_Plate):
    """Two surfaces of a retarder, which the bench's rotator turns further."""

    kind: Literal["waveplate"] = "waveplate"
    retardation_rad: float = 1.35
    """Double-pass: a quarter-wave plate has pi."""
    angle_deg: float = 0.0

    def scene(self, grid: Grid) -> Scene:
        return self._surfaces(self.retardation_rad, math.radians(self.angle_deg + grid.rotator_deg))


class Layer(Settings):
    """A uniform scattering layer."""

    name: str = ""
    thickness_px: int | None = Field(None, gt=0)
    """Without one, the layer fills the rest of the depth range."""
    snr_db: Decibels = 30.0
    """What it would show with no attenuation above it and no roll-off."""
    attenuation_per_mm: float = Field(0.0, ge=0, le=1000)
    birefringence: float = Field(0.0, ge=0, le=1)
    axis_deg: float = 0.0
    diattenuation_per_mm: float = Field(0.0, ge=0, le=10)
    """After d mm and back, the diattenuation is tanh(d times this)."""
    entropy: float = Field(0.0, ge=0, le=0.98)
    """The true local entropy."""


def uniform_medium(layers: tuple[Layer, ...], labels: Array) -> Medium:
    """Label i, from 1, gets the properties of layer i."""

    def spread(values: list[float]) -> Array:
        return np.array([0.0, *values], np.float32).take(labels)

    return Medium(
        names=("empty", *(layer.name or f"layer {i}" for i, layer in enumerate(layers, 1))),
        labels=labels,
        backscatter=spread([10 ** (layer.snr_db / 10) for layer in layers]),
        attenuation_per_mm=spread([layer.attenuation_per_mm for layer in layers]),
        birefringence=spread([layer.birefringence for layer in layers]),
        axis=spread([math.radians(layer.axis_deg) for layer in layers]),
        diattenuation_per_mm=spread([layer.diattenuation_per_mm for layer in layers]),
        cross_share=spread(list(cross_share(np.array([layer.entropy for layer in layers])))),
    )


class _Stack(Settings):
    top_px: int = Field(40, ge=0)
    tilt_px: float = 0.0
    """How much deeper the surface is at the last A-line than at the first."""

    def _stack(self, layers: tuple[Layer, ...], grid: Grid) -> Scene:
        edges = np.cumsum([0] + [layer.thickness_px or np.inf for layer in layers])
        below = np.arange(grid.depths)[:, None] - np.rint(self.top_px + self.tilt_px * grid.x)
        labels = (np.searchsorted(edges, below, side="right") % len(edges)).astype(np.uint8)
        return Scene(uniform_medium(layers, labels))


class Layers(_Stack):
    """Layers, from the top down."""

    kind: Literal["layers"] = "layers"
    layers: tuple[Layer, ...] = Field(
        (
            Layer(name="isotropic", thickness_px=50, attenuation_per_mm=0.5),
            Layer(name="birefringent", thickness_px=80, attenuation_per_mm=0.5, birefringence=1e-3),
            Layer(name="depolarizing", thickness_px=70, attenuation_per_mm=0.5, entropy=0.7),
        ),
        min_length=1,
        max_length=255,
    )

    @field_validator("layers")
    @classmethod
    def _none_hidden(cls, layers: tuple[Layer, ...]) -> tuple[Layer, ...]:
        if any(layer.thickness_px is None for layer in layers[:-1]):
            raise ValueError("every layer but the last needs a thickness_px")
        return layers

    def scene(self, grid: Grid) -> Scene:
        return self._stack(self.layers, grid)


class Scatterer(_Stack, Layer):
    """One layer. By default it is like diluted Intralipid: deep, and without birefringence."""

    kind: Literal["scatterer"] = "scatterer"
    attenuation_per_mm: float = Field(0.3, ge=0, le=1000)

    def scene(self, grid: Grid) -> Scene:
        return self._stack((self,), grid)
