"""Media whose entropy, retardation and axis are known."""

import numpy as np
import pytest

from stokesd.processing import psoct
from tests.psoct import media


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("correlation", [(0, 0), (0.6, 0.74)])
@pytest.mark.parametrize("family", media.FAMILIES)
def test_the_default_entropy_is_unbiased_from_10_db(rng, family, correlation):
    biases = media.entropy_biases(rng, (96, 128), family, correlation, snrs_db=(10, 30))
    assert np.abs(biases).max() < 0.05


def test_the_papers_correction_erases_true_entropy(rng):
    biases = media.entropy_biases(rng, (64, 64), "isotropic", (0, 0), (10,), noise_method="entropy")
    assert biases[-1, 0] < -0.25


def test_oversampling_must_be_allowed_for(rng):
    field = media.tissue(rng, (128, 128), media.shares_for(0.9, "graded"), correlation=(0.85, 0.74))
    measured = psoct.speckle_correlation(field)
    assert measured == pytest.approx((0.85, 0.74), abs=0.02)
    naive, aware, default = (
        psoct.cloude_pottier(field, separation=4, correlation=c).entropy[5:-5, 5:-5].mean()
        for c in ((0, 0), measured, None)
    )
    assert 0.9 - naive > 0.04
    assert abs(0.9 - aware) < 0.025
    assert abs(0.9 - default) < 0.04


@pytest.mark.parametrize("kind", ["plate", "steps", "correlated in depth"])
def test_only_shared_speckle_counts_as_oversampling(rng, kind):
    field = {
        "plate": lambda: media.noisy(rng, np.tile(media.unitary(rng), (128, 90, 1, 1)), 0.1),
        "steps": lambda: media.patchwork(1),
        "correlated in depth": lambda: media.tissue(rng, (128, 90), correlation=(0, 0.74)),
    }[kind]()
    default, told = (
        psoct.cloude_pottier(field, separation=4, correlation=c).entropy for c in (None, (0, 0))
    )
    np.testing.assert_array_equal(default, told)


@pytest.mark.parametrize("family", media.FAMILIES)
def test_the_bias_stays_bounded_down_to_the_dimmest_pixels_shown(rng, family):
    biases = np.abs(media.entropy_biases(rng, (96, 128), family, (0, 0), snrs_db=(4, 7)))
    assert (biases.max(axis=0) < [0.11, 0.06]).all()


def test_speckle_correlation_ignores_phase_brightness_and_empty_depths(rng):
    field = media.tissue(rng, (128, 256), correlation=(0.5, 0.7))
    field *= np.exp(2j * np.pi * rng.random((128, 1, 1, 1)) - np.arange(256)[:, None, None] / 20)
    field = media.noisy(rng, field, 1e-6)
    assert psoct.speckle_correlation(field, 1e-6) == pytest.approx((0.5, 0.7), abs=0.03)
    with pytest.raises(ValueError, match="scattering sample"):
        psoct.speckle_correlation(field[:, 200:], 1e-6)
    assert [psoct.independent_separation(c) for c in (0, 0.3, 0.72, 0.9)] == [1, 2, 4, 6]


@pytest.mark.parametrize("delta_n", [5e-4, 1e-3, 3e-3])
def test_birefringence_in_physical_units(rng, delta_n):
    per_pixel = 4 * np.pi * delta_n * 6900 / 1297
    field = media.noisy(rng, media.tissue(rng, (64, 128), per_pixel=per_pixel, axis=0.3), 0.003)
    retardation = psoct.cloude_pottier(field, separation=4, noise=0.003).retardation
    found = psoct.birefringence(retardation, separation=4, pixel_um=6.9 * 1.38, wavelength_nm=1297)
    assert np.nanmean(found) == pytest.approx(delta_n, rel=0.02)


def test_jitter_cancels_in_the_default_order_only(rng):
    field = media.tissue(rng, (40, 40), per_pixel=0.3, axis=0.4)
    field[..., 1] *= np.exp(2j * np.pi * rng.random((40, 1, 1)))
    default, paper = (
        psoct.cloude_pottier(field, separation=4, order=o) for o in ("detector", "input")
    )
    assert default.entropy.max() < 1e-4
    np.testing.assert_allclose(default.retardation, 1.2, atol=1e-4)
    assert paper.entropy.mean() > 0.1


@pytest.mark.parametrize("axis_deg", [0, 20, 45, 90, 135, 179])
def test_the_axis_is_the_fast_one(rng, axis_deg):
    field = media.tissue(rng, (8, 20), per_pixel=0.3, axis=np.radians(axis_deg), fibres=False)
    found = psoct.cloude_pottier(field, separation=2).optic_axis
    assert ((found >= 0) & (found < np.pi)).all()
    assert np.abs(np.sin(found - np.radians(axis_deg))).max() < 1e-4


def test_the_sign_convention_is_that_of_the_mueller_matrices():
    """A quarter wave with its fast axis at 0 takes S2 to -S3."""
    field = media.retarder(np.pi / 2) @ np.array([[1, 1], [1, 1j]])
    vectors = psoct.stokes_vectors(field[None, None])[..., 0, 0].T
    np.testing.assert_allclose(vectors, [[2, 0, 0, -2], [2, 0, 2, 0]], atol=1e-6)


def test_the_axis_plane_undoes_the_fibres(rng):
    before, after = media.unitary(rng), media.unitary(rng)

    def plate(angle_deg, **options):
        field = (
            after @ np.array([[np.eye(2), media.retarder(1.35, np.radians(angle_deg))]]) @ before
        )
        return psoct.cloude_pottier(field, separation=1, **options)

    known = [10, 40, 75]
    fit = psoct.fit_axis_plane(
        [plate(a, outputs="axis_vector").axis_vector[:, 0, 0] for a in known], known
    )
    assert fit.error_deg < 0.05
    for angle in range(5, 180, 10):
        found = plate(angle, axis_plane=fit.plane).optic_axis[0, 0]
        assert np.degrees(found) == pytest.approx(angle, abs=0.01)


def test_an_axis_plane_needs_angles_that_fix_it():
    vectors = [[1, 0, 0], [-1, 0, 0]]
    with pytest.raises(ValueError, match="45 degrees apart"):
        psoct.fit_axis_plane(vectors, [0, 90])
    with pytest.raises(ValueError, match="could not be measured"):
        psoct.fit_axis_plane([[1, 0, 0], [np.nan, 0, 0]], [0, 45])
    assert psoct.fit_axis_plane(vectors, [0, 45]).error_deg > 20


def test_diattenuation(rng):
    step = np.diag([1.05 * np.exp(0.1j), np.exp(-0.1j)])
    powers = np.array([np.linalg.matrix_power(step, z) for z in range(20)])
    field = media.gaussian(rng, 12, 20, 1, 1) * (media.unitary(rng) @ powers @ media.unitary(rng))
    found = psoct.cloude_pottier(field, separation=3, outputs=["diattenuation", "retardation"])
    np.testing.assert_allclose(found.diattenuation, (1.05**6 - 1) / (1.05**6 + 1), atol=1e-5)
    np.testing.assert_allclose(found.retardation, 0.6, atol=1e-5)
