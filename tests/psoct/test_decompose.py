import numpy as np
import pytest

from stokesd.processing import decompose
from tests.psoct import media, oracle

SPECTRA = {
    "distinct": (0.6, 0.25, 0.1, 0.05),
    "rank 1": (1, 0, 0, 0),
    "nearly rank 1": (1, 1e-4, 1e-6, 1e-8),
    "rank 2": (0.6, 0.4, 0, 0),
    "two pairs": (0.5, 0.5, 0, 0),
    "tied middle": (0.6, 0.2, 0.2, 0),
    "tied minor three": (0.7, 0.1, 0.1, 0.1),
    "tied major three": (0.3, 0.3, 0.3, 0.1),
    "all tied": (1, 1, 1, 1),
    "nearly all tied": (1.00003, 1.00001, 1, 0.99999),
    "close": (0.401, 0.4, 0.15, 0.049),
    "indefinite": (1, 0.3, 0.02, -0.01),
}


def covariances(values, count=300):
    bases = np.linalg.qr(media.gaussian(np.random.default_rng(0), count, 4, 4))[0]
    bases[:4] = [np.roll(np.eye(4), i, axis=0) for i in range(4)]  # Elements that are exactly 0.
    return bases * np.array(values) @ bases.conj().swapaxes(1, 2), bases


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("name", SPECTRA)
def test_known_spectra(name, dtype):
    values = np.array(SPECTRA[name], float)
    matrices, bases = covariances(values)
    found = decompose(matrices.astype(dtype), all_components=True)
    np.testing.assert_allclose(found.eigenvalues, np.broadcast_to(values, (300, 4)), atol=2e-5)
    assert (np.diff(found.eigenvalues) <= 0).all()
    if values.min() >= 0:
        assert (found.eigenvalues >= 0).all()
        np.testing.assert_allclose(found.entropy, oracle.entropy_of(values), atol=1e-4)
    vectors = found.components.reshape(4, -1, 4).transpose(1, 2, 0)
    inverse = vectors.conj().swapaxes(1, 2)
    assert np.abs(inverse @ vectors - np.eye(4)).max() < 2e-3
    assert np.abs(vectors * values @ inverse - matrices).max() < 2e-3
    if values[0] - values[1] > 0.01:
        expected = oracle.retardation_of(bases[4:, :, 0].reshape(-1, 2, 2))
        np.testing.assert_allclose(oracle.retardation_of(found.dominant[4:]), expected, atol=1e-4)


@pytest.mark.parametrize("scale", [1e-200, 1e-30, 1e30, 1e200])
def test_any_scale(scale):
    matrices, _ = covariances(SPECTRA["distinct"], 20)
    found = decompose(matrices * scale)
    np.testing.assert_allclose(found.eigenvalues[7] / scale, SPECTRA["distinct"], rtol=1e-5)
    np.testing.assert_allclose(found.entropy, decompose(matrices).entropy, atol=1e-6)


def test_zero_and_broken_matrices_touch_no_other():
    matrices, _ = covariances(SPECTRA["distinct"], 6)
    matrices[1], matrices[2, 3, 1], matrices[3, 0, 0] = 0, np.nan, np.inf
    found = decompose(matrices)
    assert np.isnan(found.entropy).tolist() == [False, True, True, True, False, False]
    assert np.isnan(found.dominant[1:4]).all()
    assert (found.eigenvalues[1] == 0).all()
    assert np.isnan(found.eigenvalues[2:4]).all()


@pytest.mark.parametrize("shape", [(), (0,), (1,), (3, 0), (2, 3, 700)])
def test_shapes(shape):
    found = decompose(np.broadcast_to(np.diag([1, 2, 4, 1]), (*shape, 4, 4)), threads=2)
    assert found.eigenvalues.shape == (*shape, 4)
    assert found.entropy.shape == shape
    assert found.eigenvalues.dtype == found.entropy.dtype == np.float32
    np.testing.assert_allclose(found.entropy, 0.875, atol=1e-5)
    expected = np.broadcast_to([[0, 0], [1, 0]], (*shape, 2, 2))
    np.testing.assert_allclose(np.abs(found.dominant), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (np.eye(3), "4, 4"),
        (np.full((4, 4), "a"), "numbers"),
        (np.triu(np.ones((4, 4))), "Hermitian"),
        (-np.eye(4), "positive trace"),
    ],
)
def test_what_is_no_covariance_is_refused(matrix, message):
    with pytest.raises(ValueError, match=message):
        decompose(matrix)
