"""Image shift between waveplate angles, which would fake polarization at every edge."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stokesd.processing.jit import kernel
from stokesd.processing.polarimetry.kernels import Floats

_SMOOTHING_PX = 1.5


@kernel
def _resample(image: Floats, step_y: int, step_x: int, wy: Floats, wx: Floats, out: Floats) -> None:
    """Four taps a direction, starting one before `step`; the edge pixel stands in beyond it."""
    height, width = image.shape
    pad = abs(step_x) + 2
    line = np.empty(width + 2 * pad, np.float32)
    inside, taps = line[pad : pad + width], line[pad + step_x - 1 :]
    last = height - 1
    for y in range(height):
        top = y + step_y - 1
        a, b = image[min(max(top, 0), last)], image[min(max(top + 1, 0), last)]
        c, d = image[min(max(top + 2, 0), last)], image[min(max(top + 3, 0), last)]
        for x in range(width):
            inside[x] = wy[0] * a[x] + wy[1] * b[x] + wy[2] * c[x] + wy[3] * d[x]
        for x in range(pad):
            line[x], line[pad + width + x] = inside[0], inside[width - 1]
        row = out[y]
        for x in range(width):
            row[x] = (
                wx[0] * taps[x] + wx[1] * taps[x + 1] + wx[2] * taps[x + 2] + wx[3] * taps[x + 3]
            )


def _lagrange(t: float) -> Floats:
    """Cubic weights of the samples at -1, 0, 1 and 2 for the position `t`."""
    a, b, c, d = t + 1, t, t - 1, t - 2
    return np.array([-b * c * d / 6, a * c * d / 2, -a * b * d / 2, a * b * c / 6], np.float32)


def undo_shift(image: ArrayLike, shift_px: ArrayLike) -> Floats:
    """Put back an image whose content has moved by `(dy, dx)`. What left the sensor is NaN."""
    source = np.require(image, np.float32, ["C", "W"])
    dy, dx = shift = np.asarray(shift_px, dtype=float)
    if not (np.abs(shift) < source.shape).all():
        raise ValueError(f"a shift of ({dy:g}, {dx:g}) pixels leaves nothing of the image")
    out = np.empty_like(source)
    _resample(source, int(dy // 1), int(dx // 1), _lagrange(dy % 1), _lagrange(dx % 1), out)
    for lines, offset in ((out, dy), (out.T, dx)):
        lines[: max(-round(offset), 0)] = np.nan
        lines[len(lines) - max(round(offset), 0) :] = np.nan
    return out


def find_shift(reference: ArrayLike, image: ArrayLike) -> NDArray[np.float64]:
    """How far the content of `image` has moved from `reference`, as `(dy, dx)` in pixels.

    The two may differ in gain but not in contrast, so the scene must be unpolarized. The peak of
    their cross-correlation is refined by Gauss-Newton steps.
    """
    from scipy.ndimage import gaussian_filter

    fixed, moved = (
        gaussian_filter(np.asarray(values, np.float32), _SMOOTHING_PX)
        for values in (reference, image)
    )
    slopes = np.gradient(fixed)
    spectra = [np.fft.rfft2(np.nan_to_num(np.hypot(*np.gradient(v)))) for v in (fixed, moved)]
    correlation = np.fft.irfft2(spectra[0].conj() * spectra[1], fixed.shape)
    size = np.array(fixed.shape)
    peak = np.array(np.unravel_index(correlation.argmax(), fixed.shape))
    shift = ((peak + size // 2) % size - size // 2).astype(np.float64)
    border = int(4 * _SMOOTHING_PX + np.abs(shift).max())
    inner = np.s_[border:-border, border:-border]
    design = np.stack([fixed[inner], -slopes[0][inner], -slopes[1][inner]], -1).reshape(-1, 3)
    for _ in range(8):
        values = undo_shift(moved, shift)[inner].ravel()
        good = np.isfinite(values) & np.isfinite(design).all(axis=1)
        terms, values = design[good].astype(np.float64), values[good]
        normal = terms.T @ terms
        if len(values) < 64 or np.linalg.cond(normal) > 1e12:
            break
        gain, *step = solution = np.linalg.solve(normal, terms.T @ values)
        shift += np.clip(np.array(step) / gain, -1, 1)
        if np.abs(step).max() < 2e-3 * gain:
            # Noise also gives slopes, but two images of noise do not explain each other.
            if np.std(values - terms @ solution) > 0.3 * np.std(values):
                break
            return np.asarray(shift, np.float64)
    raise ValueError("the images have too little detail in common to measure their shift")


def wedge_shift(wedge_px: ArrayLike, waveplate_deg: ArrayLike) -> NDArray[np.float64]:
    """The `(..., 2)` shifts at these angles. A wedged plate moves the image round an ellipse."""
    theta = np.radians(np.asarray(waveplate_deg, dtype=float))
    circle = np.stack([np.cos(theta), np.sin(theta)], axis=-1)
    return np.asarray(circle @ np.asarray(wedge_px), np.float64)


def fit_wedge(images: ArrayLike, waveplate_deg: ArrayLike) -> tuple[NDArray[np.float64], float]:
    """The `(2, 2)` matrix for `wedge_shift`, and the RMS misfit in pixels.

    `images` show one detailed, unpolarized scene at four or more angles around the full turn.
    """
    stack = np.asarray(images)
    shifts = np.array([find_shift(stack[0], image) for image in stack])
    circle = wedge_shift(np.eye(2), waveplate_deg)
    design = np.column_stack([circle, np.ones(len(circle))])
    if len(design) < 4 or np.linalg.cond(design) > 10:
        raise ValueError("the shift needs four or more angles, spread around the full turn")
    solution = np.linalg.lstsq(design, shifts)[0]
    return solution[:2], float(np.sqrt(np.mean((design @ solution - shifts) ** 2)))
