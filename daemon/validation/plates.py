"""Static plates, of which one pixel of the front and one of the back are measured (section 3)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stokesd.daemon.validation.study import Array
from stokesd.processing import psoct
from stokesd.sim.psoct.polarization import random_fibre, retarder

RETARDATIONS = {"glass": 0.0, "EWP": 1.35, "QWP": np.pi}
"""Double-pass."""


def gaussian(rng: np.random.Generator, *shape: int) -> Array:
    """Circular, with unit power."""
    return rng.normal(0, np.sqrt(0.5), (*shape, 2)).view(np.complex128)[..., 0]


@dataclass(frozen=True)
class Plates:
    """The noise-free Jones matrices (trial, 2, 2) of both surfaces, with unit power per element."""

    front: Array
    back: Array

    @classmethod
    def through_fibres(cls, rng: np.random.Generator, retardation: float, axes: Array) -> "Plates":
        """One trial for each of `axes`. All look through the same random fibres."""
        before, after = random_fibre(rng), np.sqrt(2) * random_fibre(rng)
        back = after @ np.moveaxis(retarder(retardation, axes), -1, 0) @ before
        return cls(np.broadcast_to(after @ before, back.shape), back)

    @classmethod
    def joined(cls, parts: list["Plates"]) -> "Plates":
        return cls(
            *(
                np.concatenate(side)
                for side in zip(*((p.front, p.back) for p in parts), strict=True)
            )
        )

    def measured(self, rng: np.random.Generator, lines: int, snr_db: Any) -> "Measurement":
        """A-lines with random phases and white noise. `snr_db` may differ by trial."""
        clean = np.concatenate([self.front, self.back])
        noise = np.tile(np.broadcast_to(10 ** (-np.asarray(snr_db) / 10), len(self.front)), 2)
        noise = noise[:, None, None]
        phases = np.exp(2j * np.pi * rng.random((lines, len(clean), 1, 1)))
        field = clean * phases + np.sqrt(noise) * gaussian(rng, lines, *clean.shape)
        return Measurement(field.astype(np.complex64), noise)


@dataclass(frozen=True)
class Measurement:
    """A field in which depth t is the front of trial t, and the second half holds the backs."""

    field: Array
    noise: Array

    def first(self, lines: int) -> "Measurement":
        return Measurement(self.field[:lines], self.noise)

    def local(self, *outputs: str, **options: Any) -> psoct.Polarimetry:
        """From all A-lines together, with one value for each trial."""
        return self._pooled(self.field.shape[1] // 2, outputs, options)

    def front(self, *outputs: str, **options: Any) -> psoct.Polarimetry:
        """The same, from the cumulative matrix of the front alone."""
        return self._pooled(None, outputs, options)

    def effective_snr_db(self) -> Array:
        trials, window = self.field.shape[1] // 2, (2 * len(self.field), 1)
        snr = psoct.effective_snr(self.field, self.noise, separation=trials, window=window)
        return snr[0, trials // 2 :][:trials]

    def _pooled(
        self, separation: int | None, outputs: tuple[str, ...], options: Any
    ) -> psoct.Polarimetry:
        images = psoct.cloude_pottier(
            self.field,
            separation=separation,
            window=(2 * len(self.field), 1),
            min_snr_db=-30,
            outputs=outputs,
            **options,
        )
        first = (separation or 0) // 2
        trials = slice(first, first + self.field.shape[1] // 2)
        return psoct.Polarimetry({name: image[..., 0, trials] for name, image in images.items()})


def table_1(trials: int) -> dict[str, Plates]:
    """The paper's six settings: each plate with balanced and with unbalanced elements."""
    settings = {}
    for label, plate, back_deg, axis_deg in (
        ("(a) glass, balanced", "glass", 45, 0),
        ("(b) glass, unbalanced", "glass", 5, 0),
        ("(c) EWP, balanced", "EWP", 45, 0),
        ("(d) EWP, unbalanced", "EWP", 3.5, 45),
        ("(e) QWP, balanced", "QWP", 45, 0),
        ("(f) QWP, unbalanced", "QWP", 85.5, 22.5),
    ):
        cos, sin = np.cos(np.radians(back_deg)), np.sin(np.radians(back_deg))
        back = np.sqrt(2) * np.array([[cos, -sin], [sin, cos]])
        front = retarder(-RETARDATIONS[plate], np.radians(axis_deg)) @ back
        settings[label] = Plates(*(np.broadcast_to(m, (trials, 2, 2)) for m in (front, back)))
    return settings
