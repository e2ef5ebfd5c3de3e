"""From one frame of fringes to the products of the `psoct` rig."""

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any

from stokesd.daemon.acquisition import Acquisition, Product
from stokesd.daemon.rigs.psoct.frame import Frame
from stokesd.daemon.rigs.psoct.instrument import Instrument, Need
from stokesd.daemon.rigs.psoct.products import PRODUCTS, Recipe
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
        self._menu = lru_cache(8)(partial(_menu, instrument))
        self.refused: dict[str, str] = {}
        for name, recipe in PRODUCTS.items():
            # In the paper's order, jitter does not cancel.
            steady = (Need.STEADY_STATES,) if recipe.output and settings.order == "input" else ()
            for need in reversed(recipe.needs + steady):
                if need in instrument.lacks:
                    self.refused[name] = instrument.lacks[need]

    def process(self, acquisition: Acquisition, wanted: frozenset[str]) -> Iterator[Product]:
        outputs, products = self._menu(wanted, acquisition.meta.get("scan_step_mm"))
        frame = Frame(self._instrument, acquisition, outputs, self._threads)
        for name, recipe, meta in products:
            yield Product(name, recipe.make(frame), recipe.dims, recipe.unit, meta)


def _menu(
    instrument: Instrument, wanted: frozenset[str], step_mm: float | None
) -> tuple[tuple[str, ...], list[tuple[str, Recipe, dict[str, Any]]]]:
    """What is needed of the local decomposition, and each product with its recipe and `meta`."""
    settings = instrument.settings
    visits = 2 if settings.input_states == "alternating" else 1
    spacing = {"x": step_mm and 1000 * step_mm * visits, "z": settings.pixel_um}
    products = []
    for name, recipe in PRODUCTS.items():
        if name not in wanted:
            continue
        meta: dict[str, Any] = {
            "spacing_um": {dim: size for dim, size in spacing.items() if size},
            "polarization_calibrated": instrument.calibrated,
        }
        if settings.wavelength_nm:
            meta["wavelength_nm"] = settings.wavelength_nm
        if Need.SEPARATION in recipe.needs:
            meta["separation"] = instrument.separation
        if Need.CORRECTION in recipe.needs:
            meta["noise_correction"] = settings.noise_correction
        if name == "optic_axis":
            meta["axis_calibrated"] = instrument.axis_plane is not None
        products.append((name, recipe, meta))
    return tuple(sorted({recipe.output for _, recipe, _ in products if recipe.output})), products
