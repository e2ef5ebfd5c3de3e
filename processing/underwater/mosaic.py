"""The four images in a frame of a polarization mosaic camera."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stokesd.processing.jit import kernel
from stokesd.processing.threads import over_rows

SONY_MOSAIC_DEG = (90.0, 45.0, 135.0, 0.0)
"""The polarizers of a 2 x 2 cell of Sony's IMX250MZR and its kin, row by row."""

_COMPILED_FOR = tuple(np.dtype(name) for name in ("uint8", "uint16", "float32"))
_PIXELS_WORTH_A_THREAD = 400_000


def decode_mosaic(
    frame: ArrayLike, *, saturation: float | None = None, threads: int | None = None
) -> NDArray[np.float32]:
    """`(4, y // 2, x // 2)`: the images of a cell's four pixels, row by row.

    All four are interpolated to the centres of the cells, so that a gradient of brightness does
    not pass for polarization. What draws on a pixel at `saturation` or above is NaN.
    """
    raw = np.asarray(frame)
    if raw.ndim != 2 or min(raw.shape) < 2 or raw.shape[0] % 2 or raw.shape[1] % 2:
        raise ValueError(f"a mosaic frame is (y, x) with both even, not {raw.shape}")
    if raw.dtype.kind not in "uif":
        raise ValueError(f"a mosaic frame holds real numbers, not {raw.dtype}")
    raw = np.ascontiguousarray(raw, raw.dtype if raw.dtype in _COMPILED_FOR else np.float32).view()
    raw.flags.writeable = False  # One compiled signature serves arrays from sockets too.
    images = np.empty((4, raw.shape[0] // 2, raw.shape[1] // 2), np.float32)
    limit = np.float32(np.inf if saturation is None else saturation)
    least = _PIXELS_WORTH_A_THREAD // (2 * raw.shape[1] or 1) + 1
    over_rows(partial(_decode, raw, limit, images), images.shape[1], threads, least=least)
    return images


@kernel
def _decode(
    raw: NDArray[Any], limit: np.float32, images: NDArray[np.float32], start: int, stop: int
) -> None:
    _, height, width = images.shape
    near, far = np.float32(0.75), np.float32(0.25)
    line = np.empty(2 * width + 4, np.float32)
    for y in range(start, stop):
        for row in range(2):
            own, other = raw[2 * y + row], raw[2 * min(max(y + 1 - 2 * row, 0), height - 1) + row]
            for x in range(2 * width):
                a, b = np.float32(own[x]), np.float32(other[x])
                line[x + 2] = near * a + far * b if max(a, b) < limit else np.float32(np.nan)
            line[1], line[2 * width + 2] = line[3], line[2 * width]
            left, right = images[2 * row, y], images[2 * row + 1, y]
            for x in range(width):
                left[x] = near * line[2 * x + 2] + far * line[2 * x + 4]
                right[x] = near * line[2 * x + 3] + far * line[2 * x + 1]
