"""The paper's method: `Sp = Q' - k U'`, with the k that leaves Sp and Tp most independent."""

import numpy as np

from stokesd.processing.underwater.tiles import Doubles, Floats, Mask

_SAMPLES = 8192
_LAG = 32
"""Pixels are compared with those this fraction of the image away."""


def least_information(stokes: Floats, mask: Mask, polarization: Doubles) -> float:
    """The k of least mutual information (Eq. 16) between Sp and U', which is a multiple of Tp.

    A shear keeps the joint entropy and that of U', so only the entropy of Sp depends on k. It is
    taken of differences between pixels, where a chance likeness of the two images' broad shapes
    does not count.
    """
    _, height, width = stokes.shape
    step = max(1, int(np.sqrt(height * width / _SAMPLES)))
    dy, dx = max(1, height // _LAG), max(1, width // _LAG)
    here, there = np.s_[..., :-dy:step, :-dx:step], np.s_[..., dy::step, dx::step]
    change = (stokes[1:][here] - stokes[1:][there]).astype(float)
    change = change[:, np.isfinite(change).all(axis=0) & ~(mask[here] & mask[there])]
    if change.shape[1] < 16 or not change.any():
        return 0.0
    cosine, sine = polarization / np.hypot(*polarization)
    change /= np.abs(change).mean()
    q, u = (np.array([[cosine, sine], [-sine, cosine]]) @ change).astype(np.float32)
    spacing = int(np.sqrt(q.size))

    best, reach, count = 0.0, np.pi / 2 - 0.02, 31
    for _ in range(4):
        angles = np.clip(best + np.linspace(-reach, reach, count), -1.55, 1.55)
        ordered = np.sort(q - np.tan(angles).astype(np.float32)[:, None] * u, axis=1)
        entropy = np.log(ordered[:, spacing:] - ordered[:, :-spacing] + 1e-4).mean(axis=1)
        best = angles[np.argmin(entropy + 1e-5 * angles**2)]
        reach, count = 2 * reach / (count - 1), 9
    return float(np.tan(best))
