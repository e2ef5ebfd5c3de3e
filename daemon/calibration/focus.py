"""Whether the mirrors' curves are right, judged on a sample's surface.

Two mirrors fit either choice of sides equally well. A wrong one blurs the image, and then
birefringence reads as entropy, which a scatterer without birefringence does not show.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stokesd.processing import psoct

_MOST_BLUR_PX = 2.0
_SHALLOWEST_PX = 10
"""Nearer zero delay, the sample's mirror image passes for the surface."""


def surface_blur_px(field: NDArray[Any], noise: NDArray[Any]) -> float | None:
    """How much deeper one half of the spectrum sees the surface than the other.

    Refuses too much, and gives None where no surface shows.
    """
    depths = field.shape[1]
    position = np.linspace(0, 1, depths)[:, None, None]
    # The transform is circular: what ends abruptly at the bottom would ring at the top.
    spectra = np.fft.ifft(field * np.sin(np.pi * np.maximum(position, 0.5)) ** 2, axis=1)
    tops = []
    for middle in 0.3, 0.7:
        band = np.cos(np.pi * np.clip((position - middle) / 0.6, -0.5, 0.5)) ** 2
        power = psoct.intensity(np.fft.fft(spectra * band, axis=1))
        ghosts = power.mean(axis=0).max() / 100
        tops.append(psoct.surface(power, np.maximum(noise.sum(axis=(1, 2)) / 4, ghosts)))
    found = np.array(tops)[:, np.isfinite(tops).all(axis=0)]
    quarter = found.shape[1] // 4
    if not quarter or np.median(found, axis=1).max() < _SHALLOWEST_PX:
        return None
    blur = abs(float(np.sort(found[1] - found[0])[quarter:-quarter].mean()))
    if blur > _MOST_BLUR_PX:
        raise ValueError(
            f"the surface is blurred by {blur:.1f} pixels. Do the mirror steps, with mirror_b on "
            "the samples' side of zero delay, and with --opposite-sides only if mirror_a is on the "
            "other. If the sample's vessel adds dispersion, do the step sharpness"
        )
    return blur
