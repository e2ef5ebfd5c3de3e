"""What reaches the camera from the tank, as linear Stokes images on a full scale of 1."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stokesd.sim.underwater.settings import UnderwaterSimulation

Floats = NDArray[np.float32]


def light(settings: UnderwaterSimulation) -> tuple[Floats, Floats]:
    """The targets' light and the backscatter, each `(3, y, x)`. The top fifth is open water."""
    y = np.linspace(0, 1, settings.height, dtype=np.float32)[:, None]
    x = np.linspace(0, 1, settings.width, dtype=np.float32)[None, :]
    lamp = 0.45 + 0.55 * np.exp(-((x - 0.35) ** 2 + (y - 0.3) ** 2) / 0.3)
    passed = float(np.exp(-settings.optical_thickness))
    lamp_angle = float(np.radians(settings.backscatter_angle_deg))
    albedo, dop, turn = _targets(settings, x * (settings.width / settings.height), y)
    return (
        _polarized(2.2 * passed * albedo * (0.6 + 0.4 * lamp), dop, lamp_angle + turn),
        _polarized(0.75 * (1 - passed) * lamp, settings.backscatter_dop, lamp_angle),
    )


def _polarized(intensity: Floats, dop: Floats | float, angle: Floats | float) -> Floats:
    part = intensity * dop
    return np.stack([intensity, part * np.cos(2 * angle), part * np.sin(2 * angle)]).astype("f4")


def _targets(settings: UnderwaterSimulation, x: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
    """Albedo, degree of polarization, and its angle from the lamp's. Metal keeps polarization."""
    rng = np.random.default_rng([settings.seed, 0])
    albedo, dop, turn = np.zeros((3, settings.height, settings.width), np.float32)
    span, grain = float(x.max()), _grain(rng, albedo.shape)

    def place(where: NDArray[np.bool_], *values: ArrayLike) -> None:
        for image, value in zip((albedo, dop, turn), values, strict=True):
            np.copyto(image, value, where=where)

    if settings.sample in ("targets", "rough"):
        seabed = y > 0.8 + 0.03 * np.sin(7 * x)
        place(seabed, 0.4 + 0.05 * np.sin(60 * y + 4 * np.sin(9 * x)) + 0.06 * grain, 0.04, 0.3)
        u, v = x - 0.23 * span + 0.12 * (y - 0.55), y - 0.55 - 0.12 * (x - 0.23 * span)
        board = (np.floor(u / 0.07) + np.floor(v / 0.07)) % 2
        slate = (np.abs(u) < 0.16 * span) & (np.abs(v) < 0.28)
        place(slate, 0.25 + 0.5 * board + 0.03 * grain, 0.08, -0.2)
    if settings.sample in ("targets", "metal"):
        u, v = x - 0.58 * span, y - 0.5
        radius, bearing = np.hypot(u, v) / (0.14 * min(span, 1.4)), np.arctan2(v, u)
        petals = np.cos(12 * bearing) * np.sin(14 * radius) * (radius < 0.75)
        milling = np.cos(70 * bearing) * (radius > 0.88)
        relief = 0.6 + 0.22 * petals + 0.2 * milling + 0.04 * grain
        place(radius < 1, relief, 0.85 - 0.1 * radius, 0.25 * radius * np.sin(2 * bearing))
        across = (x - 0.86 * span) / (0.06 * span)
        thread = 0.55 - 0.25 * across**2 + 0.15 * np.sin(150 * y + 2 * across) + 0.03 * grain
        place((np.abs(across) < 1) & (y > 0.28) & (y < 0.9), thread, 0.7, 0.7 + 0.3 * across)
    return albedo.clip(0, 1), dop, turn


def _grain(rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
    """Of unit variance, and a few pixels across."""
    fy, fx = np.fft.fftfreq(shape[0])[:, None], np.fft.rfftfreq(shape[1])
    size = max(1.5, shape[0] / 400)
    blur = np.exp(-2 * (np.pi * size) ** 2 * (fy**2 + fx**2)).astype(np.float32)
    grain = np.fft.irfft2(np.fft.rfft2(rng.standard_normal(shape, np.float32)) * blur, shape)
    return np.asarray(grain / grain.std(), np.float32)
