"""From a sweep's frames to the products of each band."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from stokesd.daemon.acquisition import Acquisition, Product
from stokesd.daemon.rigs.lctf.bands import Band, Bands
from stokesd.daemon.rigs.lctf.instrument import Instrument
from stokesd.processing.oneshot import Network
from stokesd.processing.polarimetry import polarization
from stokesd.processing.polarimetry.kernels import Floats
from stokesd.processing.polarimetry.rows import reduction
from stokesd.protocol.model import Model

MEASURED = ("stokes", "dop", "dolp", "aolp", "ellipticity", "residual")
ESTIMATED = "estimated_stokes"
_MOSTLY = 0.5


class SweepProcessor:
    """Measures or, given a model, estimates; never both, so that the two cannot be confused."""

    lookback = None

    def __init__(self, instrument: Instrument, threads: int | None) -> None:
        self.instrument = instrument
        self._threads = threads
        self._bands = Bands(instrument)
        self.model: Model | None = None
        self.refused: Mapping[str, str] = {
            ESTIMATED: "it needs `processing.model`, a file made by `stokesd train`"
        }
        if path := instrument.settings.model:
            self.model = Model.load(path)
            try:
                self._network = Network.from_arrays(self.model.arrays)
            except ValueError as error:
                raise ValueError(f"the model {path} is damaged: {error}") from None
            reason = "one shot cannot measure it; take `processing.model` away to sweep the angles"
            self.refused = dict.fromkeys(MEASURED, reason)

    def ensure_possible(self, wavelength_nm: float, angles_deg: Sequence[float]) -> None:
        """Raise ValueError unless these angles give this band's products."""
        instrument = self.instrument
        instrument.response(wavelength_nm)
        rows = instrument.rows(wavelength_nm, angles_deg)
        if self.model is None:
            reduction(rows)
            return
        for angle, row in zip(angles_deg, rows, strict=True):
            self.model.ensure_fits(wavelength_nm, angle, row, instrument.unit)

    def process(self, acquisition: Acquisition, wanted: frozenset[str]) -> Iterator[Product]:
        band = self._bands.add(acquisition.data, acquisition.seq, acquisition.meta)
        if band is None or not wanted:
            return
        made = self._reduce(band, wanted)
        masked = float(np.isnan(made["stokes" if self.model is None else ESTIMATED][0]).mean())
        meta = self._describe(band, masked)
        units = {"aolp": "rad", "ellipticity": "rad"}
        for name, data in made.items():
            if data.ndim == 3:
                dims, unit = ("component", "y", "x"), self.instrument.unit
                yield Product(name, data, dims, unit, meta, band.sources)
            else:
                yield Product(name, data, ("y", "x"), units.get(name, ""), meta, band.sources)

    def _reduce(self, band: Band, wanted: frozenset[str]) -> dict[str, Floats]:
        instrument, images, wavelength_nm = self.instrument, band.images, band.wavelength_nm
        if band.problem:
            names = wanted | {"stokes" if self.model is None else ESTIMATED}
            shapes = {name: (4,) * name.endswith("stokes") + images.shape[1:] for name in names}
            return {name: np.full(shape, np.nan, np.float32) for name, shape in shapes.items()}
        self.ensure_possible(wavelength_nm, band.angles_deg)
        instrument.flatten(images, wavelength_nm)
        instrument.align(images, band.angles_deg)
        floor = instrument.floor_counts / band.shortest_exposure_s
        floor /= instrument.response(wavelength_nm)
        if self.model is None:
            rows = instrument.rows(wavelength_nm, band.angles_deg)
            return polarization(images, rows, wanted, floor=floor, threads=self._threads)
        shot = images.mean(axis=0)
        return {ESTIMATED: np.where(2 * shot > floor, self._network.estimate(shot), np.nan)}

    def _describe(self, band: Band, masked: float) -> dict[str, Any]:
        instrument = self.instrument
        zero, retardance = instrument.plate(band.wavelength_nm)
        applied = {
            "dark": band.dark_subtracted,
            **{step: instrument.has(step) for step in ("white", "waveplate", "shift")},
            "drift": band.lamp_drift is not None,
        }
        problem = band.problem and f"{band.problem}, so the band is masked"
        if not problem and masked > _MOSTLY:
            problem = f"{masked:.0%} of the pixels are saturated or dark"
        meta = {
            "role": "band",
            "angles_deg": band.angles_deg,
            "polarizer_deg": instrument.settings.polarizer_deg,
            "zero_deg": zero,
            "retardance_deg": retardance,
            "lamp_drift": band.lamp_drift,
            "corrections": [name for name, done in applied.items() if done],
            "masked_fraction": masked,
            "problem": problem or band.doubt,
        }
        return meta | ({"model": self.model.trained.architecture} if self.model else {})
