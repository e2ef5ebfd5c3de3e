"""Lamp, target, waveplate, tunable filter and camera. The optics are worked in Jones calculus."""

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from stokesd.drivers.kinds import FrameFormat
from stokesd.sim.bench import View
from stokesd.sim.lctf.scene import Array, stokes_of
from stokesd.sim.lctf.settings import LctfSimulation
from stokesd.sim.lctf.targets import stage

_MARGIN = 10
"""Scene beyond the sensor on each side, which shift and blur bring into view."""
_BLUR_PX = 1.0
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(7)


class LctfBench:
    """The instrument's flaws are the same for every target and seed, so one calibration fits."""

    def __init__(self, settings: LctfSimulation) -> None:
        self.settings = settings
        self.frame_rate_hz = settings.frame_rate_hz
        self.format = FrameFormat(settings.shape, "uint16", (0, 2**settings.bits - 1))
        height, width = settings.shape
        self._scene = stage(settings, (height + 2 * _MARGIN, width + 2 * _MARGIN))
        self._per_y = fft.fftfreq(self._scene.shape[0])[:, None]
        self._per_x = fft.rfftfreq(self._scene.shape[1])

        sensor = np.random.default_rng(0).standard_normal((3, height, width), np.float32)
        y, x = np.linspace(-1, 1, height)[:, None], np.linspace(-1, 1, width)
        falloff = 1 - settings.vignetting * (y**2 + x**2) / 2
        self._gain = (falloff * (1 + 0.01 * sensor[0])).astype(np.float32)
        self._offset = settings.offset_counts * (1 + 0.03 * sensor[1])
        self._dark_rate = settings.dark_counts_per_s * np.exp(0.5 * sensor[2])

    def waveplate(self, wavelength_nm: Array) -> tuple[Array, Array]:
        """The true zero and retardance, in degrees."""
        plate, detuning = self.settings, wavelength_nm - 600
        return (
            plate.zero_deg + plate.zero_deg_per_nm * detuning,
            plate.retardance_deg + plate.retardance_deg_per_nm * detuning,
        )

    def lamp(self, time_s: float) -> float:
        """The lamp's brightness, which starts at 1."""
        spans = 10 * np.tanh(time_s / self.settings.lamp_drift_s / 10)
        return float((1 + self.settings.lamp_drift) ** spans)

    def truth(self, wavelength_nm: float) -> NDArray[np.float32]:
        """The `(4, y, x)` Stokes image of this band, relative to the white target."""
        wavelengths, weights = self._passband(wavelength_nm)
        rows = [np.outer(weights / weights.sum(), component) for component in np.eye(4)]
        return np.stack([self._focus(self._scene.seen(wavelengths, row), 0, 0) for row in rows])

    def light(self, view: View) -> NDArray[np.float32]:
        """The counts that the light gives on average."""
        settings = self.settings
        wavelengths, weights = self._passband(view.wavelength_nm)
        scale = settings.brightness_counts_per_s * view.exposure_s * self.lamp(view.time_s)
        sensitivity = scale * weights[:, None] * self._analyzer(wavelengths, view.rotator_deg)
        shift = settings.wedge_px * np.exp(1j * np.radians(view.rotator_deg + 20))
        image = self._focus(self._scene.seen(wavelengths, sensitivity), shift.imag, shift.real)
        image *= self._gain
        return image.clip(min=0)

    def frame(self, view: View) -> NDArray[np.uint16]:
        settings = self.settings
        counts = self._dark_rate * view.exposure_s
        if view.beam:
            counts += self.light(view)
        read = settings.read_noise_electrons / settings.electrons_per_count
        noise = np.random.default_rng([settings.seed, view.index]).standard_normal(
            settings.shape, np.float32
        )
        counts += noise * np.sqrt(counts / settings.electrons_per_count + read**2)
        counts += self._offset + settings.offset_counts_per_s * view.time_s
        frame: NDArray[np.uint16] = np.rint(counts).clip(0, 2**settings.bits - 1).astype(np.uint16)
        return frame

    def _passband(self, centre_nm: float) -> tuple[Array, Array]:
        """Quadrature over a Gaussian passband, weighted by the lamp, filter and sensor together."""
        sigma = self.settings.bandwidth_nm * (centre_nm / 550) ** 2 / 2.355
        wavelengths = centre_nm + sigma * _NODES
        response = np.exp(-(((wavelengths - 650) / 170) ** 2))
        return wavelengths, response * _WEIGHTS / _WEIGHTS.sum()

    def _analyzer(self, wavelengths_nm: Array, rotator_deg: float) -> Array:
        """Half the Stokes vector of the state that the plate turns into the filter's own."""
        zero, retardance = np.radians(self.waveplate(wavelengths_nm))
        axis = np.radians(rotator_deg) + zero
        to_filter = np.radians(self.settings.polarizer_deg) - axis
        fast = np.cos(to_filter) * np.array([np.cos(axis), np.sin(axis)])
        slow = np.sin(to_filter) * np.array([-np.sin(axis), np.cos(axis)])
        return stokes_of(*(fast + np.exp(1j * retardance) * slow)).T / 2

    def _focus(self, image: NDArray[np.float32], dy: float, dx: float) -> NDArray[np.float32]:
        """Blur, move, and crop to the sensor."""
        spectrum = fft.rfft2(image)
        for frequency, shift in ((self._per_y, dy), (self._per_x, dx)):
            exponent = -2 * (np.pi * _BLUR_PX * frequency) ** 2 - 2j * np.pi * frequency * shift
            spectrum *= np.exp(exponent).astype(np.complex64)
        focused: NDArray[np.float32] = fft.irfft2(spectrum, image.shape)
        return focused[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
