"""The whole bins by which a depth-encoded second state lies below the first."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stokesd.processing.oct.smoothing import running_mean, running_median


def find_delay(profiles: NDArray[Any]) -> int:
    """From complex A-lines `(x, bin, channel)` of a scatterer, whose speckle shows twice."""
    bins: int = profiles.shape[1]
    # An even brightness keeps the surface and the fixed lines from outweighing the speckle.
    power = (np.abs(profiles) ** 2).mean(axis=(0, 2), keepdims=True)
    spectra = np.fft.fft(profiles / np.sqrt(power + np.median(power)), 2 * bins, axis=1)
    # Jitter turns each A-line's correlation, so that their powers are added.
    match = (np.abs(np.fft.ifft(np.abs(spectra) ** 2, axis=1)[:, :bins]) ** 2).sum(axis=(0, 2))
    start, stop = bins // 8, bins * 7 // 8
    contrast = (match / running_median(match, bins // 8))[start:stop]
    if not contrast.max() > 3:
        raise ValueError(
            "the second input state cannot be found. The scatterer must show twice in each "
            "channel: adjust the polarization controller until it does, and check input_states"
        )
    return start + int(np.argmax(running_mean(contrast, 3)))
