"""One acquisition on its way to products. Each stage runs at most once, and only if asked."""

from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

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
        outputs: Iterable[str],
        threads: int | None,
    ) -> None:
        """`outputs` are all that will be asked of `local`."""
        self.instrument, self.settings, self.threads = instrument, instrument.settings, threads
        self._acquisition, self._outputs = acquisition, tuple(outputs)

    @_Stage
    def field(self) -> NDArray[np.complex64]:
        plan, raw = self.instrument.plan, self._acquisition.data
        raw = in_state_order(raw, self._acquisition.meta, self.settings.input_states)
        field = plan.field(raw, threads=self.threads)
        field[:, plan.sound_depths :] = np.nan
        return field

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
        settings = self.settings
        return self.decomposed(
            self.instrument.separation,
            self._outputs,
            order=settings.order,
            weighting=settings.weighting,
            axis_plane=self.instrument.axis_plane,
        )

    def decomposed(
        self, separation: int | None, outputs: tuple[str, ...], **options: Any
    ) -> psoct.Polarimetry:
        settings, (field, noise) = self.settings, self._filtered
        threshold = None
        if settings.threshold_snr_db is not None and noise is not None:
            floor = np.median(noise.sum(axis=(1, 2)))
            threshold = float(floor * 10 ** (settings.threshold_snr_db / 10))
        step_mm = self._acquisition.meta.get("scan_step_mm")
        return psoct.cloude_pottier(
            field,
            separation=separation,
            window=settings.window,
            noise=None if settings.noise_correction == "none" else noise,
            noise_method="entropy" if settings.noise_correction == "paper" else "covariance",
            small_sample=settings.small_sample,
            correlation=self.instrument.correlation(step_mm),
            min_snr_db=settings.min_snr_db,
            threshold=threshold,
            outputs=outputs,
            threads=self.threads,
            **options,
        )

    @_Stage
    def _filtered(self) -> tuple[NDArray[np.complex64], NDArray[np.float32] | None]:
        window = self.settings.coherent_filter
        if window is None:
            return self.field, self.noise
        field = psoct.coherent_filter(self.field, window, threads=self.threads)
        gain = self.instrument.filter_gain(window)
        return field, None if self.noise is None else self.noise * gain
