"""Whether the converter clipped a calibration's records."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def refuse_saturation(raw: NDArray[Any], clip: tuple[float, float] | None) -> None:
    if not np.isfinite(raw).all():
        raise ValueError("the records hold values that are not finite")
    low, high = float(raw.min()), float(raw.max())
    margin = (high - low) / 50
    # Files may not say where the converter clips, but clipped samples pile up at one value.
    for end, near in (low, raw <= low + margin), (high, raw >= high - margin):
        piled = np.count_nonzero(raw == end)
        at_limit = clip is not None and end in clip and piled > raw.size * 1e-4
        if at_limit or (piled > raw.size * 1e-3 and 0 < np.count_nonzero(near) - piled < piled / 2):
            raise ValueError(
                f"{piled / raw.size:.1%} of the samples are saturated: dim the light, "
                "or raise the input range"
            )
