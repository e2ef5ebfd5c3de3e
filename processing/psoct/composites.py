"""The composite images of section 3.6."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stokesd.processing.jit import kernel
from stokesd.processing.psoct import checks


@kernel
def _paint(
    shares: NDArray[np.float32],
    brightness: NDArray[np.float32],
    colours: NDArray[np.float32],
    out: NDArray[np.float32],
) -> None:
    for pixel in range(len(out)):
        share, level = shares[pixel], brightness[pixel]
        shown = level > 0 and not np.isnan(share)
        entry = int(min(max(share * len(colours), 0), len(colours) - 1)) if shown else 0
        for channel in range(3):
            out[pixel, channel] = colours[entry, channel] * min(level, 1) if shown else 0


def composite(
    image: ArrayLike,
    attenuation: ArrayLike,
    *,
    limits: tuple[float, float],
    attenuation_limits: tuple[float, float] = (0.1, 10.0),
    colormap: str = "plasma",
) -> NDArray[np.float32]:
    """RGB (x, z, 3) from 0 to 1: `image` as colour, and the log of `attenuation` as brightness.

    `colormap` is a name in Matplotlib. A NaN in either image is black.
    """
    from matplotlib import colormaps

    values, rate = checks.as_image("image", image), checks.as_image("attenuation", attenuation)
    if values.shape != rate.shape:
        raise ValueError(f"the image is {values.shape}, but the attenuation is {rate.shape}")
    (low, high), (dark, bright) = limits, attenuation_limits
    if not (low < high and 0 < dark < bright):
        raise ValueError("limits must rise, and those of the attenuation must be positive")
    if colormap not in colormaps:
        raise ValueError(f"Matplotlib has no colour map named {colormap!r}")
    palette = colormaps[colormap]
    colours = palette(np.arange(palette.N))[:, :3].astype(np.float32)
    shares = ((values - low) / (high - low)).astype(np.float32, copy=False)
    brightness = np.log(np.clip(rate, dark, bright) / dark) / math.log(bright / dark)
    out = np.empty((values.size, 3), np.float32)
    _paint(shares.ravel(), brightness.astype(np.float32, copy=False).ravel(), colours, out)
    return out.reshape(*values.shape, 3)
