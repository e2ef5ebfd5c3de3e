"""What flows from a source through a processor: the one path of live, replayed and offline data."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from stokesd.drivers.kinds import FrameFormat
from stokesd.protocol import Calibration, Header


@dataclass(frozen=True)
class Product:
    """A named array. It is sent without a copy, so nobody writes to `data` afterwards."""

    name: str
    data: NDArray[Any]
    dims: tuple[str, ...]
    unit: str = ""
    meta: Mapping[str, Any] = field(default_factory=dict)
    """Plain values, laid over the acquisition's. `spacing_um` maps dimensions to pixel sizes."""
    sources: tuple[int, ...] = ()
    """The `seq` of every acquisition in it, if there are several."""

    def on_wire(self, **fields: Any) -> tuple[Header, NDArray[Any]]:
        """Its header, which `fields` complete, and its array in C order and little-endian."""
        data = np.asarray(self.data, self.data.dtype.newbyteorder("<"), order="C")
        header = Header(
            sources=self.sources,
            dtype=data.dtype.str,
            shape=data.shape,
            dims=self.dims,
            unit=self.unit,
            meta=dict(self.meta),
            **fields,
        )
        return header, data


class Processor(Protocol):
    """Turns acquisitions into products, for one run and one revision of the settings.

    Its results depend on nothing but its settings, its calibration and the acquisitions, with
    their `meta`, so that a recording gives the same numbers again.
    """

    @property
    def refused(self) -> Mapping[str, str]:
        """The rig's products that it cannot give as set up, each with the reason and remedy."""

    @property
    def lookback(self) -> int | None:
        """On how many earlier acquisitions a result depends; None for all since the run began."""

    def process(self, acquisition: "Acquisition", wanted: frozenset[str]) -> Iterable[Product]:
        """The `wanted` products that this acquisition completes, each at most once.

        Called in order, and also when nothing is wanted; with no lookback, calls may overlap.
        Live view may skip acquisitions. `raw` is never asked of a processor.
        """


@dataclass(frozen=True)
class Setup:
    """One revision of the settings, with the processor made from it."""

    revision: int
    processing: BaseModel
    calibration: Calibration | None
    format: FrameFormat
    raw_dims: tuple[str, ...]
    processor: Processor


@dataclass(frozen=True)
class Acquisition:
    """A raw frame, tied to the setup that was in force when it was taken."""

    seq: int
    time_ns: int
    data: NDArray[Any]
    meta: Mapping[str, Any]
    """What the source says of it (angles, wavelength, scan position), and `simulated`."""
    setup: Setup

    def raw(self) -> Product:
        """The frame itself, with the fraction of its samples that the converter clipped."""
        meta = {**self.meta, "revision": self.setup.revision}
        if self.setup.format.clip is not None and "saturation" not in meta:
            meta["saturation"] = self._saturation(*self.setup.format.clip)
        return Product("raw", self.data, self.setup.raw_dims, "counts", meta)

    def _saturation(self, low: float, high: float) -> float:
        clipped = np.count_nonzero(self.data >= high) if self.data.max() >= high else 0
        # Black is a valid pixel of an image, but not a valid sample of a fringe.
        if self.setup.raw_dims[-1] == "k" and self.data.min() <= low:
            clipped += np.count_nonzero(self.data <= low)
        return float(clipped / self.data.size)

    def products(self, wanted: frozenset[str]) -> list[Product]:
        """Run the processor. Each product comes with its whole `meta`."""
        processor = self.setup.processor
        made = list(processor.process(self, wanted.difference({"raw"}, processor.refused)))
        if not made and "raw" not in wanted:
            return []
        raw = self.raw()
        products = [
            Product(p.name, p.data, p.dims, p.unit, {**raw.meta, **p.meta}, p.sources)
            for p in made
            if p.name in wanted
        ]
        return [raw, *products] if "raw" in wanted else products
