"""From returned light to the digitizer's words: interference, noise and conversion."""

import numpy as np

from stokesd.sim.psoct.fields import complex_normal
from stokesd.sim.psoct.instrument import MID_SCALE, STEP, Instrument
from stokesd.sim.psoct.polarization import product, retarder
from stokesd.sim.psoct.scene import Array, Reflector
from stokesd.sim.psoct.sweep import Sweep


class Receiver:
    """Works on a few A-lines at a time. Signals are `(channel, state, x, sample)`."""

    def __init__(self, instrument: Instrument) -> None:
        self._instrument = instrument
        self._settings = settings = instrument.settings
        k, n = instrument.k, settings.samples
        self._sweep = Sweep(k, settings.depths)
        self._bins = instrument.bins(np.arange(settings.depths))
        response = instrument.response(self._bins) * instrument.speckle_amplitude
        self._response = response[:, :, None].astype(np.complex64)

        first = instrument.source(k) * np.exp(1j * instrument.dispersion_phase(k))
        second = first * instrument.q_12(k) * np.exp(2j * np.pi * instrument.delay_px * k / n)
        h = np.array([first, second])
        self._carrier = np.array([h, h * instrument.q_hv(k)], np.complex64)[:, :, None]

        density = instrument.noise_density(np.arange(n // 2 + 1))
        self._noise = (settings.noise_counts * np.sqrt(density * n)).astype(np.float32)[:, None]
        self._noise_envelope = instrument.noise_envelope.astype(np.float32)

    def scattered(self, field: Array, jitter: Array) -> Array:
        """`field` is the sample's `(2, 2, x, z)`, and `jitter` is `(state, x)`."""
        response = self._response * self._jitter_phase(self._bins, jitter)
        return self._sweep(self._through_fibres(field) * response)

    def reflected(self, reflector: Reflector, jitter: Array) -> Array:
        instrument = self._instrument
        bins = instrument.bins(np.array([reflector.depth_px]))
        jones = self._through_fibres(
            retarder(reflector.retardation, reflector.axis)[..., None, None]
        )
        amplitude = instrument.specular_amplitude * 10 ** (reflector.snr_db / 20)
        peak = amplitude * jones * instrument.response(bins)[:, :, None]
        wave = np.exp(2j * np.pi * reflector.depth_px * instrument.k / self._settings.samples)
        peak = (peak * self._jitter_phase(bins, jitter)).astype(np.complex64)
        return np.asarray(peak * wave.astype(np.complex64))

    def digitized(self, signals: list[Array], jitter: Array, rng: np.random.Generator) -> Array:
        """`(channel, A-line, sample)` words. Here `jitter` has one value for each A-line."""
        settings = self._settings
        level = self._instrument.baseline(jitter)
        for signal in signals:
            signal *= self._carrier
            if settings.input_states == "alternating":
                level[:, 0::2] += signal.real[:, 0]
                level[:, 1::2] += signal.real[:, 1]
            else:
                level += signal.real[:, 0]
            if settings.input_states == "depth-encoded":
                level += signal.real[:, 1]
        if not settings.noiseless:
            spectrum = complex_normal(rng, 2, jitter.size, settings.samples // 2 + 1) * self._noise
            level += np.fft.irfft(spectrum) * self._noise_envelope
        level *= settings.gain
        level += MID_SCALE + 0.5
        return np.asarray(level.clip(0, 2 * MID_SCALE - 1).astype(np.uint16) * np.uint16(STEP))

    def _through_fibres(self, field: Array) -> Array:
        fibre_out, fibre_in = (
            fibre.astype(np.complex64)[..., None, None]
            for fibre in (self._instrument.fibre_out, self._instrument.fibre_in)
        )
        return product(product(fibre_out, field), fibre_in)

    def _jitter_phase(self, bins: Array, jitter: Array) -> Array:
        """A sweep that starts m samples late turns each bin by 2 pi m bin / n: `(state, x, z)`."""
        turn = (2 * np.pi / self._settings.samples * bins).astype(np.float32)
        phase = jitter.astype(np.float32)[..., None] * turn[:, None]
        return np.asarray(np.cos(phase) + 1j * np.sin(phase))
