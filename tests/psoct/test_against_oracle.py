"""The kernel against float64 NumPy."""

import numpy as np
import pytest

from stokesd.processing import psoct
from stokesd.processing.buffers import scratch
from stokesd.processing.psoct.results import OUTPUTS
from tests.psoct import media, oracle

EVERY = [name for name in OUTPUTS if name != "noise_entropies"]


def assert_agree(found, expected):
    np.testing.assert_allclose(found.entropy, expected.entropy, atol=1e-4, equal_nan=True)
    separated = expected.gap > 0.01
    assert separated.any()
    assert np.abs(found.retardation - expected.retardation)[separated].max() < 2e-3


@pytest.mark.parametrize("scale", [1e-30, 1e-9, 1, 3e7, 1e30])
@pytest.mark.parametrize("small_sample", [False, True])
def test_speckle_spanning_80_db_at_any_scale(scale, small_sample):
    field = media.patchwork(1) * np.float32(scale)
    options = {"separation": 3, "small_sample": small_sample}
    assert_agree(psoct.cloude_pottier(field, **options), oracle.cloude_pottier(field, **options))


@pytest.mark.parametrize("scale", [1e-120, 1e120])
def test_double_precision_beyond_the_range_of_float32(scale):
    field = media.patchwork(2, span_db=10).astype(complex)
    found = psoct.cloude_pottier(field * scale, separation=2, noise=1e-3 * scale**2)
    assert_agree(found, oracle.cloude_pottier(field, separation=2, noise=1e-3))


def test_dim_tissue_below_a_surface_140_db_brighter():
    field = media.patchwork(3, span_db=0)
    field[:, 10:14] *= 1e7
    found = psoct.cloude_pottier(field, separation=2)
    assert_agree(found, oracle.cloude_pottier(field, separation=2))


@pytest.mark.parametrize(
    "options",
    [
        {"separation": 4},
        {"separation": None},
        {"separation": 2, "order": "input"},
        {"separation": 3, "weighting": "norm"},
        {"separation": 3, "threshold": 0.05},
        {"separation": 4, "noise": True},
        {"separation": 1, "noise": True, "order": "input"},
        {"separation": None, "noise": True},
        {"separation": 2, "noise": True, "noise_method": "entropy"},
        {"separation": 2, "noise": True, "noise_method": "entropy", "order": "input"},
        {"separation": None, "noise": True, "noise_method": "entropy"},
    ],
    ids=str,
)
def test_every_output_of_every_method(options):
    rng = np.random.default_rng(4)
    field = media.tissue(rng, (14, 50), (0.7, 0.17, 0.09, 0.04), per_pixel=0.25, axis=1)
    field = field @ np.diag([1, 0.8]) * np.linspace(1, 0.6, 50)[:, None, None]
    if "noise" in options:
        options = options | {"noise": 0.02 * media.UNEQUAL * rng.uniform(0.5, 1.5, (50, 1, 1))}
        field = media.noisy(rng, field, options["noise"])
    extra = ["noise_entropies"] * ("noise_method" in options)
    found = psoct.cloude_pottier(field, outputs=EVERY + extra, **options)
    expected = oracle.cloude_pottier(field, **options)
    inside = np.s_[:, 3:-3]
    for name in "entropy", "eigenvalues", "samples", "diattenuation", *extra:
        both = found[name][..., *inside], getattr(expected, name)[..., *inside]
        np.testing.assert_allclose(*both, atol=1e-4, rtol=1e-4, err_msg=name)
    for name in "retardation", "retardations", "expected_retardation", "axis_vector":
        both = found[name][..., *inside], getattr(expected, name)[..., *inside]
        np.testing.assert_allclose(*both, atol=2e-3, err_msg=name)
    assert np.abs(np.sin(found.optic_axis - expected.optic_axis))[inside].max() < 2e-3
    overlap = np.abs((found.components * expected.components.conj()).sum((-2, -1)))
    np.testing.assert_allclose(overlap[:, *inside], 1, atol=1e-4)
    np.testing.assert_array_equal(found.local_jones, found.components[0])
    trace = np.trace(found.local_jones, axis1=2, axis2=3)[inside]
    np.testing.assert_allclose(trace, np.abs(trace), atol=1e-5)


@pytest.mark.parametrize("seed", range(30))
def test_odd_sizes_and_windows(seed):
    rng = np.random.default_rng(seed)
    shape = rng.choice([1, 2, 5, 13]), rng.choice([2, 3, 15, 16, 17, 33, 255, 257, 530])
    options = {
        "separation": int(rng.integers(1, min(shape[1], 40))),
        "window": (int(rng.integers(1, 14)), int(rng.choice([1, 2, 4, 7, 18, 35]))),
        "small_sample": False,
    }
    field = media.tissue(rng, shape, (0.8, 0.1, 0.1, 0), per_pixel=0.2)
    assert_agree(psoct.cloude_pottier(field, **options), oracle.cloude_pottier(field, **options))


def test_the_baseline_computes_the_same():
    field = media.patchwork(5, span_db=0)
    entropy, retardation = oracle.baseline(field, separation=2)
    found = psoct.cloude_pottier(field, separation=2, small_sample=False)
    np.testing.assert_allclose(found.entropy[:, 1:-1], entropy, atol=1e-3)
    assert np.median(np.abs(found.retardation[:, 1:-1] - retardation)) < 1e-4


@pytest.mark.parametrize("threshold", [None, 3.0])
def test_what_another_kernel_left_in_scratch_memory_has_no_effect(threshold):
    rng = np.random.default_rng(0)
    field = (
        media.tissue(rng, (23, 300), (0.8, 0.1, 0.1, 0)) * (np.arange(300) // 70 % 2)[:, None, None]
    )
    field = media.noisy(rng, 10 * field, media.UNEQUAL)
    options = {"noise": media.UNEQUAL, "threshold": threshold, "outputs": EVERY, "threads": 1}
    results = []
    for left in 0, np.nan, 1e38:
        scratch(2**20)[:] = left
        results.append(dict(psoct.cloude_pottier(field, separation=3, **options)))
    assert 0.3 < np.isnan(results[0]["entropy"]).mean() < 0.7
    np.testing.assert_equal(results[1:], results[:-1])


@pytest.mark.usefixtures("threads_for_little_work")
def test_no_bit_depends_on_threads_or_blocks():
    field = media.patchwork(6, shape=(150, 300))
    options = {"separation": 3, "noise": 1e-9 * media.UNEQUAL, "outputs": EVERY}
    whole = psoct.cloude_pottier(field, threads=1, **options)
    for threads in 2, 3, 7:
        for name, image in psoct.cloude_pottier(field, threads=threads, **options).items():
            np.testing.assert_array_equal(image, whole[name], err_msg=name)
    for start, stop in (5, 6), (17, 81), (100, 145):
        block = psoct.cloude_pottier(field[start - 5 : stop + 5], **options)
        for name in "entropy", "retardation", "optic_axis", "local_jones":
            np.testing.assert_array_equal(block[name][5:-5], whole[name][start:stop], err_msg=name)


@pytest.mark.parametrize("name", EVERY)
def test_an_output_alone_is_the_same(name):
    field = media.patchwork(7, shape=(6, 40))
    alone = psoct.cloude_pottier(field, separation=2, outputs=name)
    assert list(alone) == [name]
    np.testing.assert_array_equal(
        alone[name], psoct.cloude_pottier(field, separation=2, outputs=EVERY)[name]
    )
