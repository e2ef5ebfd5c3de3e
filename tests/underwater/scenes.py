"""Random scenes whose target is known, and the real ones with their scores."""

import imageio.v3 as imageio
import numpy as np
from scipy import ndimage

ANGLES = (0, 45, 90, 135)
KINDS = ("none", "one angle", "angle d", "random", "patches", "smooth")
REAL_ANGLES = tuple(range(0, 180, 15))


def field(rng, shape, blur):
    """From 0 to 1, with features of `blur` pixels."""
    values = ndimage.gaussian_filter(rng.standard_normal(shape), blur)
    return (values - values.min()) / np.ptp(values)


def through_polarizer(angles_deg, *beams):
    """Eq. 2, for beams of (intensity, degree of polarization, angle)."""
    return np.stack(
        [
            sum(i * ((1 - dop) / 2 + dop * np.cos(angle - a) ** 2) for i, dop, angle in beams)
            for a in np.radians(angles_deg)
        ]
    )


def scene(
    kind, seed, *, size=256, d_deg=None, angles=ANGLES, grain=2.0, dop_grain=3.0, noise=0.002
):
    """Images, the true target, and a target-free strip.

    The target is 0.1 to 0.5 with a degree of polarization up to 0.8. The backscatter is 0.15 to
    0.45 with p = 0.6. Where the target has one angle, its degree varies over `dop_grain` pixels,
    or not at all if that is None.
    """
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    shape = (size, size)
    strip = np.zeros(shape, bool)
    strip[: size // 8] = True
    target = np.where(strip, 0, 0.1 + 0.4 * field(rng, shape, grain))
    y, x = np.mgrid[:size, :size] / size
    (cx, cy), width = rng.uniform(0.1, 0.9, 2), rng.uniform(0.3, 0.6)
    glow = np.exp(-((x - cx) ** 2 + (y - cy) ** 2) / (2 * width**2)) + rng.uniform(-0.5, 0.5) * x
    backscatter = 0.15 + 0.3 * (glow - glow.min()) / np.ptp(glow)
    d = rng.uniform(0, np.pi) if d_deg is None else np.radians(d_deg)

    if kind in ("one angle", "angle d"):
        angle = d + (kind == "one angle") * rng.choice([-1, 1]) * np.radians(rng.uniform(15, 75))
        if dop_grain is None:
            dop = rng.uniform(0.1, 0.8)
        else:
            dop = 0.8 * (field(rng, shape, dop_grain) if dop_grain else rng.random(shape))
    elif kind == "patches":
        centres = rng.random((12, 2, 1, 1))
        patch = np.argmin((centres[:, 0] - y) ** 2 + (centres[:, 1] - x) ** 2, axis=0)
        dop, angle = rng.uniform(0, 0.8, 12)[patch], rng.uniform(0, np.pi, 12)[patch]
    elif kind == "smooth":
        dop, angle = 0.8 * field(rng, shape, size / 12), np.pi * field(rng, shape, size / 12)
    else:
        dop, angle = (kind == "random") * rng.uniform(0, 0.8, shape), rng.uniform(0, np.pi, shape)
    images = through_polarizer(angles, (target, dop, angle), (backscatter, 0.6, d))
    return images + noise * rng.standard_normal(images.shape), target, strip


def distortion(estimate, truth):
    """The mean size of Eq. 1 over the target, in percent."""
    there = truth > 0
    return 100 * float(np.mean(abs(estimate[there] / truth[there] - 1)))


def real_scene(folder):
    """The twelve images, the clear-water image moved onto them, and the emptiest region."""
    images = np.stack([imageio.imread(folder / f"{angle}_c.bmp") for angle in REAL_ANGLES])
    clear = imageio.imread(folder / "clear.bmp").astype(float)
    spectra = np.fft.fft2([detail(images.mean(axis=0)), detail(clear)])
    match = np.fft.ifft2(spectra[0] * spectra[1].conj()).real
    half = np.array(clear.shape) // 2
    shift = (np.unravel_index(match.argmax(), match.shape) + half) % clear.shape - half
    region = np.zeros(clear.shape, bool)
    region[20:100, 340:420] = True
    return images, ndimage.shift(clear, shift, order=0, mode="nearest"), region


def detail(image):
    return image - ndimage.gaussian_filter(image, 20)


def correlations(image, clear):
    """With the clear-water image: of the whole, and of its detail."""
    pairs = (image, clear), (detail(image), detail(clear))
    return tuple(float(np.corrcoef(a.ravel(), b.ravel())[0, 1]) for a, b in pairs)
