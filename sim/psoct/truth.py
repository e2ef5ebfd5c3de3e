"""What a frame was made from. Maps are `(x, z)`, like the products that they are compared with."""

from functools import cached_property

import numpy as np

from stokesd.sim.psoct.fields import one_way, pixel_retardation, returned_power
from stokesd.sim.psoct.instrument import Instrument
from stokesd.sim.psoct.polarization import (
    SCATTERING_BASIS,
    adjugate,
    entropy_of,
    product,
    transposed,
)
from stokesd.sim.psoct.samples import uniform_medium
from stokesd.sim.psoct.scene import Array, Scene


class Truth:
    """The maps describe the scattering medium; specular surfaces are listed in `reflectors`."""

    def __init__(self, instrument: Instrument, scene: Scene, jitter: Array) -> None:
        self._instrument = instrument
        settings = instrument.settings
        empty = np.zeros((settings.depths, settings.positions), np.uint8)
        self._medium = medium = scene.medium or uniform_medium((), empty)
        self.reflectors = scene.reflectors
        self.jitter_samples = jitter
        """One value for each A-line."""
        self.names = medium.names
        self.labels: Array = medium.labels.T
        """Indices into `names`; 0 is empty."""
        self.birefringence: Array = medium.birefringence.T
        self.retardation_per_px: Array = pixel_retardation(medium, settings).T
        """Double-pass, from each pixel to the next."""
        self.axis: Array = medium.axis.T
        """Of the fast axis in the sample's own frame, with no fibre or layer above it."""
        self.attenuation_per_mm: Array = medium.attenuation_per_mm.T

    def mask(self, name: str) -> Array:
        return np.asarray(self.labels == self.names.index(name))

    @cached_property
    def _path(self) -> Array:
        return one_way(self._medium, self._instrument.settings).astype(np.complex128)

    @cached_property
    def jones(self) -> Array:
        """`(x, z, 2, 2)`: the round trip through fibres and sample, without speckle or loss."""
        trip = product(transposed(self._path), self._path).transpose(3, 2, 0, 1)
        return np.asarray(self._instrument.fibre_out @ trip @ self._instrument.fibre_in)

    @cached_property
    def snr_db(self) -> Array:
        """Mean signal over mean noise of the measured elements; minus infinity where empty."""
        instrument, settings = self._instrument, self._instrument.settings
        states = slice(1 if settings.input_states == "single" else 2)
        share = self._medium.cross_share
        down = product(self._path, instrument.fibre_in[..., None, None])
        up = product(instrument.fibre_out[..., None, None], transposed(self._path))
        elements = sum(
            power * np.abs(product(up, product(basis[..., None, None], down))) ** 2
            for basis, power in zip(SCATTERING_BASIS, (1 - 2 * share, share, share), strict=True)
        )
        signal = 2 * instrument.signal_power() * np.transpose(elements, (3, 2, 0, 1))
        ratio = signal[..., states].mean((2, 3)) / instrument.noise_power()[..., states].mean(
            (1, 2)
        )
        with np.errstate(divide="ignore"):
            return np.asarray(10 * np.log10(ratio * returned_power(self._medium, settings).T))

    def local_retardation(self, separation: int) -> Array:
        """Double-pass, in [0, pi], between depths `z - separation // 2` and that plus `separation`.

        NaN unless both depths scatter.
        """
        valid, between, _, _ = self._pairs(separation)
        trip = product(transposed(between), between)
        half_turn = np.arccos((trip[0, 0] + trip[1, 1]) / 2).real
        return self._image(valid, 2 * np.minimum(half_turn, np.pi - half_turn))

    def local_entropy(self, separation: int) -> Array:
        """Of the noise-free local Jones matrix, over unlimited independent scatterers.

        The expectation is exact: every pair of scattering channels adds one outer product.
        """
        valid, between, upper, lower = self._pairs(separation)
        shares = self._medium.cross_share.ravel().astype(float)
        mixed = (shares[upper] > 0) | (shares[lower] > 0)
        upper, lower, between = upper[mixed], lower[mixed], between[..., mixed]
        path = self._path.reshape(2, 2, -1)

        def channels(pixels: Array) -> list[Array]:
            p = shares[pixels]
            amplitudes = np.sqrt([1 - 2 * p, p, p])
            return [
                product(transposed(path[..., pixels]), basis[..., None]) * amplitude
                for basis, amplitude in zip(SCATTERING_BASIS, amplitudes, strict=True)
            ]

        above = [product(between, adjugate(c)) for c in channels(upper)]
        vectors = np.array([product(b, a).reshape(4, -1) for b in channels(lower) for a in above]).T
        entropy = np.zeros(mixed.size)
        entropy[mixed] = entropy_of(np.linalg.eigvalsh(vectors @ vectors.conj().swapaxes(1, 2)))
        return self._image(valid, entropy)

    def _pairs(self, separation: int) -> tuple[Array, Array, Array, Array]:
        """Pixels whose two depths scatter; the one-way matrix between those; their flat indices."""
        labels = self._medium.labels
        if not 0 < separation < len(labels):
            raise ValueError(f"the separation must lie between 1 and {len(labels) - 1} pixels")
        width = labels.shape[1]
        upper = np.flatnonzero((labels[:-separation] > 0) & (labels[separation:] > 0))
        lower = upper + separation * width
        path = self._path.reshape(2, 2, -1)
        between = product(path[..., lower], adjugate(path[..., upper]))
        return upper + separation // 2 * width, between, upper, lower

    def _image(self, pixels: Array, values: Array) -> Array:
        image = np.full(self._medium.labels.shape, np.nan)
        image.flat[pixels] = values
        return image.T
