"""The interferometer and its faults, which depend on the settings and the seed alone."""

import numpy as np
from numpy.polynomial.legendre import legval
from numpy.polynomial.polynomial import polyval

from stokesd.sim.psoct.polarization import random_fibre, retarder
from stokesd.sim.psoct.scene import Array
from stokesd.sim.psoct.settings import FixedLine, PsOctSimulation

STEP = 16
"""One step of the 12-bit converter, in the 16-bit words that it fills from the left."""
MID_SCALE = 2048


class Instrument:
    """Curves over wavenumber take `k`, which counts samples of an ideal, linear sweep.

    Curves over depth take the bin of the fringe's transform, where state 2 is `delay_px` deeper.
    """

    def __init__(self, settings: PsOctSimulation) -> None:
        self.settings = settings
        rng = np.random.default_rng([settings.seed, 0])
        self.fibre_in, self.fibre_out = self._fibres(rng)
        fraction = rng.uniform(0.2, 0.45)
        self.delay_px = 0.0
        if settings.input_states == "depth-encoded":
            self.delay_px = settings.delay_px or settings.samples / 4 + fraction

        def signed(*shape: int) -> Array:
            return np.asarray(rng.uniform(0.6, 1, shape) * rng.choice((-1, 1), shape))

        self._cubic_sweep, self._cubic_dispersion = 0.3 * signed(2)
        # Polynomials for the logarithms of qHV and q12, and of V's and both receivers' responses.
        falling = np.array([1, 0.8, 0.6, 0.3])
        self._spectral, self._electrical = falling * (1j * signed(2, 2, 4) + 0.08 * signed(2, 2, 4))
        self._unbalance = signed(2)
        self._ripple_phase = rng.uniform(0, 2 * np.pi, 2)
        self._line_phase = rng.uniform(0, 2 * np.pi, (101, 2))
        reference = FixedLine(depth_px=0.243 * settings.samples, snr_db=45)
        self.fixed_lines = settings.fixed_pattern + (reference,) * settings.reference_line

        index = np.arange(settings.samples, dtype=float)
        t, cubic = self._centred(index), self._cubic_sweep
        bend = ((1 - abs(cubic)) * (t**2 - 1) + cubic * (t**3 - t)) / 2
        self.k: Array = index + settings.sweep_nonlinearity * bend * index[-1] / 2
        """The wavenumber at which each sample is taken."""
        self.resampling: Array = np.interp(index, self.k, index)
        """The fractional sample indices that are evenly spaced in wavenumber."""
        self.dispersion: Array = -self.dispersion_phase(index)
        """Multiplying resampled fringes by `exp(1j * dispersion)` sharpens positive depths."""

        window = np.hanning(settings.samples)
        seen = window * self.source(index)
        # The phase of q12 gets no overall slope, which would only be more delay.
        slope = np.polyfit(t, polyval(t, self._spectral[1].imag), 1, w=seen)[0]
        self._spectral[1, 1] -= 1j * slope
        # Unit noise gives `window @ window` in each bin; a real fringe puts half of its amplitude
        # there; and a unitary matrix has a mean power of 1/2 in its elements.
        self.unit_power = float(window @ window) * settings.noise_counts**2
        self.speckle_amplitude = float(np.sqrt(8 * self.unit_power / (seen @ seen) / index.size))
        self.specular_amplitude = float(np.sqrt(8 * self.unit_power) / seen.sum())
        """Amplitudes, in converter steps, that give an SNR of 1."""
        light = self.source(self.k) / np.average(self.source(self.k), weights=window**2)
        self.noise_envelope: Array = np.sqrt(1 + settings.shot_noise_share * (light - 1))
        """Shot noise follows the source's spectrum, and the detector's own noise does not."""

    def _fibres(self, rng: np.random.Generator) -> tuple[Array, Array]:
        fibre_in, fibre_out = random_fibre(rng), random_fibre(rng)
        circular = np.array([[1, 1j], [1j, 1]]) / np.sqrt(2)
        if self.settings.fibres != "random":
            fibre_in = np.eye(2, dtype=complex)
            fibre_out = fibre_in
        if self.settings.fibres == "balanced":
            fibre_out = retarder(np.pi / 2, np.pi / 4)
        # An instrument with one input state is adjusted to light the sample circularly.
        return circular if self.settings.input_states == "single" else fibre_in, fibre_out

    def _centred(self, k: Array) -> Array:
        return np.asarray(2 * k / (self.settings.samples - 1) - 1)

    def source(self, k: Array) -> Array:
        return np.asarray(0.5 ** ((self._centred(k) / self.settings.bandwidth) ** 2))

    def dispersion_phase(self, k: Array) -> Array:
        t = self._centred(k)
        return np.asarray(self.settings.dispersion_rad * (t**2 + self._cubic_dispersion * t**3))

    def q_hv(self, k: Array) -> Array:
        """What multiplies the V channel."""
        return self._mismatch(k, self._spectral[0])

    def q_12(self, k: Array) -> Array:
        """What multiplies the second input state, besides the linear phase of its delay."""
        return self._mismatch(k, self._spectral[1])

    def _mismatch(self, k: Array, coefficients: Array) -> Array:
        logarithm = polyval(self._centred(k), coefficients)
        return np.asarray(np.exp(self.settings.spectral_mismatch_rad * logarithm))

    def response(self, bins: Array) -> Array:
        """Roll-off times the receivers' responses: `(channel, *bins.shape)`."""
        f = np.abs(bins) / (self.settings.samples / 2)
        v_only, both = (
            legval(np.minimum(2 * f - 1, 1), c) - legval(-1, c) for c in self._electrical
        )
        gain = np.exp(self.settings.depth_mismatch_rad * np.array([both / 2, both / 2 + v_only]))
        gain = np.where(bins < 0, gain.conj(), gain)
        return np.asarray(gain * 10 ** (-self.settings.roll_off_db * f**2 / 20))

    def noise_density(self, bins: Array) -> Array:
        """Noise power relative to `noise_counts`: `(channel, *bins.shape)`."""
        f = np.abs(bins) / (self.settings.samples / 2)
        decibels = self.settings.noise_slope_db * ((1 - f) ** 2 - 0.25)
        imbalance = self.settings.noise_imbalance_db / 2
        return np.asarray(10 ** (np.array([decibels - imbalance, decibels + imbalance]) / 10))

    def bins(self, depth_px: Array) -> Array:
        """Where depths appear in the transform: `(state, *depth_px.shape)`."""
        return np.array([depth_px, depth_px + self.delay_px])

    def signal_power(self) -> Array:
        """`(z, 2, 2)`: what a scatterer of 0 dB gives if it lights all four elements equally."""
        settings, k = self.settings, np.arange(self.settings.samples)
        one = np.ones(k.size)
        q = np.array([one, self.q_hv(k)])[:, None] * np.array([one, self.q_12(k)])
        gain = np.abs(self.response(self.bins(np.arange(settings.depths)))) ** 2
        gain *= np.average(np.abs(q) ** 2, -1, (np.hanning(k.size) * self.source(k)) ** 2)[
            ..., None
        ]
        return np.asarray(np.moveaxis(gain, -1, 0) * self.unit_power * (settings.gain * STEP) ** 2)

    def noise_power(self) -> Array:
        """`(z, 2, 2)`: the noise of a Hann-windowed, unscaled transform of the 16-bit words."""
        settings = self.settings
        density = self.noise_density(self.bins(np.arange(settings.depths))) * settings.gain**2
        rounding = 1 / 12 / settings.noise_counts**2
        power = (density * (not settings.noiseless) + rounding) * self.unit_power * STEP**2
        return np.asarray(np.moveaxis(power, -1, 0))

    def baseline(self, jitter: Array) -> Array:
        """`(channel, x, sample)` converter steps about mid-scale that need no sample."""
        k, settings = self.k, self.settings
        ripple = 1 + 0.2 * np.cos(np.pi * self._centred(k) + self._ripple_phase[:, None])
        smooth = settings.background * MID_SCALE * self._unbalance[:, None] * ripple
        source = self.source(k)
        shapes = [smooth * source, np.gradient(smooth * source, axis=1)]
        weights = [np.ones_like(jitter), jitter]
        for line, phase in zip(self.fixed_lines, self._line_phase, strict=False):
            turn = 2 * np.pi * line.depth_px / settings.samples
            amplitude = self.specular_amplitude * 10 ** (line.snr_db / 20) / np.sqrt(2)
            fringe = amplitude * source * np.exp(1j * (turn * k + phase[:, None]))
            shapes += [fringe.real, fringe.imag]
            weights += [np.cos(turn * jitter), -np.sin(turn * jitter)]
        lit = np.stack(shapes, 1).astype(np.float32)
        return np.asarray(np.stack(weights, 1).astype(np.float32) @ lit)
