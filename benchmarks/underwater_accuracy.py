"""The errors of descattering: `python -m benchmarks.underwater_accuracy [REAL_DATA]`."""

import sys
from itertools import product
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter

from stokesd.processing import descatter, stokes
from stokesd.processing.polarimetry import polarizer_rows
from tests.underwater import scenes
from tests.underwater.scenes import ANGLES, REAL_ANGLES


def error(kind, method, found=False, **options):
    """The median and the worst of eight scenes."""
    errors = []
    for seed in range(100, 108):
        images, truth, strip = scenes.scene(kind, seed, **options)
        result = descatter(images, ANGLES, background=None if found else strip, method=method)
        errors.append(scenes.distortion(result.target, truth))
    return f"{np.median(errors):.1f} ({max(errors):.1f})"


def simulated():
    print("| Target | schechner | paper | smooth | smooth, region found | smooth, coarse texture |")
    for kind in scenes.KINDS:
        cells = [error(kind, method) for method in ("schechner", "paper", "smooth")]
        cells += [error(kind, "smooth", found=True), error(kind, "smooth", grain=10)]
        print(f"| {kind} | {' | '.join(cells)} |")
    for d_deg in np.arange(0, 180, 22.5):
        print(f"paper, one angle, d = {d_deg:g}: {error('one angle', 'paper', d_deg=d_deg)}")


def flagged():
    """Whether `uncertainty` tells the scenes that come out wrong, from fine texture to none."""
    found = []
    for kind, grain, seed in product(scenes.KINDS, (2, 10, 30, 100), range(200, 220)):
        images, truth, strip = scenes.scene(kind, seed, grain=grain)
        result = descatter(images, ANGLES, background=strip if seed % 2 else None)
        found.append((scenes.distortion(result.target, truth), result.uncertainty))
    errors, uncertainty = np.transpose(found)
    for name, some in ("up to", errors[uncertainty <= 0.03]), ("over", errors[uncertainty > 0.03]):
        spread = f"{some.min():.1f} to {some.max():.1f}%, median {np.median(some):.1f}%"
        print(f"uncertainty {name} 0.03: {some.size} scenes, errors {spread}")


def blurred_schechner(images, region):
    i, q, u = stokes(images, polarizer_rows(REAL_ANGLES)).astype(float)
    in_region = [part[region].mean() for part in (i, q, u)]
    veil = in_region[0] * (q * in_region[1] + u * in_region[2]) / np.hypot(*in_region[1:]) ** 2
    return i - gaussian_filter(veil, 30)


def real(folder):
    images, clear, region = scenes.real_scene(folder)
    i = 2 * images.mean(axis=0)
    plain = {
        "untreated": i,
        "high-pass filter": scenes.detail(i),
        "Schechner, backscatter blurred by 30 pixels": blurred_schechner(images, region),
    }
    ours = {
        **{
            method: descatter(images, REAL_ANGLES, background=region, method=method)
            for method in ("schechner", "paper", "smooth")
        },
        "smooth, region found": descatter(images, REAL_ANGLES),
        "smooth, four angles": descatter(images[::3], ANGLES, background=region),
    }
    rows = {name: (image, np.mean(image < 0)) for name, image in plain.items()}
    rows |= {name: (result.target, result.clipped_fraction) for name, result in ours.items()}
    print(f"\n| {folder.name} | whole / detail | negative or clipped |")
    for name, (image, clipped) in rows.items():
        whole, detail = scenes.correlations(image, clear)
        print(f"| {name} | {whole:.2f} / {detail:.2f} | {clipped:.1%} |")
    print(f"background_texture {ours['smooth'].background_texture:.0f}")
    print(f"uncertainty {ours['smooth'].uncertainty:.2f}")
    elsewhere(images, clear)


def elsewhere(images, clear):
    """The whole-image correlation in random crops, with random regions or found ones."""
    rng, scores = np.random.default_rng(1), []
    for _ in range(20):
        h, w = (np.array(clear.shape) * rng.uniform(0.5, 1, 2)).astype(int)
        y, x = rng.integers(np.subtract(clear.shape, (h, w)) + 1)
        crop = np.s_[..., y : y + h, x : x + w]
        region = np.zeros((h, w), bool)
        y, x = rng.integers((h - 80, w - 80))
        region[y : y + 80, x : x + 80] = True
        results = [descatter(images[crop], REAL_ANGLES, background=r) for r in (region, None)]
        pictures = [r.target for r in results] + [blurred_schechner(images[crop], region)]
        scores.append([scenes.correlations(picture, clear[crop])[0] for picture in pictures])
    for name, s in zip(("given", "found", "blurred Schechner"), np.transpose(scores), strict=True):
        print(f"20 crops, {name}: {np.median(s):.2f} ({s.min():.2f} to {s.max():.2f})")


if __name__ == "__main__":
    simulated()
    flagged()
    for data in sys.argv[1:]:
        for scene in sorted(Path(data).glob("underwater/Scene*")):
            real(scene)
