"""Each fault of the instrument is there, is as the truth says, and matters."""

import numpy as np
import pytest

from stokesd.sim.bench import View
from stokesd.sim.psoct import IDEAL, FixedLine, Mirror, PsOctBench, PsOctSimulation, Scatterer
from tests.sim.psoct_reconstruction import decomposition, jones_field, linear_spectra, local_jones

N = 1024
WINDOW = np.hanning(N)


def only(sample, **settings):
    """An ideal instrument but for these settings."""
    settings = {**IDEAL, "a_lines": 32, "samples": N, "fibres": "balanced", **settings}
    return PsOctBench(PsOctSimulation(sample=sample, **settings))


def transform(bench, size=N):
    return np.fft.rfft((bench.frame() - 32768.0) * WINDOW, size)


def analytic(fringe, centre, reach=40):
    spectrum = np.fft.fft(fringe * WINDOW)
    return np.fft.ifft(spectrum * (np.abs(np.arange(N) - centre) < reach))


@pytest.mark.parametrize("seed", range(4))
def test_the_second_state_lies_a_fractional_delay_deeper(seed):
    b = only(Mirror(depth_px=80), seed=seed, spectral_mismatch_rad=1.5, a_lines=1)
    profile = np.abs(transform(b, 256 * N)[0, 0])
    first, second = profile.reshape(-1)[:-1].reshape(2, -1).argmax(1) / 256
    assert 256 + second - first == pytest.approx(b.instrument.delay_px, abs=0.02)
    assert 256.2 <= b.instrument.delay_px <= 256.45


def test_the_true_curves_sharpen_a_mirror_and_only_on_its_own_side():
    def peak(depth, resampled, phase_sign):
        faults = {"sweep_nonlinearity": 0.02, "dispersion_rad": 30}
        b = only(Mirror(depth_px=depth), **faults, input_states="single", a_lines=1)
        fringe = linear_spectra(b.frame(), b.instrument) if resampled else b.frame() - 32768.0
        phase = np.exp(1j * phase_sign * b.instrument.dispersion)
        return np.abs(np.fft.fft(fringe * WINDOW * phase)[..., : N // 2]).max()

    ideal = np.abs(transform(only(Mirror(depth_px=400), input_states="single"))).max()
    assert peak(400, True, 1) == pytest.approx(ideal, rel=0.01)
    assert peak(-400, True, -1) == pytest.approx(ideal, rel=0.01)
    assert peak(400, False, 1) < 0.9 * ideal
    assert peak(400, True, 0) < 0.7 * ideal
    assert peak(-400, True, 1) < 0.5 * ideal


def test_roll_off_grows_as_the_square_of_depth_and_dims_the_second_state():
    peaks = np.abs(transform(only(Mirror(depth_px=128), roll_off_db=16, delay_px=256)))
    flat = np.abs(transform(only(Mirror(depth_px=128), delay_px=256)))
    loss = 20 * np.log10(flat / peaks)[..., [128, 384]].mean((0, 1))
    assert loss == pytest.approx([1, 9], abs=0.05)


def test_channel_errors_over_wavenumber_are_the_true_curves():
    mirror = Mirror(depth_px=120)
    good, bad = (only(mirror, spectral_mismatch_rad=size, noiseless=True) for size in (0, 1.5))
    k = np.arange(300, 724)
    q_hv, q_12 = bad.instrument.q_hv(k), bad.instrument.q_12(k)
    for channel, centre, q in ((0, 120, 1), (1, 120, q_hv), (0, 376, q_12), (1, 376, q_hv * q_12)):
        before, after = (analytic(b.frame()[channel, 0] - 32768.0, centre)[k] for b in (good, bad))
        assert np.abs(after / before - q).max() < 0.02
    assert np.ptp(np.unwrap(np.angle(q_hv))) > 0.3


@pytest.mark.parametrize("depth", [30, 200])
def test_channel_errors_over_depth_are_the_true_response(depth):
    good, bad = (only(Mirror(depth_px=depth), depth_mismatch_rad=s, delay_px=256) for s in (0, 0.5))
    bins = np.array([depth, depth + 256])
    ratio = (transform(bad)[..., bins] / transform(good)[..., bins]).mean(1)
    assert np.abs(ratio - bad.instrument.response(bins)).max() < 0.005
    assert abs(np.angle(ratio[1, 1] / ratio[0, 1])) > 0.03


def test_jitter_turns_the_second_column_and_shows_in_the_reference_line():
    b = only(Mirror(depth_px=60), jitter_samples=0.3, reference_line=True, a_lines=200)
    jitter, lines = b.truth().jitter_samples, transform(b)[0]
    assert jitter.std() == pytest.approx(0.3, rel=0.15)
    for measured, cycles in (
        (lines[:, 316] / lines[:, 60], b.instrument.delay_px),
        (lines[:, 249], 0.243 * N),
    ):
        left = measured * np.exp(-2j * np.pi * jitter * cycles / N)
        assert np.angle(left / left.mean()).std() < 0.01


def test_background_and_fixed_lines_stay_when_the_beam_is_blocked():
    lines = [FixedLine(depth_px=90, snr_db=30)]
    b = only("eye", background=0.2, fixed_pattern=lines, a_lines=128)
    words = b.frame(View(beam=False)) - 32768.0
    assert 0.09 < np.abs(words.mean(1)).max() / 32768 < 0.25
    power = (np.abs(np.fft.rfft(words * WINDOW)) ** 2).mean((0, 1))
    assert 10 * np.log10(power[90] / power[100:].mean()) == pytest.approx(30, abs=0.2)
    assert power[100:].max() < 1.5 * power[100:].mean()


@pytest.mark.parametrize("gain", [0.4, 1, 3])
def test_noise_is_as_stated_in_each_element_at_each_depth(gain):
    uneven = {"noise_slope_db": 4, "noise_imbalance_db": 2}
    b = only("nothing", **uneven, gain=gain, delay_px=256, a_lines=400)
    power = (np.abs(transform(b)) ** 2).mean(1)[:, :512].reshape(2, 2, 256).transpose(2, 0, 1)
    ratio = (power / b.instrument.noise_power())[16:].reshape(-1, 40, 2, 2).mean(1)
    assert ratio == pytest.approx(1, abs=0.05)
    assert (np.diff(power[16:].mean(0).T[::-1].ravel()[[0, 1, 3]]) > 0).all()


def test_shot_noise_follows_the_source_spectrum():
    b = only("nothing", shot_noise_share=1, noise_counts=20, a_lines=400, bandwidth=0.5)
    variance = b.frame().var((0, 1))
    assert variance[246:266].mean() / variance[502:522].mean() == pytest.approx(0.5, abs=0.02)


def test_gain_drives_the_converter_into_its_limits():
    normal, loud = (only("scatterer", gain=gain) for gain in (1, 100))
    assert normal.format.clip == (0, 65520)
    assert normal.format.acquisition != loud.format.acquisition
    assert not np.isin(normal.frame(), normal.format.clip).any()
    assert (loud.frame().min(), loud.frame().max()) == loud.format.clip


@pytest.mark.parametrize("seed", range(3))
def test_the_default_faults_read_as_entropy_until_they_are_undone(seed):
    b = PsOctBench(PsOctSimulation(sample=Scatterer(), a_lines=24, seed=seed))

    def entropy(field):
        return decomposition(local_jones(field[:, 50:300], field[:, 54:304]))[0]

    plain = np.fft.rfft((b.frame() - 32768.0) * np.hanning(2048))[..., :1024]
    assert entropy(plain.reshape(2, 24, 2, 512).transpose(1, 3, 0, 2)) > 0.4
    assert entropy(jones_field(b)) < 0.04
    assert entropy(jones_field(b, dejitter=False)) < 0.04  # It cancels in this order.


def test_the_faults_depend_on_the_seed_and_not_on_sample_or_width():
    def faults(bench):
        i, k = bench.instrument, np.arange(2048)
        parts = [i.delay_px, i.fibre_in, i.fibre_out, i.resampling, i.dispersion, i.q_hv(k)]
        parts += [i.q_12(k), i.response(k // 2), i.baseline(np.zeros(1))]
        return [np.asarray(part) for part in parts]

    eye = PsOctBench()
    same = faults(eye.with_sample("mirror", a_lines=16))
    other = faults(eye.with_sample("eye", seed=1))
    for original, kept, changed in zip(faults(eye), same, other, strict=True):
        assert np.array_equal(original, kept)
        assert not np.array_equal(original, changed)
