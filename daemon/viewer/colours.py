"""Perceptual colour maps, as tables for the page."""

import numpy as np
from matplotlib import colormaps
from numpy.typing import ArrayLike, NDArray

from stokesd.daemon.viewer.levels import LEVELS

_OKLAB_TO_CONES = np.array(
    [
        [1.0, 0.3963377774, 0.2158037573],
        [1.0, -0.1055613458, -0.0638541728],
        [1.0, -0.0894841775, -1.2914855480],
    ]
)
_CONES_TO_LINEAR_RGB = np.array(
    [
        [4.0767416621, -3.3077115913, 0.2309699292],
        [-1.2684380046, 2.6097574011, -0.3413193965],
        [-0.0041960863, -0.7034186147, 1.7076147010],
    ]
)


def _oklch(lightness: ArrayLike, chroma: ArrayLike, hue_deg: ArrayLike) -> NDArray[np.float64]:
    """sRGB from Ottosson's Oklab space, in which equal steps look equal."""
    polar = np.asarray(chroma) * np.exp(1j * np.radians(hue_deg))
    lab = np.stack(np.broadcast_arrays(np.asarray(lightness), polar.real, polar.imag))
    linear = (_CONES_TO_LINEAR_RGB @ (_OKLAB_TO_CONES @ lab) ** 3).T.clip(0, 1)
    return np.asarray(
        np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)
    )


def colour_maps() -> dict[str, list[list[int]]]:
    """Red, green and blue for each level. `dusk` and `wheel` have no dark colour, so they can be
    multiplied by a brightness; `wheel` is cyclic and `split` diverging."""
    t = np.linspace(0, 1, LEVELS)
    side = np.abs(2 * t - 1)
    maps = {name: colormaps[name](t)[:, :3] for name in ("gray", "viridis", "magma", "cividis")}
    maps["dusk"] = _oklch(0.56 + 0.37 * t, 0.165, 255 + 205 * t)
    maps["wheel"] = _oklch(0.75, 0.127, 25 + 360 * t)
    maps["split"] = _oklch(0.22 + 0.58 * side, 0.14 * side**0.7, np.where(t < 0.5, 240, 55))
    return {name: np.rint(255 * rgb).astype(int).tolist() for name, rgb in maps.items()}
