"""A Stokes image, summed up in small square tiles."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stokesd.processing.jit import inline, kernel
from stokesd.processing.threads import over_rows

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Mask = NDArray[np.bool_]

SMALLEST_TILE = 8
_ACROSS = 32
_BLACK = 0.03
"""A tile this much darker than most holds no light at all: a housing, or a margin."""


@dataclass(frozen=True)
class Tiles:
    """Each array ends in the two axes of the grid. Values are in units of `scale`."""

    shape: tuple[int, int]
    size: int
    rows: NDArray[np.int64]
    columns: NDArray[np.int64]
    scale: float
    valid: Mask
    mean: Doubles
    """I, Q and U."""
    covariance: Doubles
    """Of I, Q and U, once a plane is taken from each."""
    darkest: Doubles
    """The lowest I."""
    slope: Doubles
    """Of I along y and x, per pixel."""

    def pairs(self, apart: int) -> Iterator[tuple[Any, Any, Doubles, Doubles]]:
        """Along y, then x: indices of both tiles, the pixels between them, and the slope of I."""
        down, across = (
            np.asarray(s[apart:] - s[:-apart], float) for s in (self.rows, self.columns)
        )
        yield np.s_[..., :-apart, :], np.s_[..., apart:, :], down[:, None], self.slope[0]
        yield np.s_[..., :-apart], np.s_[..., apart:], across, self.slope[1]

    def paint(self, chosen: Mask) -> Mask:
        """The pixels of some tiles."""
        y, x = (
            np.searchsorted(starts, np.arange(length), "right") - 1
            for starts, length in zip((self.rows, self.columns), self.shape, strict=True)
        )
        return chosen.take(x, axis=1).take(y, axis=0)

    def within(self, stokes: Floats, mask: Mask) -> tuple[Doubles, Doubles]:
        """The share of each tile's pixels that are finite and in `mask`, and their mean."""
        sums = np.zeros((4, *self.valid.shape))
        _masked_sums(stokes, mask, self.rows, self.columns, sums)
        ends = zip((self.rows, self.columns), self.shape, strict=True)
        area = np.outer(*(np.diff(starts, append=length) for starts, length in ends))
        return sums[3] / area, sums[:3] / np.maximum(sums[3], 1) / self.scale


def tile(stokes: Floats, threads: int | None) -> Tiles:
    _, height, width = stokes.shape
    size = min(max(SMALLEST_TILE, int(np.sqrt(height * width)) // _ACROSS // 8 * 8), height, width)
    rows, columns = (np.linspace(0, n - size, n // size).astype(np.int64) for n in (height, width))
    sample = np.abs(stokes[0, ::size, ::size])
    scale = float(np.max(sample, where=np.isfinite(sample), initial=0)) or 1.0
    sums = np.zeros((13, rows.size, columns.size))
    work = partial(_moments, stokes, np.float32(1 / scale), rows, columns, size, sums)
    over_rows(work, rows.size, threads if stokes[0].size > 200_000 else 1, grain=4)
    valid = (sums[10] >= 0.5) & (sums[0] > 0)
    if not valid.any():
        raise ValueError("the images hold no usable light: they are dark, saturated or not finite")
    level = float(np.median(sums[0][valid]))
    valid &= sums[0] > _BLACK * level
    covariance = sums[np.array([[3, 4, 5], [4, 6, 7], [5, 7, 8]])] / level**2
    return Tiles(
        (height, width), size, rows, columns, scale * level, valid,
        sums[:3] / level, covariance, sums[9] / level, sums[11:] / level,
    )  # fmt: skip


@inline
def _lowest(values: Floats) -> float:
    """At most 0. The bits of negative floats rise with their size, and integer maxima vectorise."""
    bits, highest = values.view(np.uint32), np.uint32(0)
    for n in range(bits.size):
        highest = max(highest, bits[n])
    return min(np.uint32(highest).view(np.float32), 0.0)  # type: ignore[return-value]


@kernel
def _moments(
    stokes: Floats,
    gain: np.float32,
    rows: NDArray[np.int64],
    columns: NDArray[np.int64],
    size: int,
    sums: Doubles,
    start: int,
    stop: int,
) -> None:
    """Missing pixels take their tile's mean."""
    area, zero = size * size, np.float32(0)
    blocks = np.empty((columns.size, 3, area), np.float32)
    ramps = np.empty((2, area), np.float32)
    for n in range(area):
        ramps[0, n], ramps[1, n] = n // size - (size - 1) / 2, n % size - (size - 1) / 2
    ramp_power = np.float32(area * (area - 1) / 12)
    for row in range(start, stop):
        for part in range(3):
            for y in range(size):
                source = stokes[part, rows[row] + y]
                for column in range(columns.size):
                    into = blocks[column, part]
                    first, offset = np.uint64(columns[column]), np.uint64(y * size)
                    for x in range(size):
                        into[offset + np.uint64(x)] = source[first + np.uint64(x)] * gain
        for column in range(columns.size):
            block = blocks[column]
            for part in range(3):
                values, total, count = block[part], zero, zero
                for n in range(area):
                    finite = abs(values[n]) < np.inf
                    total += values[n] if finite else zero
                    count += np.float32(1) if finite else zero
                mean, down, across = total / max(count, np.float32(1)), zero, zero
                for n in range(area):
                    values[n] = values[n] - mean if abs(values[n]) < np.inf else zero
                    down += values[n] * ramps[0, n]
                    across += values[n] * ramps[1, n]
                if part == 0:
                    sums[9, row, column] = mean + _lowest(values)
                down, across = down / ramp_power, across / ramp_power
                for n in range(area):
                    values[n] -= down * ramps[0, n] + across * ramps[1, n]
                sums[part, row, column], sums[10, row, column] = mean, count / area
                if part == 0:
                    sums[11, row, column], sums[12, row, column] = down, across
            ii = iq = iu = qq = qu = uu = zero
            for n in range(area):
                i, q, u = block[0, n], block[1, n], block[2, n]
                ii, iq, iu, qq = ii + i * i, iq + i * q, iu + i * u, qq + q * q
                qu, uu = qu + q * u, uu + u * u
            for at, moment in enumerate((ii, iq, iu, qq, qu, uu)):
                sums[3 + at, row, column] = moment / (area - 3)


@kernel
def _masked_sums(
    stokes: Floats, mask: Mask, rows: NDArray[np.int64], columns: NDArray[np.int64], sums: Doubles
) -> None:
    height, width = mask.shape
    totals = np.empty((4, width))
    for row in range(rows.size):
        totals.fill(0)
        for y in range(rows[row], rows[row + 1] if row + 1 < rows.size else height):
            for part in range(4):
                total, values, intensity = totals[part], stokes[min(part, 2), y], stokes[0, y]
                for x in range(width):
                    counted = mask[y, x] & (abs(intensity[x]) < np.inf)
                    total[x] += (values[x] if part < 3 else 1.0) if counted else 0.0
        for column in range(columns.size):
            for x in range(
                columns[column], columns[column + 1] if column + 1 < columns.size else width
            ):
                for part in range(4):
                    sums[part, row, column] += totals[part, x]
