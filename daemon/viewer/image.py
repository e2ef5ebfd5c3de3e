"""An image of true values, and the recipe that draws one from a product."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stokesd.daemon.viewer.levels import Limits
from stokesd.protocol import Frame

Values = NDArray[Any]


@dataclass(frozen=True)
class Image:
    """True values in the order of the screen: rows down, columns across."""

    values: Values
    frame: Frame
    dims: tuple[str, str]

    def pixel(self, point: tuple[float, float]) -> tuple[int, int]:
        """The row and column at a point, given as fractions across and down."""
        rows, columns = self.values.shape
        return min(int(point[1] * rows), rows - 1), min(int(point[0] * columns), columns - 1)

    def within(self, region: tuple[float, float, float, float]) -> Values:
        """At least one pixel. `region` is left, top, right and bottom, as fractions."""
        rows, columns = self.values.shape
        return self.values[span(region[1], region[3], rows), span(region[0], region[2], columns)]


def span(start: float, stop: float, size: int) -> slice:
    first = min(round(start * size), size - 1)
    return slice(first, max(round(stop * size), first + 1))


@dataclass(frozen=True)
class Layer:
    title: str
    product: str
    colours: str = "gray"
    limits: Limits | None = None
    """Its natural range; None for automatic contrast."""
    percentiles: tuple[float | None, float] = (None, 99.7)
    """Of automatic contrast. By default zero is black, so that haze looks like haze."""
    unit: str | None = None
    """By default, the product's."""
    period: float | None = None
    pick: Callable[[Values], Values] = np.asarray
    under: "Layer | None" = None
    """Gives the brightness of a composite."""

    def image(self, frames: Mapping[str, Frame]) -> Image:
        frame = frames[self.product]
        try:
            with np.errstate(all="ignore"):
                values = self.pick(frame.data)
        except IndexError:
            raise ValueError(f"{self.product} has no such component") from None
        if values.ndim != 2 or values.dtype.kind == "c" or not values.size:
            raise ValueError(f"{self.product} of shape {frame.data.shape} is not an image")
        dims = frame.header.dims[:2] if frame.data.dtype.kind == "c" else frame.header.dims[-2:]
        if dims[0] == "x":  # A-lines go across the screen.
            return Image(values.T, frame, (dims[1], dims[0]))
        return Image(values, frame, (dims[0], dims[1]))
