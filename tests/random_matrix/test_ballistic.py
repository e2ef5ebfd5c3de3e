import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import convolve1d

from stokesd.processing import ballistic
from stokesd.processing.random_matrix import cnr, psnr, separate_ballistic
from tests.random_matrix.oracle import fixed_rank, gain_db, scan, speckle
from tests.random_matrix.scans import fundus_scan, real_scans

DEPTH = np.arange(1024)
ENVELOPES = {"filled": 1.0, "tissue": (DEPTH > 100) * np.exp(-(DEPTH - 100) / 120)}
envelopes = pytest.mark.parametrize("envelope", ENVELOPES.values(), ids=ENVELOPES)


@given(
    st.integers(1, 300), st.integers(40, 99), st.sampled_from([1, 3, 7, 9, 15]), st.integers(1, 3)
)
def test_a_fixed_rank_equals_the_oracle(lines, depths, window, rank):
    _, measured = scan(2, jitter=1, shape=(lines, depths), snr_db=30, seed=lines)
    rank = min(rank, window)
    expected = fixed_rank(measured.astype(complex), window, rank)
    found = ballistic(measured, window=window, rank=rank)
    assert found.dtype == np.complex64
    np.testing.assert_allclose(found, expected, atol=2e-3)


def test_eigenvalues_remainder_and_rank():
    _, measured = scan(8, shape=(40, 512))
    parts = separate_ballistic(measured)
    window = measured[17:24].astype(complex)
    expected = np.linalg.eigvalsh(window @ window.conj().T)[::-1]
    np.testing.assert_allclose(parts.eigenvalues[20], expected, rtol=1e-3)
    np.testing.assert_allclose(parts.ballistic + parts.remainder, measured, atol=1e-6)
    assert set(parts.rank) <= {1, 2}


@envelopes
@pytest.mark.parametrize("jitter", [0, 1])
def test_the_default_gains_7_db_on_an_oversampled_scan(envelope, jitter):
    truth, measured = scan(8, jitter=jitter, envelope=envelope)
    assert gain_db(truth, measured, ballistic(measured)) > 7.5


@envelopes
@pytest.mark.parametrize("snr_db", [0, 10, 30, 70])
@pytest.mark.parametrize("blur", [0, 0.5, 0.7, 1, 1.3, 2, 8])
def test_the_default_does_no_harm(envelope, snr_db, blur):
    truth, measured = scan(blur, jitter=1, snr_db=snr_db, envelope=envelope, shape=(96, 1024))
    assert gain_db(truth, measured, ballistic(measured)) > -0.2


@pytest.mark.parametrize("sideways", [0.5, 1, 4])
def test_a_disturbance_that_neighbours_share_is_never_made_worse(sideways):
    truth, measured = scan(8, jitter=1, sideways=sideways)
    assert gain_db(truth, measured, ballistic(measured)) > (6 if sideways == 0.5 else -0.1)


def test_a_specular_surface_does_not_pass_undersampled_tissue_off_as_noise():
    truth, measured = scan(0, snr_db=25, envelope=ENVELOPES["tissue"])
    surface = 30.0 * (DEPTH == 100)
    assert gain_db(truth + surface, measured + surface, ballistic(measured + surface)) > -0.2


def test_a_narrow_band_does_not_pass_for_lateral_overlap():
    taps = np.hanning(17)
    truth, measured = (convolve1d(field, taps, axis=1) for field in scan(0.5))
    assert gain_db(truth, measured, ballistic(measured)) > -0.2


@pytest.mark.parametrize("apart", [40, 100, 250, 500])
@pytest.mark.parametrize("taps", [[1.0], np.hanning(7)], ids=["sharp", "blurred"])
def test_sparse_reflectors_do_not_pass_for_lateral_overlap(apart, taps):
    def gain(blur):
        fields = scan(blur, jitter=1, envelope=DEPTH % apart == 30)
        truth, measured = (convolve1d(field, taps, axis=1) for field in fields)
        return gain_db(truth, measured, ballistic(measured))

    assert gain(0.5) > -0.2
    assert gain(8) > (7 if apart <= 100 else -0.2)


def test_each_part_of_a_scan_is_judged_by_its_own_sampling():
    truth, measured = np.concatenate([scan(8), scan(0.5)], axis=1)
    filtered = ballistic(measured)
    assert gain_db(truth[:230], measured[:230], filtered[:230]) > 7
    assert gain_db(truth[280:], measured[280:], filtered[280:]) > -0.2


@pytest.mark.parametrize("rank", [0, 1, 3])
def test_the_likelihood_ratio_finds_the_rank(rank):
    rng = np.random.default_rng(rank)
    mixing = np.exp(2j * np.pi * np.outer(np.arange(600), np.arange(rank)) / 7)
    signal = mixing @ speckle(rng, (3, 1024))[:rank]
    found = separate_ballistic(signal + speckle(rng, (600, 1024)), rank="test").rank[3:-3]
    assert np.mean(found == rank) > 0.97


@pytest.mark.parametrize("rank", [None, "test", 2])
def test_threads_change_nothing(rank):
    _, measured = scan(4, jitter=1, shape=(531, 200))
    alone = ballistic(measured, rank=rank, threads=1)
    for threads in 2, 3, 7:
        np.testing.assert_array_equal(ballistic(measured, rank=rank, threads=threads), alone)


@pytest.mark.parametrize("scale", [1e-30, 1e-12, 3e-5, 7e6, 1e15, 1e30])
def test_any_scale(scale):
    _, measured = scan(8, shape=(40, 256))
    found = ballistic(measured * np.float32(scale)) / np.float32(scale)
    np.testing.assert_allclose(found, ballistic(measured), atol=1e-3)


def test_missing_pixels_stay_missing_and_do_not_spread():
    truth, measured = scan(8)
    measured[50], measured[:, 7], measured[90, 300] = np.nan, np.nan, np.inf
    before, known = measured.copy(), np.isfinite(measured)
    parts = separate_ballistic(measured)
    np.testing.assert_array_equal(np.isfinite(parts.ballistic), known)
    np.testing.assert_array_equal(measured, before)
    assert np.isnan(parts.rank[50])
    assert gain_db(truth[known], measured[known], parts.ballistic[known]) > 7.5


@pytest.mark.parametrize("shape", [(1, 1), (2, 5), (3, 1), (9, 3), (64, 64)])
@pytest.mark.parametrize("value", [0, 1 + 2j])
def test_lines_that_are_all_alike_come_back(shape, value):
    lines = np.full(shape, value, np.complex64)
    np.testing.assert_allclose(ballistic(lines), lines, atol=1e-5)
    assert lines.flags.writeable


@pytest.mark.parametrize(
    ("lines", "options", "message"),
    [
        (np.ones((9, 9)), {}, "must be complex"),
        (np.ones(9, complex), {}, "shape"),
        (np.ones((0, 9), complex), {}, "shape"),
        (np.ones((9, 9), complex), {"window": 6}, "odd"),
        (np.ones((9, 9), complex), {"window": 1001}, "odd"),
        (np.ones((9, 9), complex), {"rank": 0}, "rank"),
        (np.ones((9, 9), complex), {"rank": 8}, "rank"),
    ],
)
def test_bad_input_is_named(lines, options, message):
    with pytest.raises(ValueError, match=message):
        ballistic(lines, **options)


def test_scores_by_hand():
    image = np.array([[8.0, 12.0, np.nan], [1.0, 3.0, np.nan]])
    signal = np.array([[True] * 3, [False] * 3])
    assert cnr(image, signal, ~signal) == pytest.approx(10 * np.log10(8 / np.sqrt(5)))
    assert psnr(1j * image, np.s_[:1], np.s_[1:]) == pytest.approx(20 * np.log10(12))
    with pytest.raises(ValueError, match="not dB"):
        psnr(-image, signal, ~signal)
    with pytest.raises(ValueError, match="fewer than two"):
        cnr(image, signal, signal & False)


@pytest.mark.parametrize(("spacing_um", "least_db"), [(0.36, 4), (5.8, -0.2)])
def test_the_monte_carlo_fundus(spacing_um, least_db):
    fundus = fundus_scan(a_lines=2048, spacing_um=spacing_um, photons=10_000)
    assert gain_db(fundus.ballistic, fundus.measured, ballistic(fundus.measured)) > least_db


def test_the_real_scans_are_undersampled_and_keep_their_tissue(real_data):
    for lines in real_scans(real_data):
        tissue, power = np.s_[:, 20:200], np.sum(abs(lines[:, 20:200]) ** 2)
        assert np.sum(abs(ballistic(lines)[tissue]) ** 2) > 0.95 * power
        assert np.sum(abs(ballistic(lines, rank=1)[tissue]) ** 2) < 0.7 * power


@pytest.mark.parametrize("threads", [1, 2])
def test_the_seams_between_blocks_do_not_show(threads):
    _, lines = scan(8, jitter=1, shape=(390, 2048))
    found = ballistic(lines, rank=1, threads=threads)
    np.testing.assert_allclose(found, fixed_rank(lines), atol=1e-4)
