"""The bench's fringes against closed forms."""

import numpy as np
import pytest
from scipy.linalg import expm

from stokesd.sim.bench import View
from stokesd.sim.psoct import (
    IDEAL,
    Layer,
    Layers,
    Mirror,
    PsOctBench,
    PsOctSimulation,
    Scatterer,
    Waveplate,
)
from stokesd.sim.psoct.sweep import Sweep
from tests.sim.psoct_reconstruction import decomposition, jones_field, local_jones, retardation

PIXEL_MM = 6.9e-3
RAD_PER_PX = 4 * np.pi * PIXEL_MM / 1297e-6


def bench(sample, **settings):
    return PsOctBench(PsOctSimulation(sample=sample, **{"a_lines": 64, "samples": 512} | settings))


def clear(**properties):
    return Scatterer(**{"top_px": 35, "attenuation_per_mm": 0, "snr_db": 40} | properties)


def linear_retarder(retardance, axis):
    turn = np.array([[np.cos(axis), -np.sin(axis)], [np.sin(axis), np.cos(axis)]])
    return turn @ np.diag(np.exp([0.5j * retardance, -0.5j * retardance])) @ turn.T


def likeness(a, b):
    return abs(np.vdot(a, b)) / np.linalg.norm(a) / np.linalg.norm(b)


def decibels(power):
    return 10 * np.log10(power)


@pytest.mark.parametrize(("samples", "depths"), [(2048, 512), (1000, 250), (512, 256), (64, 9)])
def test_the_fast_sweep_is_the_plain_sum(samples, depths):
    rng = np.random.default_rng(0)
    k = np.arange(samples) + 9 * np.sin(np.arange(samples) / samples * np.pi)
    amplitudes = rng.standard_normal((3, depths, 2), np.float32).view(np.complex64)[..., 0]
    exact = amplitudes @ np.exp(2j * np.pi * np.outer(np.arange(depths), k) / samples)
    assert np.std(Sweep(k, depths)(amplitudes) - exact) < 2e-4 * np.std(exact)


@pytest.mark.parametrize("depth", [40.25, -40.25])
def test_an_ideal_mirror_gives_a_cosine_in_each_channel(depth):
    b = bench(Mirror(depth_px=depth), **IDEAL, noiseless=True, delay_px=128.4, a_lines=1)
    k = np.arange(512)
    source = 0.5 ** (((k - 255.5) / (0.9 * 255.5)) ** 2)
    for fringe, cycles in zip(
        (b.frame()[:, 0] - 32768.0) / 16, (depth, depth + 128.4), strict=True
    ):
        wave = source * np.cos(2 * np.pi * cycles * k / 512)
        assert np.abs(fringe - b.instrument.specular_amplitude * 1000 * wave).max() < 0.51


@pytest.mark.parametrize("states", ["depth-encoded", "alternating", "single"])
@pytest.mark.parametrize("seed", range(3))
def test_a_turned_waveplate_is_seen_through_the_fibres(states, seed):
    plate = Waveplate(top_px=40, thickness_px=50, angle_deg=10, snr_db=55)
    b = bench(plate, seed=seed, input_states=states, a_lines=8)
    columns = slice(1 if states == "single" else 2)
    field = jones_field(b, View(rotator_deg=25))[..., columns]
    out, into = b.instrument.fibre_out, b.instrument.fibre_in[:, columns]
    for line in field:
        assert likeness(line[40], out @ into) > 0.9999
        assert likeness(line[90], out @ linear_retarder(1.35, np.radians(35)) @ into) > 0.9999


def test_one_input_state_is_circular_and_leaves_the_far_half_empty():
    b = bench(Mirror(depth_px=50), **IDEAL, input_states="single")
    spectrum = np.fft.rfft((b.frame() - 32768.0) * np.hanning(512))
    assert np.allclose(spectrum[1, :, 50] / spectrum[0, :, 50], 1j, atol=0.01)
    assert np.abs(spectrum[..., 100:]).max() < 0.01 * np.abs(spectrum).max()


@pytest.mark.parametrize(("fibres", "least_db"), [("balanced", 0), ("aligned", -np.inf)])
def test_fibres_balance_the_four_elements_or_do_not(fibres, least_db):
    power = np.abs(jones_field(bench(Mirror(depth_px=50), fibres=fibres))[0, 50]) ** 2
    assert max(decibels(power.min() / power.max()), -40) == pytest.approx(
        max(least_db, -40), abs=0.1
    )


@pytest.mark.parametrize("birefringence", [0, 5e-4, 1e-3, 3e-3])
def test_retardation_grows_as_birefringence_times_depth(birefringence):
    b = bench(clear(birefringence=birefringence, axis_deg=30))
    field = jones_field(b)
    _, dominant = decomposition(local_jones(field[:, 40:100], field[:, 48:108]))
    expected = 8 * RAD_PER_PX * birefringence
    assert retardation(dominant) == pytest.approx(expected, rel=0.01, abs=0.002)
    assert b.truth().local_retardation(8)[:, 39:124] == pytest.approx(expected, abs=1e-4)
    assert b.truth().retardation_per_px[:, 35:] == pytest.approx(expected / 8, rel=1e-4)


def test_light_crosses_layers_in_order_and_returns_in_reverse():
    layers = [
        Layer(thickness_px=30, birefringence=1e-3, axis_deg=10),
        Layer(thickness_px=20, birefringence=2e-3, axis_deg=60),
        Layer(snr_db=45),
    ]
    b = bench(Layers(top_px=35, layers=layers))
    down = linear_retarder(20 * RAD_PER_PX * 1e-3, np.radians(60))
    down = down @ linear_retarder(30 * RAD_PER_PX * 5e-4, np.radians(10))
    expected = b.instrument.fibre_out @ down.T @ down @ b.instrument.fibre_in
    assert likeness(decomposition(jones_field(b)[:, 90:115])[1], expected) > 0.9999
    assert np.allclose(b.truth().jones[:, 100], expected, atol=1e-3)


def test_diattenuation_is_the_tanh_of_depth():
    b = bench(clear(diattenuation_per_mm=1.5, axis_deg=45))
    exponent = 1.5 * 70 * PIXEL_MM
    dominant = decomposition(jones_field(b)[:, 105])[1]
    strong, weak = np.linalg.svd(dominant, compute_uv=False) ** 2
    assert (strong - weak) / (strong + weak) == pytest.approx(np.tanh(exponent), abs=0.01)
    trip = expm(exponent / 2 * np.array([[0, 1], [1, 0]]))
    assert likeness(dominant, b.instrument.fibre_out @ trip @ b.instrument.fibre_in) > 0.999


@pytest.mark.parametrize("entropy", [0, 0.13, 0.49, 0.9])
def test_a_depolarizer_has_the_local_entropy_that_was_set(entropy):
    b = bench(clear(entropy=entropy), a_lines=256)
    field = jones_field(b)
    measured, _ = decomposition(local_jones(field[:, 40:110], field[:, 46:116]))
    assert measured == pytest.approx(entropy, abs=0.015)
    assert b.truth().local_entropy(6)[:, 38:125] == pytest.approx(entropy, abs=1e-4)


def test_true_entropy_holds_between_unlike_layers_with_birefringence_between():
    layers = [
        Layer(thickness_px=10, entropy=0.8),
        Layer(thickness_px=10, birefringence=3e-3, axis_deg=20),
        Layer(thickness_px=10, entropy=0.4),
    ]
    b = bench(Layers(top_px=5, layers=layers), **IDEAL, samples=192, a_lines=3000, noiseless=True)
    field = jones_field(b)
    measured, _ = decomposition(local_jones(field[:, 8:12], field[:, 28:32]))
    narrow = b.with_sample(b.settings.sample, a_lines=1)
    assert measured == pytest.approx(narrow.truth().local_entropy(20)[0, 20], abs=0.015)


def test_speckle_is_fully_developed_and_fades_by_beer_and_lambert():
    field = jones_field(bench(clear(attenuation_per_mm=3), a_lines=256))[:, 40:115]
    power = (np.abs(field) ** 2).sum((2, 3))
    slope = np.polyfit(np.arange(75) * PIXEL_MM, np.log(power.mean(0)), 1)[0]
    assert slope == pytest.approx(-2 * 3, rel=0.03)
    assert np.std(power / power.mean(0)) == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize(
    ("sample", "depths"),
    [(Mirror(depth_px=60, snr_db=35), slice(60, 61)), (clear(snr_db=35), slice(40, 120))],
)
def test_a_sample_has_the_snr_that_was_set(sample, depths):
    power = np.abs(jones_field(bench(sample, **IDEAL, a_lines=256))) ** 2
    ratio = power[:, depths].mean() / power[:, 3:25].mean()
    assert decibels(ratio) == pytest.approx(35, abs=0.25)


@pytest.mark.parametrize("seed", range(3))
def test_true_snr_includes_attenuation_roll_off_and_unequal_channels(seed):
    quiet = {"sweep_nonlinearity": 0, "dispersion_rad": 0, "reference_line": False}
    b = bench(clear(attenuation_per_mm=2), seed=seed, a_lines=256, delay_px=128, **quiet)
    lit, dark = (
        np.abs(np.fft.rfft((b.frame(view) - 32768.0) * np.hanning(512))[..., :256]) ** 2
        for view in (View(), View(beam=False))
    )
    for depths in (slice(40, 70), slice(90, 120)):
        signal, noise = (
            p.reshape(2, 256, 2, 128)[..., depths].mean((0, 1, 2)) for p in (lit, dark)
        )
        error = decibels(signal / noise) - b.truth().snr_db[0, depths]
        assert error.mean() == pytest.approx(0, abs=0.3)
