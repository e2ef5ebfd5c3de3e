"""A spectral-domain interferometer from 510 to 610 nm, with a 12-bit line camera."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stokesd.drivers.kinds import FrameFormat
from stokesd.sim.bench import View
from stokesd.sim.oct.fundus import BIN_UM, reflectance
from stokesd.sim.oct.settings import Fundus, Mirror, OctSimulation

Fields = NDArray[np.complex64]

DEPTH_STEP_UM = 0.5 / (1 / 0.510 - 1 / 0.610)
"""The optical depth that the band resolves, which is about one pixel of an A-line."""

_FULL_SCALE, _REFERENCE_COUNTS = 4095, 2200.0
_COUNTS_PER_ELECTRON, _READ_NOISE_COUNTS = 0.02, 1.5
_MIRROR_VISIBILITY = 0.3
_RING = 4
"""The frames repeat after this many, so that a running bench costs nothing."""


class OctBench:
    def __init__(self, settings: OctSimulation | None = None) -> None:
        self.settings = s = settings or OctSimulation()
        self.format = FrameFormat(
            (s.a_lines, s.samples), "uint16", (0, _FULL_SCALE), {"samples": s.samples}
        )
        self.frame_rate_hz = s.line_rate_hz / s.a_lines
        last = s.samples - 1
        self.wavelength_polynomial_nm = (510.0, 106.0 / last, -5.0 / last**2, -1.0 / last**3)
        """By pixel, lowest power first."""
        self.wavelength_nm = np.polyval(self.wavelength_polynomial_nm[::-1], np.arange(s.samples))
        self._k = 2000 * np.pi / self.wavelength_nm
        band = 2 * (self._k - self._k.min()) / np.ptp(self._k) - 1
        self._dispersion = s.dispersion_rad * (band**2 + 0.2 * band**3)
        self._source = np.exp(-1.1 * (band + 0.1) ** 2) * (1 + 0.03 * np.sin(9 * band))
        self._frames: dict[tuple[int, bool], NDArray[np.uint16]] = {}
        self._fringe = self._analytic(sum(self._fields))

    def with_sample(self, sample: Any, **changes: Any) -> "OctBench":
        """The same instrument, looking at something else."""
        values = {**dict(self.settings), "sample": sample, **changes}
        return OctBench(OctSimulation.model_validate(values))

    def frame(self, view: View) -> NDArray[np.uint16]:
        """A shutter blocks the sample arm only."""
        key = view.index % _RING, view.beam
        if key not in self._frames:
            light = (_REFERENCE_COUNTS * self._source).astype(np.float32)
            rng = np.random.default_rng([self.settings.seed, 2, *key])
            counts = rng.standard_normal(self.format.shape, np.float32) * self._noise(light) + light
            if view.beam:
                counts += (self._fringe * self._jitter(view)).real
            self._frames[key] = np.rint(counts).clip(0, _FULL_SCALE).astype(np.uint16)
            self._frames[key].flags.writeable = False
        return self._frames[key]

    def true_fringes(self, view: View) -> NDArray[np.float32]:
        """`(ballistic or multiple, x, k)`: what each adds to the frame, without noise."""
        return np.stack([(self._analytic(part) * self._jitter(view)).real for part in self._fields])

    @staticmethod
    def _noise(light: Any) -> Any:
        return np.sqrt(_COUNTS_PER_ELECTRON * light + _READ_NOISE_COUNTS**2)

    def _jitter(self, view: View) -> Fields:
        rng = np.random.default_rng([self.settings.seed, 1, view.index % _RING])
        phase = self.settings.phase_jitter_rad * rng.standard_normal((self.settings.a_lines, 1))
        return np.asarray(np.exp(1j * phase), np.complex64)

    @cached_property
    def _depths_um(self) -> NDArray[np.float64]:
        """The optical depths at which the sample has scatterers."""
        sample = self.settings.sample
        if not isinstance(sample, Fundus):
            return np.array([sample.depth_um] if isinstance(sample, Mirror) else [])
        bottom = sample.top_um + sample.refractive_index * sum(sample.thicknesses_um)
        deepest = DEPTH_STEP_UM * self.settings.samples / 2
        return np.arange(sample.top_um, min(bottom, deepest), DEPTH_STEP_UM)

    @cached_property
    def _fields(self) -> tuple[Fields, Fields]:
        """The ballistic and the multiply scattered field `(x, depth)`, in counts."""
        s, sample = self.settings, self.settings.sample
        shape = (s.a_lines, self._depths_um.size)
        if not isinstance(sample, Fundus):
            level = np.full(shape, _MIRROR_VISIBILITY * _REFERENCE_COUNTS, np.complex64)
            return level, np.zeros(shape, np.complex64)
        x_um = (np.arange(s.a_lines) - (s.a_lines - 1) / 2) * s.spacing_um
        power = reflectance(sample, x_um, s.positions, s.photons)
        top = max(power[0, :, :8].mean(), 1e-30)
        # In one pixel of an A-line, a fringe of amplitude A gives n A^2 / 4 over the variance.
        variance = np.mean(self._noise(_REFERENCE_COUNTS * self._source) ** 2 / self._source**2)
        scale = 10 ** (s.snr_db / 10) * 4 * variance / s.samples / top
        bins = (self._depths_um - sample.top_um) / sample.refractive_index / BIN_UM
        amplitude = np.sqrt(scale * power[:, :, bins.astype(int)])
        rng = np.random.default_rng([s.seed, 0])
        blur = s.beam_um / 2.355 / s.spacing_um
        shared = s.multiple_coherence
        multiple = shared**0.5 * _speckle(rng, shape, blur) + (1 - shared) ** 0.5 * _speckle(
            rng, shape, 0
        )
        ballistic = amplitude[0] * _speckle(rng, shape, blur)
        return ballistic.astype(np.complex64), (amplitude[1] * multiple).astype(np.complex64)

    def _analytic(self, field: Any) -> Fields:
        """The fringe whose real part the camera sees. Pixels of finite width fade deep ones."""
        z, k = self._depths_um[:, None], self._k
        phase = ((2 * k * z + self._dispersion) % (2 * np.pi)).astype(np.float32)
        fade = (self._source * np.sinc(z * np.gradient(k) / np.pi)).astype(np.float32)
        return np.asarray(field @ (fade * np.cos(phase) + 1j * (fade * np.sin(phase))))


def _speckle(rng: np.random.Generator, shape: tuple[int, int], blur: float) -> Fields:
    """Of unit power, under a Gaussian beam whose sigma is `blur` A-lines."""
    white = rng.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0] / 2**0.5
    if blur == 0:
        return white
    frequency = np.fft.fftfreq(shape[0])[:, None] + np.arange(-4, 5)
    spectrum = np.exp(-((2 * np.pi * blur * frequency) ** 2)).sum(axis=1, keepdims=True)
    gain = np.sqrt(spectrum / spectrum.mean()).astype(np.float32)
    return np.asarray(np.fft.ifft(np.fft.fft(white, axis=0) * gain, axis=0), np.complex64)
