import numpy as np
import pytest

from stokesd.processing.oct import a_lines, b_scan, calibrate_mirrors, sharpen
from tests.oct.oracle import peak_width


class Sweep:
    def __init__(self, n=1024, bend=0.1, dispersion=20.0, width=0.22, noise=0.01):
        self.n, self.noise, self.rng = n, noise, np.random.default_rng(n)
        u = np.linspace(0, 1, n)
        self.k = u + bend * u * (1 - u) + 0.03 * bend * np.sin(2 * np.pi * u)
        self.envelope = np.exp(-0.5 * ((self.k - 0.5) / width) ** 2)
        self.phase = lambda k: dispersion * ((2 * k - 1) ** 2 + (2 * k - 1) ** 3 / 4)
        self.resampling, self.dispersion = np.interp(u, self.k, np.arange(n)), -self.phase(u)

    def fringe(self, depths, amplitudes=1.0):
        waves = np.exp(2j * np.pi * np.multiply.outer(depths, self.k) * (self.n - 1) / self.n)
        light = np.dot(amplitudes, waves) * self.envelope * np.exp(1j * self.phase(self.k))
        return light.real + self.noise * self.rng.normal(size=light.shape)

    def speckle(self, lines, depths):
        amplitudes = self.rng.normal(size=(lines, len(depths), 2)) @ [1, 1j]
        return self.fringe(depths, amplitudes * np.exp(-(depths - depths[0]) / 8))


@pytest.mark.parametrize(
    ("depths", "settings"),
    [
        ((60, 200), {}),
        ((200, 60), {}),
        ((-40, 90), {}),
        ((-20, 120), {"dispersion": -20}),
        ((50, 120), {"bend": 0, "dispersion": 0}),
        ((50, 120), {"noise": 0.2}),
        ((50, 120), {"noise": 0}),
        ((60, 200), {"width": 0.1, "bend": 0.2}),
        ((30, 70), {"n": 511, "width": 10, "dispersion": 8}),
        ((200, 600), {"n": 2048, "dispersion": 60}),
    ],
)
def test_mirrors_come_out_as_sharp_as_with_the_true_curves(depths, settings):
    sweep = Sweep(**settings)
    a, b = (sweep.fringe(depth) for depth in depths)
    found = calibrate_mirrors(a, b, opposite_sides=depths[0] < 0)
    unseen = sweep.fringe(np.abs(depths).mean())
    for fringe, side in (a, np.sign(depths[0])), (b, 1), (unseen, 1):
        best = peak_width(fringe, sweep.resampling, side * sweep.dispersion)
        assert peak_width(fringe, found.resampling, side * found.dispersion) < 1.03 * best
    assert found.depths == pytest.approx(np.abs(depths), rel=0.03)
    assert (np.diff(found.resampling) > 0).all()


@pytest.fixture(scope="module")
def real_mirrors(real_data):
    def load(name):
        return np.load(real_data / f"oct-spectra/mirrors/{name}.npy").astype(float)

    fringes = [
        load(f"mirror{j}") - load(f"dark_sample{j}") - load("dark_ref") + load("dark_not")
        for j in (1, 2)
    ]
    return [fringe - fringe.mean() for fringe in fringes]


def test_real_mirrors_are_as_sharp_as_with_their_authors_curves(real_data, real_mirrors):
    found = calibrate_mirrors(*real_mirrors, opposite_sides=True)
    with np.load(real_data / "oct-spectra/mirrors/reference_calib.npz") as author:
        for fringe, side in zip(real_mirrors, (-1, 1), strict=True):
            theirs = peak_width(fringe, author["klinear"], side * author["dispersion"])
            assert peak_width(fringe, found.resampling, side * found.dispersion) < 1.05 * theirs


def test_a_real_b_scan_shows_its_surface(real_data, real_mirrors):
    found = calibrate_mirrors(*real_mirrors, opposite_sides=True)
    raw = np.load(real_data / "oct-spectra/bscans/045.npy")
    image = b_scan(
        raw, background=raw.mean(axis=0), resampling=found.resampling, dispersion=found.dispersion
    )
    assert 30 < np.median(10 + image[:, 10:].argmax(axis=1)) < 80
    assert image[:, 50:80].mean() > image[:, 300:].mean() + 10


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (lambda s: s.fringe(200, 0.0), "fringe_b shows no mirror"),
        (lambda s: np.zeros(s.n), "fringe_b shows no mirror"),
        (lambda s: s.envelope * 100, "zero delay"),
        (lambda s: s.fringe(62), "8 bins apart"),
        (lambda s: s.speckle(1, np.arange(150, 300))[0], "one mirror|several reflectors"),
        (lambda s: s.speckle(32, np.arange(150, 300)), "shows a sample"),
        (lambda s: s.fringe([200, 215], [1, 0.8]), "one mirror|several reflectors"),
        (lambda s: s.fringe(200)[:-1], "differ in shape"),
        (lambda s: s.fringe(200) * np.nan, "finite"),
        (lambda s: np.ones(8), "64 samples"),
    ],
)
def test_what_is_no_mirror_is_refused(second, message):
    sweep = Sweep()
    with pytest.raises(ValueError, match=message):
        calibrate_mirrors(sweep.fringe(60), second(sweep))


@pytest.mark.parametrize("dispersion", [-30, 0, 45])
def test_dispersion_from_the_sharpness_of_a_surface(dispersion):
    sweep = Sweep(dispersion=dispersion)
    scan = sweep.speckle(24, np.arange(100, 200)) + sweep.fringe(99.4, 5.0)
    found = sharpen(scan, sweep.resampling)
    mirror = sweep.fringe(150)
    best = peak_width(mirror, sweep.resampling, sweep.dispersion)
    assert peak_width(mirror, sweep.resampling, found.dispersion) < 1.03 * best
    peak = np.abs(a_lines(mirror, resampling=sweep.resampling, dispersion=found.dispersion))
    assert peak.argmax() == pytest.approx(150, abs=1.5)


def test_sharpness_refuses_an_image_without_features():
    noise = np.random.default_rng(0).normal(size=(32, 512))
    with pytest.raises(ValueError, match="comes to a focus"):
        sharpen(noise)
