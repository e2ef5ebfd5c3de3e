"""Raw records, and how one is read."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stokesd.processing.jit import inline, kernel

_DTYPES = (np.dtype(np.uint16), np.dtype(np.int16), np.dtype(np.float32))


class Records(NamedTuple):
    """`(channel, x, n)` samples as bytes, so that one compiled kernel serves every type."""

    data: NDArray[np.uint8]
    kind: int

    @classmethod
    def of(cls, samples: NDArray[Any]) -> "Records":
        if samples.dtype.kind not in "uif":
            raise ValueError(f"spectra must be integers or real numbers, not {samples.dtype}")
        dtype = samples.dtype if samples.dtype in _DTYPES else _DTYPES[-1]
        data = np.require(samples, dtype, ["C", "A"]).view(np.uint8)
        data.flags.writeable = False
        return cls(data, _DTYPES.index(dtype))


@inline
def _subtract(samples: Any, background: Any, row: Any) -> None:
    for i in range(len(row)):
        row[i] = np.float32(samples[i]) - background[i]


@kernel
def read_record(record: Any, kind: int, lag: Any, background: Any, row: Any) -> None:
    """Fill `row` with the fringe of a sweep that began `lag` samples early, and pad it with zeros.

    The record is moved by the whole samples of `lag`. `background` is `(1, n)`, or `(4, n)`: a
    cubic in the fraction that remains.
    """
    n = background.shape[1]
    shift = int(np.rint(lag))
    start, stop = max(0, shift), min(n, n + shift)
    for i in range(start):
        row[i] = 0
    for i in range(stop, len(row)):
        row[i] = 0
    if kind == 0:
        _subtract(record.view(np.uint16)[start - shift :], background[0, start:], row[start:stop])
    elif kind == 1:
        _subtract(record.view(np.int16)[start - shift :], background[0, start:], row[start:stop])
    else:
        _subtract(record.view(np.float32)[start - shift :], background[0, start:], row[start:stop])
    if len(background) == 4:
        f = lag - np.float32(shift)
        for i in range(n):
            row[i] -= f * (background[1, i] + f * (background[2, i] + f * background[3, i]))
