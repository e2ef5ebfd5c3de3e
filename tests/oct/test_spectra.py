from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stokesd.processing.oct import SpectralPlan, a_lines, b_scan
from tests.oct import oracle


def curves(n):
    u = np.linspace(0, 1, n)
    return {
        "background": 2000 + 100 * np.sin(3 * u),
        "resampling": (n - 0.4) * (u + 0.1 * u * (1 - u)) - 0.3,
        "dispersion": 25 * (u - 0.4) ** 2,
    }


def spectra(lines, n, dtype="u2"):
    values = np.random.default_rng(n).integers(0, 4096, (lines, n)).astype(dtype)
    values.flags.writeable = False
    return values


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=2e-6 * np.abs(expected).max())


@pytest.mark.parametrize("interpolation", ["linear", "cubic"])
@pytest.mark.parametrize("n", [512, 1024, 2048, 4096, 1152, 1664, 2000, 2047, 2053, 16384])
def test_agrees_with_the_oracle(n, interpolation):
    raw, keywords = spectra(19, n), {**curves(n), "interpolation": interpolation}
    expected = oracle.a_lines(raw, **keywords)
    lines, image = a_lines(raw, **keywords), b_scan(raw, **keywords)
    assert (lines.dtype, image.dtype, lines.shape) == (np.complex64, np.float32, (19, n // 2))
    assert_close(lines, expected)
    np.testing.assert_allclose(image, 20 * np.log10(np.abs(lines), dtype=float), atol=1e-4)


@given(st.integers(4, 700), st.integers(1, 35))
def test_any_size(n, lines):
    raw = spectra(lines, n)
    assert_close(a_lines(raw, **curves(n)), oracle.a_lines(raw, **curves(n)))


@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", ">u2", "i4", "f2", "f4", "f8"])
def test_any_type_and_layout(dtype):
    raw = (spectra(40, 256, "i8") * 16 - 30000).astype(dtype)
    for view in raw, raw[::2, ::2], np.asfortranarray(raw), raw[0], raw.reshape(2, 20, 256):
        assert_close(a_lines(view), oracle.a_lines(view))


@pytest.mark.parametrize("dtype", ["i4", "f8"])
def test_a_faint_fringe_on_a_large_offset_survives(dtype):
    raw, background = spectra(3, 256, dtype) + 2**30, np.full(256, 2.0**30)
    assert_close(a_lines(raw, background=background), oracle.a_lines(raw, background=background))


def test_curves_changed_in_place_are_not_taken_for_the_old_ones():
    raw, keywords = spectra(3, 256), curves(256)
    for name in keywords:
        a_lines(raw, **keywords)
        keywords[name][100:] += 0.25
        assert_close(a_lines(raw, **keywords), oracle.a_lines(raw, **keywords))


def test_no_lines_give_no_lines():
    assert b_scan(np.zeros((0, 64))).shape == (0, 32)


@pytest.mark.parametrize("interpolation", ["linear", "cubic", "sinc"])
def test_a_chirped_mirror_gives_the_closed_form_peak(interpolation):
    n, depth = 1024, 30
    k = np.arange(n) + 40 * np.sin(np.pi * np.arange(n) / (n - 1))
    fringe = 7 + 3 * np.cos(2 * np.pi * depth * k / n + 20 * (k / n) ** 2 + 0.5)
    line = a_lines(
        fringe,
        background=np.full(n, 7),
        resampling=np.interp(np.arange(n), k, np.arange(n)),
        dispersion=-20 * (np.arange(n) / n) ** 2,
        interpolation=interpolation,
    )
    assert line[depth] == pytest.approx(3 * (n - 1) / 4 * np.exp(0.5j), rel=5e-3)


def test_sinc_makes_no_ghost_near_the_nyquist_limit():
    n, depth = 2048, 950
    k = np.arange(n) + 10 * np.sin(np.pi * np.arange(n) / (n - 1))
    fringe = np.cos(2 * np.pi * depth * k / n)
    resampling = np.interp(np.arange(n), k, np.arange(n))
    ghosts = {}
    for interpolation in "cubic", "sinc":
        line = b_scan(fringe, resampling=resampling, interpolation=interpolation)
        ghosts[interpolation] = np.delete(line, range(depth - 8, depth + 9)).max() - line[depth]
    assert ghosts["sinc"] < -55 < -25 < ghosts["cubic"]


def test_source_divides_after_the_background():
    raw, keywords, source = spectra(5, 300), curves(300), np.linspace(1, 3, 300)
    expected = oracle.a_lines(
        (raw - keywords["background"]) / source, **keywords | {"background": None}
    )
    assert_close(a_lines(raw, source=source, **keywords), expected)


@pytest.mark.parametrize("n", [2048, 1000, 67])
@pytest.mark.parametrize("method", ["a_lines", "b_scan"])
@pytest.mark.usefixtures("threads_for_little_work")
def test_same_bits_for_any_block_size_and_thread_count(method, n):
    raw, call = spectra(75, n), getattr(SpectralPlan(n, **curves(n)), method)
    whole = call(raw, threads=1)
    for threads in 2, 5:
        np.testing.assert_array_equal(call(raw, threads=threads), whole)
    with ThreadPoolExecutor(3) as pool:
        for size in 1, 7, 33:
            blocks = pool.map(call, np.split(raw, range(size, 75, size)))
            np.testing.assert_array_equal(np.concatenate(list(blocks)), whole)


def test_a_bad_or_empty_line_is_nan_and_spoils_no_other():
    raw = spectra(20, 128, "f4").copy()
    clean = b_scan(raw)
    raw[3, 50], raw[4, 50], raw[5] = np.nan, np.inf, 0
    image = b_scan(raw)
    assert np.isnan(image[3:6]).all()
    np.testing.assert_array_equal(np.delete(image, [3, 4, 5], 0), np.delete(clean, [3, 4, 5], 0))


@pytest.mark.parametrize("scale", [1e-15, 1e-6, 1e9])
def test_decibels_hold_at_any_scale(scale):
    raw = spectra(3, 128, "f8") - 2048
    np.testing.assert_allclose(b_scan(raw * scale), b_scan(raw) + 20 * np.log10(scale), atol=1e-3)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"background": np.zeros(63)}, r"background must have shape \(64,\)"),
        ({"dispersion": np.ones(64, complex)}, "dispersion must hold finite real"),
        ({"resampling": np.full(64, np.nan)}, "resampling must hold finite"),
        ({"resampling": np.linspace(0, 1, 64)}, "fractional sample indices"),
        ({"resampling": np.linspace(800, 900, 64)}, "fractional sample indices"),
        ({"source": np.zeros(64)}, "source must be positive"),
        ({"interpolation": "nearest"}, "linear, cubic, sinc"),
        ({"threads": 0}, "threads"),
        ({"spectra": np.zeros((2, 64), complex)}, "real numbers"),
        ({"spectra": np.zeros((2, 3))}, "4 to 1048576 samples"),
        ({"spectra": np.zeros(2**20 + 1, "u1")}, "4 to 1048576 samples"),
        ({"spectra": 1.0}, "must be an array"),
    ],
)
def test_bad_input_is_named(keywords, message):
    with pytest.raises(ValueError, match=message):
        a_lines(**{"spectra": np.zeros((2, 64))} | keywords)


def test_a_plan_refuses_another_length():
    with pytest.raises(ValueError, match="have 128 samples, not 64"):
        SpectralPlan(64).b_scan(np.zeros((2, 128)))


def test_the_baseline_computes_the_same():
    raw, keywords = spectra(4, 512), curves(512) | {"resampling": np.linspace(0.2, 510, 512)}
    expected = oracle.a_lines(raw, **keywords, interpolation="linear")
    assert_close(oracle.baseline_a_lines(raw, **keywords), expected)
