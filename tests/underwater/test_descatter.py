from concurrent.futures import ThreadPoolExecutor

import imageio.v3 as imageio
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info

from stokesd.processing import descatter, stokes
from stokesd.processing.polarimetry import aolp, polarizer_rows
from stokesd.processing.underwater import SONY_MOSAIC_DEG, Descatterer, decode_mosaic
from stokesd.processing.underwater.algebra import likely_errors, one_blas_thread, solve_normal
from tests.underwater.scenes import (
    ANGLES,
    KINDS,
    REAL_ANGLES,
    correlations,
    distortion,
    field,
    real_scene,
    scene,
    through_polarizer,
)

METHODS = ("smooth", "paper", "schechner")
Y, X = np.mgrid[:256, :256] / 256


@pytest.mark.parametrize("kind", KINDS)
def test_the_default_stays_under_5_percent_whatever_the_targets_polarization(kind):
    errors = []
    for seed in range(8):
        images, truth, strip = scene(kind, seed)
        given_or_found = strip if seed % 2 else None
        errors.append(
            distortion(descatter(images, ANGLES, background=given_or_found).target, truth)
        )
    assert max(errors) < 5


@pytest.mark.parametrize("d_deg", [0, 22.5, 45, 67.5, 90, 112.5, 135, 157.5, 179])
def test_the_papers_method_reaches_9_percent_at_every_angle(d_deg):
    images, truth, strip = scene("one angle", int(d_deg), d_deg=d_deg)
    result = descatter(images, ANGLES, background=strip, method="paper")
    assert distortion(result.target, truth) < 9
    assert result.p == pytest.approx(0.6, abs=0.002)
    assert abs(np.sin(result.d - np.radians(d_deg))) < 0.002
    assert 0 <= result.d < np.pi


def test_k_is_the_cotangent_of_twice_the_angle_between_target_and_backscatter():
    target = (Y > 0.2) * (0.1 + 0.4 * field(np.random.default_rng(0), Y.shape, 2))
    images = through_polarizer(ANGLES, (target, 0.7, 0.8), (0.2 + 0.2 * X, 0.6, 0.5))
    result = descatter(images, ANGLES, background=Y <= 0.2, method="paper")
    assert result.k == pytest.approx(1 / np.tan(0.6), rel=0.01)


def test_schechners_method_is_his_formula():
    images, _, strip = scene("none", 0, d_deg=0)
    most, least = images[0], images[2]
    p = (most - least)[strip].sum() / (most + least)[strip].sum()
    expected = images.sum(axis=0) / 2 - (most - least) / p
    found = descatter(images, ANGLES, background=strip, method="schechner").target
    np.testing.assert_allclose(found[~strip], expected[~strip], atol=2e-3)


HARDER = {
    "a target that brightens across the image": {"target": 0.1 + 0.3 * Y},
    "a target with no texture": {"texture": 0},
    "a lone object": {"there": np.hypot(X - 0.5, Y - 0.55) < 0.35},
    "uneven light": {"veil": 0.3 + 0.15 * np.sin(9 * X) * np.cos(7 * Y)},
    "weakly polarized water": {"p": 0.15},
    "three uneven angles": {"angles": (10, 50, 120)},
}


@pytest.mark.parametrize("case", HARDER.values(), ids=HARDER)
@pytest.mark.parametrize("region", [Y < 0.1, None], ids=["given", "found"])
def test_scenes_of_other_kinds(case, region):
    rng, angles = np.random.default_rng(1), case.get("angles", ANGLES)
    truth = case.get("target", 0.2) + case.get("texture", 0.15) * field(rng, Y.shape, 2)
    truth *= case.get("there", Y > 0.125)
    metal = (truth, 0.8 * field(rng, Y.shape, 20), np.pi * field(rng, Y.shape, 20))
    water = (case.get("veil", 0.2 + 0.2 * X * Y), case.get("p", 0.6), 1.0)
    images = through_polarizer(angles, metal, water) + rng.normal(0, 0.002, (len(angles), 256, 256))
    assert distortion(descatter(images, angles, background=region).target, truth) < 5


def plain_scene(seed, polarization):
    """Twelve featureless patches under a strip of water whose backscatter lies at 0.4 rad."""
    rng = np.random.default_rng(seed)
    y, x = rng.random((2, 12, 1, 1))
    patch = np.argmin(np.hypot(Y - y, X - x), axis=0)
    truth = rng.uniform(0.1, 0.5, 12)[patch] * (Y >= 0.125)
    beams = (truth, *polarization(rng, patch)), (0.15 + 0.2 * X * Y + 0.1 * X, 0.6, 0.4)
    return through_polarizer(ANGLES, *beams) + rng.normal(0, 0.002, (4, 256, 256)), truth


PLAIN = {
    "materials": lambda rng, patch: (rng.uniform(0, 0.8, 12)[patch], 3 * rng.random(12)[patch]),
    "in places polarized as the water": lambda rng, _: (0.8 * field(rng, Y.shape, 25), 0.4),
}


@pytest.mark.parametrize("kind", PLAIN)
@pytest.mark.parametrize("region", [Y < 0.125, None], ids=["given", "found"])
def test_featureless_targets_are_not_taken_for_water(kind, region):
    errors = []
    for seed in range(5):
        images, truth = plain_scene(seed, PLAIN[kind])
        result = descatter(images, ANGLES, background=region)
        assert not result.background[truth > 0].any()
        errors.append(distortion(result.target, truth))
    assert np.median(errors) < 5


@pytest.mark.parametrize("options", [{"grain": 6}, {"noise": 0.01}], ids=str)
def test_the_water_is_found_beside_coarse_texture_and_in_noise(options):
    for seed in range(4):
        images, _, strip = scene("smooth", seed, **options)
        assert np.mean(descatter(images, ANGLES).background != strip) < 0.02


def test_a_region_that_holds_a_target_leaves_no_hole():
    rng = np.random.default_rng(0)
    truth = 0.05 + 0.25 * ((Y * 8 // 1 + X * 8 // 1) % 2)
    beams = (truth, 0.1, 1.0), (0.3 + 0.2 * X, 0.6, 0.4)
    images = through_polarizer(ANGLES, *beams) + rng.normal(0, 0.002, (4, 256, 256))
    result = descatter(images, ANGLES, background=np.hypot(X - 0.45, Y - 0.55) < 0.1)
    assert result.background_texture > 2
    assert np.corrcoef(result.target.ravel(), truth.ravel())[0, 1] > 0.98


@pytest.mark.parametrize("seed", range(4))
def test_uncertainty_flags_smooth_targets_of_varying_polarization(seed):
    for kind, grain in ("smooth", 2), ("patches", 100), ("smooth", 100), ("angle d", 100):
        images, truth, strip = scene(kind, seed, grain=grain)
        result = descatter(images, ANGLES, background=strip)
        flagged = result.uncertainty > 0.03
        assert flagged or distortion(result.target, truth) < 5
        assert kind == "patches" or flagged == (grain == 100)
    assert descatter(images, ANGLES, method="paper").uncertainty is None


@pytest.mark.parametrize("size", [1, 7, 16, 259])
def test_likely_errors_have_the_variance_of_the_solution(size):
    rng = np.random.default_rng(size)
    rows, right = rng.normal(size=(2 * size + 3, size)), rng.normal(size=size)
    matrix = rows.T @ rows
    solution, factor = solve_normal(np.triu(matrix), right)
    np.testing.assert_allclose(matrix @ solution, right, atol=1e-12)
    variance = np.mean(likely_errors(factor) ** 2, axis=0).sum()
    assert variance == pytest.approx(np.trace(np.linalg.inv(matrix)), rel=0.3)
    with pytest.raises(ValueError, match="no smooth backscatter"):
        solve_normal(-matrix, right)


def test_blas_gets_its_threads_back_after_fits_that_overlap():
    def counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    descatter(scene("patches", 0)[0], ANGLES)
    before, first, second = counts(), one_blas_thread(), one_blas_thread()
    with ThreadPoolExecutor(1) as other:
        first.__enter__()
        other.submit(second.__enter__).result()
        assert 1 in counts()
        first.__exit__(None, None, None)
        other.submit(second.__exit__, None, None, None).result()
    assert counts() == before


def test_the_region_that_is_found_is_the_water():
    images, _, strip = scene("patches", 0)
    result = descatter(images, ANGLES)
    assert not result.background[~strip].any()
    assert result.background[strip].mean() > 0.9
    assert result.background_texture < 1.3
    assert descatter(images, ANGLES, background=Y < 0.2).background_texture > 5


@given(
    st.integers(8, 70), st.integers(8, 70), st.sampled_from(METHODS), st.booleans(),
    st.sampled_from([1e-20, 1, 1e20]), st.sampled_from([0, 0.01, 0.1]), st.sampled_from([0, 0.3]),
)  # fmt: skip
def test_any_image_splits_into_two_that_are_not_negative(h, w, method, found, scale, noise, target):
    rng = np.random.default_rng(h * w)
    mask = np.arange(h)[:, None] < rng.integers(2, h + 1) + np.zeros(w)
    beams = (target * rng.random((h, w)) * ~mask, 0.2, 0.3), (0.5, 0.7, 0.5)
    images = scale * (through_polarizer(ANGLES, *beams) + rng.normal(0, noise, (4, h, w)))
    result = descatter(images, ANGLES, background=None if found else mask, method=method)
    assert result.target.dtype == result.backscatter.dtype == np.float32
    assert min(result.target.min(), result.backscatter.min()) >= 0
    total = (images.sum(axis=0) / 2).clip(0)
    np.testing.assert_allclose(result.target + result.backscatter, total, atol=1e-5 * scale)
    assert 0 <= result.clipped_fraction <= 1


def test_clipping_is_counted():
    images, _, strip = scene("angle d", 0, dop_grain=0)
    result = descatter(images, ANGLES, background=strip, method="schechner")
    assert result.clipped_fraction == pytest.approx(0.25, abs=0.02), "a quarter has a DoP over p"


@pytest.mark.parametrize("method", ["smooth", "paper"])
def test_missing_saturated_and_dead_pixels_do_not_spread(method):
    images, truth, strip = scene("one angle", 1)
    rng = np.random.default_rng(0)
    images[1, rng.random(truth.shape) < 0.03] = np.nan
    images[2, 100:140, 60:90] = 2
    dead = rng.random(truth.shape) < 0.001
    images[:, dead] = 0
    target = descatter(images, ANGLES, background=strip, method=method, saturation=2).target
    lost = ~(images < 2).all(axis=0)
    np.testing.assert_array_equal(np.isnan(target), lost)
    assert distortion(target[~lost & ~dead], truth[~lost & ~dead]) < 4


def test_full_8_bit_pixels_are_marked_and_do_not_spoil_the_rest():
    images, truth, strip = scene("patches", 1)
    counts = np.rint(600 * images).clip(0, 255).astype(np.uint8)
    result = descatter(counts, ANGLES, background=strip)
    lost = (counts == 255).any(axis=0)
    assert lost.mean() > 0.1
    np.testing.assert_array_equal(result.saturated, lost)
    assert distortion(result.target[~lost] / 600, truth[~lost]) < 5


def test_threads_change_nothing():
    images, _, _ = scene("patches", 0, size=500)
    one, three = (descatter(images, ANGLES, threads=threads).target for threads in (1, 3))
    np.testing.assert_array_equal(one, three)


@pytest.mark.parametrize("method", METHODS)
def test_estimates_are_steady_and_still_follow_a_change(method):
    clean, _, _ = scene("one angle", 2, size=128, d_deg=30, noise=0)
    rng, rows, steadied = np.random.default_rng(0), polarizer_rows(ANGLES), Descatterer(method)
    frames = [stokes(clean + rng.normal(0, 0.004, clean.shape), rows) for _ in range(16)]
    results = [steadied(frame, ANGLES) for frame in frames][8:]
    assert np.std([(r.p, r.d) for r in results], axis=0).max() < 3e-4
    assert np.std([r.backscatter[64:].mean() for r in results]) < 1e-3
    turned, _, _ = scene("one angle", 2, size=128, d_deg=50)
    assert np.degrees(steadied(stokes(turned, rows), ANGLES).d) == pytest.approx(50, abs=0.2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"images": np.ones((4, 32, 32))}, "degree of polarization is 0.000"),
        ({"images": np.zeros((4, 32, 32))}, "no usable light"),
        ({"images": np.ones((4, 32, 32, 3))}, "one channel at a time"),
        ({"angles_deg": (0, 45, 90)}, "3 images"),
        ({"angles_deg": (0, 90, 180, 270)}, "cannot determine"),
        ({"background": np.zeros((32, 32), bool)}, "selects no pixel"),
        ({"background": np.ones((32, 31), bool)}, "boolean mask"),
        ({"background": np.ones((32, 32))}, "boolean mask"),
        ({"method": "ica"}, "method must be"),
    ],
)
def test_bad_input_is_named(change, message):
    images, _, _ = scene("none", 0, size=32)
    with pytest.raises(ValueError, match=message):
        descatter(**{"images": images, "angles_deg": ANGLES, **change})


@pytest.mark.parametrize(("name", "whole", "detail"), [("LT", 0.40, 0.69), ("HT", 0.34, 0.33)])
@pytest.mark.parametrize("found", [False, True])
def test_the_real_scene_beats_smoothed_schechner(real_data, name, whole, detail, found):
    images, clear, region = real_scene(real_data / f"underwater/Scene1_{name}")
    result = descatter(images, REAL_ANGLES, background=None if found else region)
    assert result.target.min() >= 0
    assert result.clipped_fraction < 0.02
    assert result.background_texture > 2, "this scene has no open water, and the result says so"
    assert result.uncertainty > 0.03
    assert np.greater(correlations(result.target, clear), (whole, 0.9 * detail)).all()


def test_a_gradient_across_a_mosaic_is_not_taken_for_polarization():
    y, x = np.mgrid[:12, :20]
    images = decode_mosaic((100 + 7 * y + 3 * x).astype(np.uint16))
    expected = 100 + 7 * (y[::2, ::2] + 0.5) + 3 * (x[::2, ::2] + 0.5)
    np.testing.assert_array_equal(images[:, 1:-1, 1:-1], [expected[1:-1, 1:-1]] * 4)


def test_a_saturated_pixel_marks_only_what_draws_on_it():
    frame = np.tile(np.array([[1, 2], [3, 4]], np.uint16), (6, 6))
    frame[5, 4] = 255
    images = decode_mosaic(frame, saturation=255)
    assert np.argwhere(np.isnan(images)).tolist() == [[2, 2, 1], [2, 2, 2], [2, 3, 1], [2, 3, 2]]
    assert np.nanmin(images, axis=(1, 2)).tolist() == [1, 2, 3, 4]
    with pytest.raises(ValueError, match="even"):
        decode_mosaic(frame[1:])


def test_the_real_mosaic_gives_the_angles_of_its_four_discs(real_data):
    frame = imageio.imread(real_data / "polarization-mosaic/polarizer_IMX250MZR.png")
    image = stokes(decode_mosaic(frame), polarizer_rows(SONY_MOSAIC_DEG))
    discs = [image[:, 530:580, x // 2 - 25 : x // 2 + 25] for x in (390, 1000, 1620, 2180)]
    found = np.degrees(aolp(np.mean(discs, axis=(2, 3)).T))
    assert found == pytest.approx([83.3, 43.6, 175.1, 135.6], abs=1)
