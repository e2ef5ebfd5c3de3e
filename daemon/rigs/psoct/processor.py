"""From one frame of fringes to the products of the `psoct` rig."""

from collections.abc import Iterator
from typing import Any

from stokesd.daemon.acquisition import Acquisition, Product
from stokesd.daemon.rigs.psoct.frame import Frame
from stokesd.daemon.rigs.psoct.instrument import Instrument, Need
from stokesd.daemon.rigs.psoct.products import PRODUCTS
from stokesd.daemon.rigs.psoct.settings import PsOctProcessing
from stokesd.drivers.kinds import FrameFormat
from stokesd.protocol import Calibration


class PsOctProcessor:
    lookback = 0

    def __init__(
        self,
        settings: PsOctProcessing,
        format: FrameFormat,
        calibration: Calibration | None,
        threads: int | None,
    ) -> None:
        self._instrument = instrument = Instrument(settings, format, calibration)
        self._threads = threads
        self.refused: dict[str, str] = {}
        for name, recipe in PRODUCTS.items():
            # In the paper's order, jitter does not cancel.
            steady = (Need.STEADY_STATES,) if recipe.output and settings.order == "input" else ()
            for need in reversed(recipe.needs + steady):
                if need in instrument.lacks:
                    self.refused[name] = instrument.lacks[need]

    def process(self, acquisition: Acquisition, wanted: frozenset[str]) -> Iterator[Product]:
        recipes = {name: recipe for name, recipe in PRODUCTS.items() if name in wanted}
        outputs = {recipe.output for recipe in recipes.values() if recipe.output}
        frame = Frame(self._instrument, acquisition, sorted(outputs), self._threads)
        common = self._meta(acquisition)
        for name, recipe in recipes.items():
            meta = dict(common)
            if Need.SEPARATION in recipe.needs:
                meta["separation"] = self._instrument.separation
            if Need.CORRECTION in recipe.needs:
                meta["noise_correction"] = frame.settings.noise_correction
            if name == "optic_axis":
                meta["axis_calibrated"] = self._instrument.axis_plane is not None
            yield Product(name, recipe.make(frame), recipe.dims, recipe.unit, meta)

    def _meta(self, acquisition: Acquisition) -> dict[str, Any]:
        settings = self._instrument.settings
        visits = 2 if settings.input_states == "alternating" else 1
        step_mm = acquisition.meta.get("scan_step_mm")
        spacing = {"x": step_mm and 1000 * step_mm * visits, "z": settings.pixel_um}
        return {
            "spacing_um": {dim: size for dim, size in spacing.items() if size},
            "polarization_calibrated": self._instrument.calibrated,
            **({"wavelength_nm": settings.wavelength_nm} if settings.wavelength_nm else {}),
        }
