"""The products that need no local Jones matrix, for one input state and for two."""

import numpy as np
import pytest
from matplotlib import colormaps

from stokesd.processing import psoct
from tests.psoct import media, oracle


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("states", [1, 2])
@pytest.mark.parametrize("shape", [(1, 1), (3, 5), (7, 9), (257, 256), (3, 21846)])
def test_intensity_and_stokes_vectors(rng, shape, states):
    field = media.gaussian(rng, *shape, 2, states).astype(np.complex64)
    expected = np.einsum("xzis,cij,xzjs->csxz", field.conj(), media.BASIS, field).real
    found = psoct.stokes_vectors(field, threads=2)
    np.testing.assert_allclose(found, expected, atol=1e-5)
    np.testing.assert_array_equal(found, psoct.stokes_vectors(field, threads=1))
    np.testing.assert_allclose(psoct.intensity(field, threads=2), expected[0].sum(0), atol=1e-5)


@pytest.mark.parametrize("states", [1, 2])
def test_dopu_against_the_window_mean_of_stokes_vectors(rng, states):
    noise = 0.05 * media.UNEQUAL[:, :states]
    field = media.noisy(rng, media.tissue(rng, (20, 40), (0.7, 0.1, 0.1, 0.1))[..., :states], noise)
    stokes = np.einsum("xzis,cij,xzjs->xzcs", field.conj(), media.BASIS, field).real
    stokes[:, :, :2] -= [noise[0] + noise[1], noise[0] - noise[1]]
    mean = oracle.window_sum(stokes, (5, 4))
    expected = np.linalg.norm(mean[:, :, 1:], axis=2).sum(-1) / mean[:, :, 0].sum(-1)
    found = psoct.dopu(field, window=(5, 4), noise=noise)
    np.testing.assert_allclose(found, np.minimum(expected, 1), atol=1e-5)


def test_noise_lowers_dopu_unless_corrected(rng):
    field = media.noisy(rng, media.tissue(rng, (60, 60)), 0.2 * media.UNEQUAL)
    assert psoct.dopu(field).mean() < 0.87
    assert psoct.dopu(field, noise=0.2 * media.UNEQUAL).mean() > 0.98


def test_effective_snr_is_a_harmonic_mean(rng):
    amplitude = np.sqrt(2 * np.array([[100, 25], [10, 50]]))[:, None, :]
    field = media.noisy(rng, np.broadcast_to(np.eye(2) * amplitude, (2000, 2, 2, 2)), 1.0)
    found = psoct.effective_snr(field, 1.0, separation=1, window=(4000, 1))
    assert found[0, 0] == pytest.approx(-10 * np.log10((0.01 + 0.04 + 0.1 + 0.02) / 4), abs=0.1)
    assert np.isnan(found[:, 1]).all()
    with pytest.raises(ValueError, match="needs noise"):
        psoct.effective_snr(field, 0, separation=1)


def buried(rng, field, tops, noise=1e-4):
    """Each A-line moved down to its own surface, with its own jitter, in noise."""
    moved = np.zeros_like(field)
    for x, top in enumerate(tops):
        moved[x, top:] = field[x, : field.shape[1] - top]
    moved[..., -1] *= np.exp(2j * np.pi * rng.random((len(field), 1, 1)))
    return media.noisy(rng, moved, noise)


def assert_grows_from(tops, found, per_pixel):
    depth = np.arange(found.shape[1]) - tops[:, None]
    assert np.isnan(found[depth < 0]).all()
    expected = np.abs(np.angle(np.exp(1j * per_pixel * depth)))
    errors = np.abs(found - expected)[depth > 5]
    assert errors.mean() < 1.2 * per_pixel
    assert errors.max() < 4 * per_pixel


@pytest.mark.parametrize("noise", [None, 1e-4])
def test_cumulative_retardation_through_fibres_and_jitter(rng, noise):
    tops = 20 + np.arange(40) // 8
    field = buried(rng, media.tissue(rng, (40, 120), per_pixel=0.05, axis=0.7), tops)
    assert_grows_from(tops, psoct.cumulative_retardation(field, noise=noise), 0.05)
    assert_grows_from(tops, psoct.cumulative_retardation(field, noise=noise, surface_px=tops), 0.05)


def test_retardation_from_one_circular_state(rng):
    tops = 20 + np.arange(40) // 8
    field = media.tissue(rng, (40, 120), per_pixel=0.05, axis=0.7, fibres=False)
    field = buried(rng, media.unitary(rng) @ field @ np.array([[1], [1j]]), tops)
    assert_grows_from(tops, psoct.circular_retardation(field, noise=1e-4), 0.05)
    with pytest.raises(ValueError, match="2 input state"):
        psoct.cumulative_retardation(field)
    with pytest.raises(ValueError, match="surface_px"):
        psoct.circular_retardation(field, surface_px=120)


def test_an_a_line_without_a_surface_has_no_retardation(rng):
    tops = np.array([20] * 5 + [60] + [20] * 5)
    field = buried(rng, media.tissue(rng, (11, 60), per_pixel=0.05), tops)
    top = psoct.surface(psoct.intensity(field), 4e-4)
    np.testing.assert_allclose(top, np.where(tops < 60, tops, np.nan), atol=2)
    found = psoct.cumulative_retardation(field, noise=1e-4)
    assert np.isnan(found[:, 30]).tolist() == (tops == 60).tolist()


def test_attenuation_of_two_layers(rng):
    rate = np.repeat([0, 1.0, 4.0], [20, 100, 280])
    lost = -np.diff(np.exp(-2 * 0.007 * np.cumsum([0, *rate])))
    exact = psoct.attenuation([lost], pixel_mm=0.007)[0]
    np.testing.assert_allclose(exact[:250], rate[:250], atol=0.002)
    power = lost * rng.gamma(4, 0.25, (300, 400)) + 1e-4 * rng.gamma(4, 0.25, (300, 400))
    power[3, 50] = np.nan
    found = psoct.attenuation(power, pixel_mm=0.007, noise=1e-4)
    assert np.nanmean(found[:, 20:120]) == pytest.approx(1, rel=0.03)
    assert np.nanmean(found[:, 120:150]) == pytest.approx(4, rel=0.03)
    assert np.isnan(found[:, 300:]).all()
    assert np.isnan(found[:, :150]).sum() == 1
    with pytest.raises(ValueError, match="pixel_mm"):
        psoct.attenuation(power, pixel_mm=0)


@pytest.mark.parametrize("rate", [0, 0.3, 1])
def test_attenuation_where_light_leaves_the_image(rng, rate):
    power = np.exp(-2 * 0.007 * rate * np.arange(512)) * rng.gamma(2, 0.5, (200, 512))
    power[:, 500:] = np.nan
    found = psoct.attenuation(power, pixel_mm=0.007)
    if rate:
        assert np.nanmean(found[:, :50]) == pytest.approx(rate, rel=0.05)
        assert np.nanmean(found[:, 350:400]) == pytest.approx(rate, rel=0.1)
    else:
        assert np.isnan(found).all()


def test_the_coherent_filter_adds_in_phase(rng):
    matrix = media.unitary(rng)
    speckle = media.gaussian(rng, 9, 12, 1, 1)
    field = speckle * matrix
    field[4, 6] = np.nan
    found = psoct.coherent_filter(field)
    weights = 0.5 ** np.array([4 / 9, 0, 4 / 9])
    amplitude = np.abs(speckle[2, 3:6, 0, 0]) @ weights / weights.sum()
    expected = amplitude * np.exp(1j * np.angle(speckle[2, 4])) * matrix
    np.testing.assert_allclose(found[2, 4], expected, atol=1e-6)
    np.testing.assert_array_equal(np.isnan(found), np.isnan(field))


@pytest.mark.parametrize(
    ("shape", "window", "scale"),
    [
        ((130, 7, 2, 2), (3, 1), 1),
        ((5, 37, 2, 2), (1, 3), 1),
        ((9, 48, 2, 1), (4, 6), 1e30),
        ((3, 5, 2, 2), (7, 41), 1e-30),
    ],
)
def test_the_coherent_filter_agrees_with_the_oracle(rng, shape, window, scale):
    field = (scale * (rng.normal(size=shape) + 1j * rng.normal(size=shape))).astype(np.complex64)
    field[1, 2, 0, 0], field[2, 3], field[0, -1, 1, 0] = np.nan, 0, np.inf
    found = psoct.coherent_filter(field, window, threads=2)
    np.testing.assert_allclose(found, oracle.coherent_filter(field, window), rtol=1e-6)


def test_the_coherent_filter_lowers_entropy(rng):
    field = media.tissue(rng, (40, 60), media.shares_for(0.6, "reciprocal"), correlation=(0, 0.7))
    plain, filtered = (
        psoct.cloude_pottier(f, separation=2).entropy.mean()
        for f in (field, psoct.coherent_filter(field))
    )
    assert filtered < plain - 0.1


@pytest.mark.parametrize("name", ["plasma", "tab10"])
def test_a_composite_has_matplotlibs_colours(rng, name):
    image, rate = rng.uniform(-0.5, 2.5, (30, 7)), 10 ** rng.uniform(-2, 2, (30, 7))
    expected = colormaps[name](image / 2)[..., :3] * (np.log10(rate[..., None]) / 2 + 0.5).clip(
        0, 1
    )
    found = psoct.composite(image, rate, limits=(0, 2), colormap=name)
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_composite():
    found = psoct.composite([[0.5, 0.5, np.nan, 0.5, 9]], [[10, 1, 10, np.nan, 99]], limits=(0, 1))
    half, top = (np.array(colormaps["plasma"](value)[:3]) for value in (0.5, 1.0))
    np.testing.assert_allclose(found[0], [half, half / 2, 0 * half, 0 * half, top], atol=1e-6)
    with pytest.raises(ValueError, match="attenuation is"):
        psoct.composite(np.ones((2, 2)), np.ones((2, 3)), limits=(0, 1))
