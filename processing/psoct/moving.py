"""The moving-window kernel, prepared once for any number of fields."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stokesd.processing.psoct import checks
from stokesd.processing.psoct.kernel import moving_window, noise_planes, scratch_for
from stokesd.processing.psoct.layout import Plan
from stokesd.processing.psoct.results import Polarimetry, allocate, work_for
from stokesd.processing.threads import over_rows

MIN_SNR_DB = 3.0

_IDENTITY = np.eye(2, dtype=np.complex64)[None]
_PIXELS_WORTH_A_THREAD = 2**15


class MovingWindow:
    """For checked fields (x, z, 2, 2) of one `shape` (x, z). Threads may share it.

    `names` are the outputs, and `settings` are fields of `Plan`.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        names: tuple[str, ...],
        window: tuple[int, int],
        noise: NDArray[np.float64] | None,
        min_snr_db: float,
        **settings: Any,
    ) -> None:
        if not min_snr_db < 200:
            raise ValueError(f"min_snr_db must be a number below 200, not {min_snr_db}")
        lines, depths = self._shape = shape[:2]
        self._names = names
        window_x, window_z = checks.as_window(window)
        plan = Plan(**work_for(names), **settings)
        snr = 10 ** (min_snr_db / 10)
        self._plan = plan._replace(
            window_x=min(window_x, 2 * lines + 1),
            window_z=min(window_z, 2 * depths + 1),
            noise_unit=0.0 if noise is None else float(noise.max(initial=0)),
            subtract_noise=not plan.noise_entropy,
            states=plan.states or plan.noise_entropy,
            groups=3 if plan.noise_entropy or plan.threshold > 0 or "snr" in names else 2,
            # A product of two matrices with this SNR has a lower one.
            min_signal_to_noise=float(snr * snr / (2 * snr + 1) if plan.separation else snr),
        )
        self._noise = noise_planes(np.empty((depths, 0)) if noise is None else noise, self._plan)

    def __call__(
        self,
        field: NDArray[np.complex64],
        threads: int | None,
        reference: NDArray[np.complex64] = _IDENTITY,
    ) -> Polarimetry:
        # The kernel reads by address.
        assert field.shape == (*self._shape, 2, 2)
        assert field.dtype == np.complex64
        assert field.flags.c_contiguous
        lines, depths = self._shape
        arrays, targets = allocate(self._names, self._shape)

        def work(start: int, stop: int) -> None:
            inputs = field.ctypes.data, lines, depths, self._noise, reference
            moving_window(*inputs, targets, self._plan, start, stop, scratch_for(self._plan))

        if field.size:
            over_rows(work, lines, threads, grain=1, least=_PIXELS_WORTH_A_THREAD // depths + 1)
        return Polarimetry(arrays)
