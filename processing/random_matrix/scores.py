"""Image scores. Both also reward a filter that merely darkens the background."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Region = NDArray[np.bool_] | slice | tuple[slice, ...]


def cnr(image: ArrayLike, signal: Region, background: Region) -> float:
    """Contrast-to-noise ratio in dB: `10 log10(|mean_s - mean_b| / sqrt(var_s + var_b))`.

    `image` holds linear amplitudes or complex A-lines. A region is a boolean mask or slices.
    """
    s, b = _amplitudes(image, signal, "signal"), _amplitudes(image, background, "background")
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(10 * np.log10(abs(s.mean() - b.mean()) / np.sqrt(s.var() + b.var())))


def psnr(image: ArrayLike, signal: Region, background: Region) -> float:
    """Peak signal-to-noise ratio in dB: `20 log10(max_s / std_b)`. Arguments as for `cnr`."""
    s, b = _amplitudes(image, signal, "signal"), _amplitudes(image, background, "background")
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(20 * np.log10(s.max() / b.std()))


def _amplitudes(image: ArrayLike, region: Region, name: str) -> NDArray[np.float64]:
    image = np.asarray(image)
    if isinstance(region, np.ndarray) and (region.dtype != bool or region.shape != image.shape):
        raise ValueError(
            f"the {name} mask must be boolean with the image's shape {image.shape}, "
            f"not {region.dtype} {region.shape}"
        )
    values = image[region]
    values = values[np.isfinite(values)]
    if values.size < 2:
        raise ValueError(f"the {name} region holds fewer than two finite pixels")
    if not np.iscomplexobj(values) and values.min() < 0:
        raise ValueError("the image has negative values: give linear amplitudes, not dB")
    return np.asarray(np.abs(values), np.float64)
