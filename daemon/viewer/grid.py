"""Which of an image's pixels go to the screen."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from stokesd.daemon.viewer.image import Values
from stokesd.daemon.viewer.messages import Panel


@dataclass(frozen=True)
class _Axis:
    """The whole image's side is `cells` long, of which those from `start` to `stop` are sent."""

    cells: int
    start: int
    stop: int

    @classmethod
    def covering(cls, cells: int, start: float, stop: float) -> Self:
        first = min(math.floor(start * cells), cells - 1)
        return cls(cells, first, max(math.ceil(stop * cells), first + 1))

    def pixels(self, size: int) -> Values:
        """The one under the middle of each cell, so that none is a blend of others."""
        return (2 * np.arange(self.start, self.stop) + 1) * size // (2 * self.cells)


@dataclass(frozen=True)
class Grid:
    """The part of an image that a panel has in view, no finer than the screen."""

    down: _Axis
    across: _Axis

    @classmethod
    def of(cls, shape: tuple[int, ...], panel: Panel) -> Self:
        left, top, right, bottom = panel.window
        return cls(
            _Axis.covering(min(shape[0], panel.size[1]), top, bottom),
            _Axis.covering(min(shape[1], panel.size[0]), left, right),
        )

    @property
    def size(self) -> tuple[int, int]:
        """Across and down."""
        return self.across.stop - self.across.start, self.down.stop - self.down.start

    @property
    def window(self) -> tuple[float, float, float, float]:
        """The panel's, widened to whole cells."""
        x, y = self.across, self.down
        return x.start / x.cells, y.start / y.cells, x.stop / x.cells, y.stop / y.cells

    def sample(self, values: Values) -> Values:
        if values.strides[0] < values.strides[1]:  # Far faster in the order of memory.
            return Grid(self.across, self.down).sample(values.T).T
        rows, columns = self.down.pixels(values.shape[0]), self.across.pixels(values.shape[1])
        band = values[rows, columns[0] : columns[-1] + 1]
        return band if band.shape[1] == len(columns) else band.take(columns - columns[0], axis=1)
