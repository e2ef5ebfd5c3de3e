"""The composite images of section 3.6."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stokesd.processing.psoct import checks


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
    colour = colormaps[colormap].with_extremes(bad="black")((values - low) / (high - low))
    brightness = np.log(np.clip(rate, dark, bright) / dark) / np.log(bright / dark)
    return np.asarray(colour[..., :3] * np.nan_to_num(brightness)[..., None].clip(0, 1), np.float32)
