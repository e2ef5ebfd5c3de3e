"""One acquisition on its way to products. Each stage runs at most once, and only if asked."""

from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from stokesd.daemon.acquisition import Acquisition
from stokesd.daemon.calibration.stored import in_state_order
from stokesd.daemon.rigs.psoct.instrument import Instrument
from stokesd.processing import psoct

T = TypeVar("T")

_MOST_COHERENCE = 0.03


class _Stage(Generic[T]):
    """`cached_property`, without the lock that makes all frames take turns in Python 3.11."""

    def __init__(self, make: Callable[["Frame"], T]) -> None:
        self._make = make

    def __get__(self, frame: "Frame", owner: object) -> T:
        result = vars(frame)[self._make.__name__] = self._make(frame)
        return result


class Frame:
    def __init__(
        self,
        instrument: Instrument,
        acquisition: Acquisition,
        outputs: tuple[str, ...],
        threads: int | None,
    ) -> None:
        """`outputs` are all that will be asked of `local`."""
        self.instrument, self.settings, self.threads = instrument, instrument.settings, threads
        self._acquisition, self._outputs = acquisition, outputs

    @_Stage
    def field(self) -> NDArray[np.complex64]:
        plan, raw = self.instrument.plan, self._acquisition.data
        raw = in_state_order(raw, self._acquisition.meta, self.settings.input_states)
        return plan.field(raw, only_sound=True, threads=self.threads)

    @_Stage
    def intensity(self) -> NDArray[np.float32]:
        return psoct.intensity(self.field, threads=self.threads)

    @_Stage
    def noise(self) -> NDArray[np.float32] | None:
        if not self.settings.noise_depths:
            return self.instrument.noise
        empty = self.field[:, slice(*self.settings.noise_depths)]
        power = (np.abs(empty) ** 2).mean(axis=0, dtype=float)
        # Light reaches H and V in step, and noise does not. Medians pass over fixed lines.
        shared = np.abs((empty[:, :, 0] * empty[:, :, 1].conj()).mean(axis=0)) ** 2
        coherence = np.median(shared / (power.prod(axis=1) + 1e-300))
        if not coherence < _MOST_COHERENCE + 3 / len(empty):
            raise ValueError("processing.noise_depths: these depths hold signal; name others")
        return self.instrument.scaled_noise(power)

    @_Stage
    def attenuation(self) -> NDArray[np.float32]:
        assert self.settings.pixel_um
        assert self.noise is not None
        pixel_mm = self.settings.pixel_um / 1000
        depth = np.arange(len(self.noise)) * pixel_mm / (self.settings.roll_off_6db_mm or np.inf)
        gain = (10 ** (0.6 * np.minimum(depth, 4) ** 2)).astype(np.float32)
        return psoct.attenuation(
            self.intensity * gain,
            pixel_mm=pixel_mm / self.settings.refractive_index,
            noise=self.noise.sum(axis=(1, 2)) * gain,
            threads=self.threads,
        )

    @_Stage
    def local(self) -> psoct.Polarimetry:
        return self.decomposed(self._outputs, local=True)

    def decomposed(self, outputs: tuple[str, ...], *, local: bool) -> psoct.Polarimetry:
        """Of the local Jones matrices, or of those measured."""
        field, noise = self._filtered
        step_mm = self._acquisition.meta.get("scan_step_mm")
        prepared = self.instrument.decomposer(field.shape, outputs, local, step_mm, noise)
        return prepared(field, self.threads)

    @_Stage
    def _filtered(self) -> tuple[NDArray[np.complex64], NDArray[np.float32] | None]:
        window = self.settings.coherent_filter
        if window is None:
            return self.field, self.noise
        field = psoct.coherent_filter(self.field, window, threads=self.threads)
        gain = self.instrument.filter_gain(window)
        return field, None if self.noise is None else self.noise * gain
