import numpy as np
import pytest

from stokesd.processing.polarimetry.shift import find_shift, undo_shift


def blobs(dy=0.0, dx=0.0):
    y, x = np.indices((70, 90))[..., None]
    cy, cx = np.random.default_rng(0).uniform(-10, 100, (2, 150))
    return np.exp(-((y - cy - dy) ** 2 + (x - cx - dx) ** 2) / 18).sum(axis=-1)


@pytest.mark.parametrize("shift", [(0, 0), (0.3, -0.45), (-2.7, 5.2), (4, -1)])
def test_a_known_shift_is_found_and_undone(shift):
    np.testing.assert_allclose(find_shift(blobs(), 0.6 * blobs(*shift)), shift, atol=0.005)
    back = undo_shift(blobs(*shift), shift)
    np.testing.assert_allclose(back[8:-8, 8:-8], blobs()[8:-8, 8:-8], atol=0.004)
    y, x = np.indices(back.shape) + np.reshape(shift, (2, 1, 1))
    outside = (y < -0.5) | (y > 69.5) | (x < -0.5) | (x > 89.5)
    np.testing.assert_array_equal(np.isnan(back), outside)


def test_a_shift_beyond_the_image_is_refused():
    for shift in (0, 1e9), (np.nan, 0):
        with pytest.raises(ValueError, match="leaves nothing"):
            undo_shift(blobs(), shift)
