"""How much each tile's evidence counts."""

import numpy as np

from stokesd.processing.jit import kernel
from stokesd.processing.underwater.tiles import Doubles, Mask

_MEDIAN_CHI_SQUARE = 0.455


def trust(residual: Doubles, variance: Doubles, counted: Mask) -> Doubles:
    """Inverse variances, lowered for outliers, for a poor fit, and for errors that tiles share."""
    z = np.where(counted, residual / np.sqrt(variance), 0.0)
    squares = z[counted] ** 2
    if not squares.size:
        return z
    squares.partition(squares.size // 2)
    excess = max(squares[squares.size // 2] / _MEDIAN_CHI_SQUARE, 1.0)
    robust = counted / (1 + z * z / (9 * excess))
    shared = _shared(z * robust, np.ascontiguousarray(counted), excess)
    return np.asarray(robust / (variance * (excess * shared)))


@kernel
def _shared(z: Doubles, counted: Mask, excess: float) -> float:
    """How many tiles share one error, from the likeness of neighbours down and across."""
    tiles = 1.0
    for dy in range(2):
        dx, product, power = 1 - dy, 0.0, 1e-9
        for y in range(z.shape[0] - dy):
            for x in range(z.shape[1] - dx):
                if counted[y, x] and counted[y + dy, x + dx]:
                    a, b = z[y, x], z[y + dy, x + dx]
                    product += a * b
                    # Residuals far inside their stated errors say nothing of how those are shared.
                    power += (a * a + b * b) / 2 + 0.1 * excess
        likeness = max(product / power, 0.0)
        tiles *= (1 + likeness) / (1 - likeness)
    return tiles
