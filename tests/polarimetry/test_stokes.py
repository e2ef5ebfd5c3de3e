import numpy as np
import pytest

from stokesd.processing.polarimetry import (
    analyzer_rows,
    aolp,
    dolp,
    dop,
    ellipticity,
    polarization,
    polarizer_rows,
    stokes,
)

PAPER = [0, 22.5, 45, 67.5, 90]
ROWS = analyzer_rows(PAPER, 45)
EVERYTHING = ("dop", "dolp", "aolp", "ellipticity", "residual")


def scene(shape=(37, 53), seed=0):
    rng = np.random.default_rng(seed)
    direction = rng.normal(size=(3, *shape))
    direction *= rng.uniform(0.05, 1, shape) / np.linalg.norm(direction, axis=0)
    return np.concatenate([np.ones((1, *shape)), direction]) * rng.uniform(50, 200, shape)


def test_the_papers_equations_6_to_9_invert_our_rows():
    truth = scene()
    i0, i22, i45, i67, i90 = np.tensordot(ROWS, truth, 1)
    s0, s3 = i0 + i90, i0 - i90
    paper = [s0, 2 * (i22 - i67) - np.sqrt(2) * s3, 2 * i45 - s0, s3]
    np.testing.assert_allclose(paper, truth, atol=1e-10)


def test_rows_agree_with_jones_calculus_and_1_i_has_positive_s3():
    rng = np.random.default_rng(1)
    for plate, polarizer, retardance in rng.uniform(-180, 180, (20, 3)):
        t, p, d = np.radians([plate, polarizer, retardance])
        turn = np.array([[np.cos(t), np.sin(t)], [-np.sin(t), np.cos(t)]])
        analyzer = np.array([np.cos(p), np.sin(p)]) @ turn.T @ np.diag([1, np.exp(-1j * d)]) @ turn
        x, y = field = rng.normal(size=2) + 1j * rng.normal(size=2)
        cross = 2 * np.conj(x) * y
        vector = [abs(x) ** 2 + abs(y) ** 2, abs(x) ** 2 - abs(y) ** 2, cross.real, cross.imag]
        seen = analyzer_rows(plate, polarizer, retardance) @ vector
        np.testing.assert_allclose(seen, abs(analyzer @ field) ** 2, atol=1e-12)


@pytest.mark.parametrize("dtype", ["u1", "u2", ">u2", "i4", "f4", "f8"])
def test_values_agree_with_polanalyser(dtype):
    pa = pytest.importorskip("polanalyser")
    angles = [3, 31, 58, 77, 110, 140, 165]
    muellers = [
        pa.polarizer(np.radians(20)) @ pa.retarder(np.radians(84), np.radians(angle))
        for angle in angles
    ]
    rows = analyzer_rows(angles, 20, 84)
    np.testing.assert_allclose(rows, [m[0] for m in muellers], atol=1e-12)
    images = np.tensordot(rows, scene(), 1).astype(dtype)
    theirs = pa.calcStokes(images.astype(float), muellers)
    ours = polarization(images, rows, EVERYTHING)
    np.testing.assert_allclose(ours["stokes"], np.moveaxis(theirs, -1, 0), atol=1e-4)
    np.testing.assert_allclose(ours["dop"], pa.cvtStokesToDoP(theirs), atol=2e-6)
    np.testing.assert_allclose(ours["dolp"], pa.cvtStokesToDoLP(theirs), atol=2e-6)
    np.testing.assert_allclose(
        ours["ellipticity"], pa.cvtStokesToEllipticityAngle(theirs), atol=2e-5
    )
    turn = np.exp(2j * (ours["aolp"] - pa.cvtStokesToAoLP(theirs)))
    assert np.abs(np.angle(turn)).max() < 2e-4


def test_angles_are_accurate_all_round_and_stay_in_range():
    angle = np.linspace(-np.pi, np.pi, 20001)
    vectors = np.float32([np.ones_like(angle), np.cos(angle), np.sin(angle)])
    found = aolp(vectors)
    assert found.min() >= 0
    assert found.max() < np.pi
    assert np.abs(np.angle(np.exp(1j * (2 * found.astype(float) - angle)))).max() < 1e-6
    assert ellipticity([[1, 1], [0, 0], [0, 0], [1, -1]]) == pytest.approx([np.pi / 4, -np.pi / 4])


def test_separate_functions_threads_and_cubes_give_the_fused_numbers():
    images = np.tensordot(ROWS, scene((3, 150, 211)), 1).astype(np.float32)
    fused = polarization(images, ROWS, EVERYTHING, threads=1)
    for name, values in polarization(images, ROWS, EVERYTHING, threads=3).items():
        np.testing.assert_array_equal(values, fused[name])
    np.testing.assert_allclose(stokes(images[:, 1], ROWS), fused["stokes"][:, 1], atol=1e-4)
    for function in (dop, dolp, aolp, ellipticity):
        np.testing.assert_allclose(function(fused["stokes"]), fused[function.__name__], atol=1e-6)


@pytest.mark.parametrize("unit", [1e-27, 1e27])
def test_ratios_do_not_depend_on_the_unit(unit):
    images = np.tensordot(ROWS, scene(), 1) + np.arange(5)[:, None, None] ** 3
    scaled, plain = (polarization(images * k, ROWS, EVERYTHING) for k in (unit, 1))
    for name in ("dop", "dolp", "ellipticity", "residual"):
        np.testing.assert_allclose(scaled[name], plain[name], atol=1e-4)


def test_linear_polarizers_give_three_components():
    truth = scene()[:3]
    rows = polarizer_rows([0, 45, 90, 135])
    np.testing.assert_allclose(stokes(np.tensordot(rows, truth, 1), rows), truth, atol=1e-4)


def test_the_residual_estimates_the_noise_of_one_image():
    rows = analyzer_rows(np.arange(0, 180, 20), 0)
    images = 500 + np.random.default_rng(2).normal(0, 3, (9, 100, 100))
    residual = polarization(images, rows, ["residual"])["residual"]
    assert np.sqrt(np.mean(residual**2)) == pytest.approx(3 / 1000, rel=0.02)
    assert np.isnan(polarization(images[:4], rows[:4], ["residual"])["residual"]).all()


def test_saturated_dark_and_missing_pixels_are_nan_in_everything():
    images = np.full((5, 1, 5), 100.0)
    images[2, 0, 0], images[:, 0, 1], images[4, 0, 2], images[1, 0, 3] = 255, 1, np.nan, np.inf
    for values in polarization(images, ROWS, EVERYTHING, saturation=255, floor=5).values():
        assert np.isnan(values[..., :4]).all()
        assert np.isfinite(values[..., 4]).all()
    unlit = polarization(np.zeros((5, 2, 2)), ROWS)
    assert (unlit["stokes"] == 0).all()
    assert np.isnan([unlit["dolp"], unlit["aolp"]]).all()
    assert np.isnan(aolp([[1, 1], [np.nan, 0], [0, np.nan]])).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: stokes(np.ones((4, 2)), analyzer_rows([0, 45, 90, 135], 45)), "singular"),
        (lambda: stokes(np.ones((5, 2)), analyzer_rows(PAPER, 45, 180)), "singular in S3"),
        (lambda: stokes(np.ones((3, 2)), ROWS[:3]), "3 measurements cannot"),
        (lambda: stokes(np.ones((2, 2, 5)), ROWS), "5 rows need 5 images"),
        (lambda: stokes(np.ones((5, 2), complex), ROWS), "real numbers"),
        (lambda: stokes(np.ones((5, 2)), ROWS * np.nan), "finite"),
        (lambda: polarization(np.ones((5, 2)), ROWS, ["hue"]), "no product 'hue'"),
        (lambda: dop(np.ones((3, 2))), "needs S3"),
        (lambda: analyzer_rows([0, 1], [0, 1, 2]), "differ in length"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("value", [np.inf, -np.inf, 1e300, -1e300])
def test_a_value_beyond_float32_masks_its_pixel(value):
    images = np.ones((4, 1, 2))
    images[1, 0, 0] = value
    assert np.isnan(stokes(images, np.eye(4) + 0.1)).tolist() == 4 * [[[True, False]]]


def test_rows_may_change_in_place_and_must_be_real():
    rows, images = np.eye(4), np.ones((4, 1, 1))
    assert stokes(images, rows)[0, 0, 0] == 1
    rows *= 2
    assert stokes(images, rows)[0, 0, 0] == 0.5
    with pytest.raises(ValueError, match="rows must hold real numbers"):
        stokes(images, 1j * rows)
