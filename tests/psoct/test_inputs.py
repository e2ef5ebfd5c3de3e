"""Missing data, unusual arrays and bad arguments."""

import copy

import numpy as np
import pytest

from stokesd.processing import psoct
from tests.psoct import media, oracle


@pytest.fixture
def field():
    return media.tissue(np.random.default_rng(0), (30, 60), (0.8, 0.1, 0.1, 0), per_pixel=0.2)


def test_the_contract(field):
    found = psoct.cloude_pottier(field, separation=2)
    for image in found.entropy, found.retardation, found.optic_axis:
        assert (image.shape, image.dtype) == ((30, 60), np.float32)
        assert np.isfinite(image).all()
    assert (found.local_jones.shape, found.local_jones.dtype) == (field.shape, np.complex64)
    assert list(copy.copy(found)) == list(found)
    with pytest.raises(AttributeError, match="add 'samples' to outputs"):
        _ = found.samples


@pytest.mark.parametrize("separation", [1, 2, 3, 6])
def test_which_depths_a_pixel_pairs(separation):
    field = np.tile(np.eye(2, dtype=complex), (1, 20, 1, 1))
    field[:, 10:] = media.retarder(1.0)
    found = psoct.cloude_pottier(field, separation=separation, window=(1, 1)).retardation[0]
    upper = np.arange(20) - separation // 2
    expected = np.where((upper < 0) | (upper + separation > 19), np.nan, 1.0)
    np.testing.assert_allclose(
        found, expected * ((upper < 10) & (upper + separation >= 10)), atol=1e-5
    )


@pytest.mark.parametrize("bad", [np.nan, np.inf, complex(0, -np.inf)])
def test_a_broken_pixel_is_nan_and_is_left_out_of_its_neighbours(field, bad):
    field[7, 20, 1, 0] = field[20] = bad
    broken = ~np.isfinite(field).all((2, 3))
    found = psoct.cloude_pottier(field, separation=3)
    for image in found.values():
        np.testing.assert_array_equal(np.isnan(image).reshape(30, 60, -1).all(-1), broken)
    expected = oracle.cloude_pottier(field, separation=3).entropy
    np.testing.assert_allclose(found.entropy[~broken], expected[~broken], atol=1e-4)


def test_a_mask_counts_as_nan(field):
    masked = np.ma.masked_array(field.astype(complex), np.abs(field) > 2)
    found, expected = (
        psoct.cloude_pottier(f, separation=2) for f in (masked, masked.filled(np.nan))
    )
    np.testing.assert_array_equal(found.entropy, expected.entropy)


def test_a_wild_pixel_spoils_only_the_a_lines_that_reach_it(field):
    clean = psoct.cloude_pottier(field, separation=2).entropy
    field[0, 5] = 3e38
    found = psoct.cloude_pottier(field, separation=2).entropy
    np.testing.assert_array_equal(found[6:], clean[6:])
    assert np.isnan(found[:6, 12:]).all()


@pytest.mark.parametrize("noise", [None, 0, 1e-3])
def test_zeros_are_no_signal(field, noise):
    field[:, 30:] = 0
    found = psoct.cloude_pottier(field, separation=2, noise=noise)
    assert np.isfinite(found.entropy[:, :31]).all()
    assert np.isnan(found.entropy[:, 32:]).all()
    for image in psoct.cloude_pottier(0 * field, separation=2, noise=noise).values():
        assert np.isnan(image).all()


@pytest.mark.parametrize(
    "options",
    [{"separation": 4}, {"separation": None}, {"separation": 4, "noise_method": "entropy"}],
)
def test_noise_alone_is_no_signal(options):
    field = media.noisy(np.random.default_rng(1), np.zeros((100, 200, 2, 2)), media.UNEQUAL, 0.67)
    for image in psoct.cloude_pottier(field, noise=media.UNEQUAL, **options).values():
        assert np.isnan(image).all()


def test_noise_far_above_the_signal_is_no_signal(field):
    assert np.isnan(psoct.cloude_pottier(field * 1e-20, separation=2, noise=1e20).entropy).all()


def test_stray_pixels_above_the_threshold_are_no_tissue(field):
    field *= 1e-3
    field[10, 20:23] = np.eye(2)
    assert np.isnan(psoct.cloude_pottier(field, separation=2, threshold=0.1).entropy).all()


def test_the_dark_rim_of_a_depolarizer_does_not_read_as_pure():
    rng = np.random.default_rng(0)
    layer = media.tissue(rng, (200, 60), media.shares_for(0.85, "reciprocal"))
    layer[:, 30:] = 0
    entropy = psoct.cloude_pottier(media.noisy(rng, layer, 1e-3), separation=4, noise=1e-3).entropy
    assert np.isfinite(entropy[:, :28]).all()
    assert np.isnan(entropy[:, 31:]).mean() > 0.999
    assert np.isnan(entropy[:, 30]).mean() > 0.6


@pytest.mark.parametrize("noise", [0.1, 0.01])
def test_dark_speckle_makes_no_holes(noise):
    rng = np.random.default_rng(0)
    field = media.noisy(rng, media.tissue(rng, (200, 256), correlation=(0, 0.7)), noise)
    assert np.isfinite(psoct.cloude_pottier(field, separation=4, noise=noise).entropy).all()


def test_any_memory_layout_gives_the_same_and_is_left_alone(field):
    unaligned = np.frombuffer(b"-" + field.tobytes(), np.complex64, offset=1).reshape(field.shape)
    others = (
        np.frombuffer(field.tobytes(), np.complex64).reshape(field.shape),
        unaligned,
        np.asfortranarray(field),
        np.repeat(field, 2, axis=1)[:, ::2],
        field.astype(">c8"),
        field.astype(complex),
    )
    for function in (
        psoct.intensity,
        psoct.stokes_vectors,
        psoct.dopu,
        psoct.coherent_filter,
        entropy,
    ):
        for other in others:
            np.testing.assert_allclose(function(other), function(field), atol=1e-6)
            np.testing.assert_array_equal(other, field)
    assert field.flags.writeable


def entropy(field):
    return psoct.cloude_pottier(field, separation=2).entropy


@pytest.mark.parametrize("shape", [(0, 9), (1, 3)])
def test_hardly_any_pixels(shape):
    field = np.ones((*shape, 2, 2), np.complex64)
    for function in entropy, psoct.intensity, psoct.dopu, psoct.cumulative_retardation:
        assert function(field).shape == shape
    assert psoct.stokes_vectors(field).shape == (4, 2, *shape)
    assert psoct.attenuation(psoct.intensity(field), pixel_mm=1).shape == shape


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"separation": 0}, "separation must be from 1 to 59"),
        ({"separation": 60}, "separation must be from 1 to 59"),
        ({"separation": 2.5}, "whole number"),
        ({"window": 7}, "two sizes"),
        ({"window": (0, 3)}, "window must be from 1"),
        ({"window": (3, 10**9)}, "window must be from 1"),
        ({"noise": -1}, "not negative"),
        ({"noise": np.nan}, "finite"),
        ({"noise": 1j}, "real"),
        ({"noise": np.ones(60)}, "does not broadcast"),
        ({"noise": 1, "weighting": "norm"}, "distorts"),
        ({"noise_method": "entropy"}, "needs noise"),
        ({"outputs": ["noise_entropies"]}, "needs noise_method"),
        ({"outputs": ["entrpy"]}, "one of entropy"),
        ({"order": "paper"}, "one of detector, input"),
        ({"correlation": (0, 1)}, "below 1"),
        ({"correlation": 0.5}, "two values"),
        ({"threshold": -3}, "linear intensity"),
        ({"min_snr_db": np.nan}, "min_snr_db"),
        ({"axis_plane": np.ones((2, 3))}, "orthogonal"),
        ({"threads": 0}, "threads"),
    ],
)
def test_bad_arguments(field, options, message):
    with pytest.raises(ValueError, match=message):
        psoct.cloude_pottier(field, **{"separation": 2} | options)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.ones((5, 5, 4)), "has the shape"),
        (np.ones((5, 5, 2, 1)), "2 input state"),
        (np.full((5, 5, 2, 2), "a"), "complex numbers"),
        (np.ones((5, 1, 2, 2)), "at least 2 depths"),
    ],
)
def test_bad_fields(array, message):
    with pytest.raises(ValueError, match=message):
        psoct.cloude_pottier(array, separation=1)
