"""The instrument as settings and calibration describe it, band by band."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stokesd.daemon.rigs.lctf.settings import LctfProcessing
from stokesd.drivers.kinds import FrameFormat
from stokesd.processing.polarimetry import analyzer_rows
from stokesd.processing.polarimetry.kernels import Floats
from stokesd.processing.polarimetry.radiometry import Dark
from stokesd.processing.polarimetry.shift import undo_shift, wedge_shift
from stokesd.protocol import Calibration

_BEYOND_NM = 1.0
"""How far outside its calibrated bands a filter may read back."""


class Instrument:
    """A calibration may hold any of these groups of arrays:

    - `dark_offset`, `dark_rate`: `(y, x)`, in counts and counts a second
    - `white_nm`, `response` (counts a second for S0 = 1), `flat`: `(band,)` and `(band, y, x)`
    - `plate_nm`, `fast_axis_deg` (from the polarizer, at a rotator angle of 0), `retardance_deg`
    - `wedge_px`: `(2, 2)`
    """

    def __init__(
        self, settings: LctfProcessing, format: FrameFormat, calibration: Calibration | None
    ) -> None:
        self.settings = settings
        self.format = format
        self.calibration = calibration or Calibration("lctf")
        self._arrays = arrays = self.calibration.arrays
        self._check_arrays()
        patch = settings.reference_patch
        if patch and (patch.y[1] > format.shape[0] or patch.x[1] > format.shape[1]):
            raise ValueError(f"reference_patch lies outside the frame, which is {format.shape}")
        self.saturation = settings.saturation_counts or (format.clip[1] if format.clip else None)
        self.floor_counts = settings.dark_fraction * (self.saturation or 0)
        self.dark = Dark(arrays["dark_offset"], arrays["dark_rate"]) if self.has("dark") else None
        self.unit = "relative to white" if self.has("white") else "counts/s"

    def has(self, step: str) -> bool:
        """Whether the results of this calibration step are in force."""
        return next(iter(self._groups()[step])) in self._arrays

    def plate(self, wavelength_nm: float) -> tuple[float, float]:
        """The fast axis at a rotator angle of 0, and the retardance, in degrees."""
        if not self.has("waveplate"):
            return self.settings.zero_deg, self.settings.retardance_deg
        axis, retardance = (
            float(self._between("plate_nm", name, wavelength_nm))
            for name in ("fast_axis_deg", "retardance_deg")
        )
        return self.settings.polarizer_deg + axis, retardance

    def rows(self, wavelength_nm: float, rotator_deg: ArrayLike) -> NDArray[np.float64]:
        zero, retardance = self.plate(wavelength_nm)
        return analyzer_rows(np.add(rotator_deg, zero), self.settings.polarizer_deg, retardance)

    def response(self, wavelength_nm: float) -> float:
        """The counts a second that make one `unit`."""
        if not self.has("white"):
            return 1.0
        return float(self._between("white_nm", "response", wavelength_nm))

    def flatten(self, images: Floats, wavelength_nm: float) -> None:
        """Turn count rates into `unit`, in place."""
        if self.has("white"):
            flat = self._between("white_nm", "flat", wavelength_nm)
            images /= flat * np.float32(self.response(wavelength_nm))

    def align(self, images: Floats, rotator_deg: ArrayLike) -> None:
        """Undo the shift of each image, in place."""
        if self.has("shift"):
            shifts = wedge_shift(self._arrays["wedge_px"], rotator_deg)
            for image, shift in zip(images, shifts, strict=True):
                image[:] = undo_shift(image, shift)

    def _between(self, bands: str, name: str, wavelength_nm: float) -> Any:
        known, values = self._arrays[bands], self._arrays[name]
        if not known[0] - _BEYOND_NM <= wavelength_nm <= known[-1] + _BEYOND_NM:
            step = "white" if bands == "white_nm" else "waveplate"
            raise ValueError(
                f"{wavelength_nm:g} nm is outside the calibration, whose step {step!r} covers "
                f"{known[0]:g} to {known[-1]:g} nm. Repeat that step with these wavelengths"
            )
        below, part = divmod(float(np.interp(wavelength_nm, known, range(len(known)))), 1)
        lower = values[int(below)]
        return lower + part * (values[int(below) + 1] - lower) if part else lower

    def _groups(self) -> dict[str, dict[str, tuple[int, ...]]]:
        white, plate = ((np.size(self._arrays.get(key, 0)),) for key in ("white_nm", "plate_nm"))
        image = self.format.shape
        return {
            "dark": {"dark_offset": image, "dark_rate": image},
            "white": {"white_nm": white, "response": white, "flat": white + image},
            "waveplate": {"plate_nm": plate, "fast_axis_deg": plate, "retardance_deg": plate},
            "shift": {"wedge_px": (2, 2)},
        }

    def _check_arrays(self) -> None:
        for step, shapes in self._groups().items():
            if self._arrays.keys().isdisjoint(shapes):
                continue
            for name, shape in shapes.items():
                found = self._arrays[name].shape if name in self._arrays else "missing"
                if found != shape:
                    raise ValueError(
                        f"the calibration's {name} should be {shape} and is {found}. If the "
                        f"camera's region has changed, calibrate {step!r} again"
                    )
                if name.endswith("_nm") and not (np.diff(self._arrays[name]) > 0).all():
                    raise ValueError(f"the calibration's {name} must ascend")
