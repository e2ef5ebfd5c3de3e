from dataclasses import replace

import numpy as np
import pytest

from stokesd.processing.oct import (
    FieldPlan,
    Optics,
    calibrate_polarization,
    measure_dark,
    measure_noise,
)
from stokesd.processing.oct.jitter import LagFinder
from stokesd.sim.bench import View
from stokesd.sim.psoct import Glass, Mirror, PsOctBench, PsOctSimulation, Scatterer
from tests.sim.psoct_reconstruction import jones_field

N = 1024


def bench_with(**settings):
    defaults = {"samples": N, "a_lines": 128, "fibres": "balanced", "sample": Scatterer(top_px=12)}
    return PsOctBench(PsOctSimulation(**defaults | settings))


def dark_of(bench, index=0):
    return bench.with_sample("nothing", a_lines=256).frame(View(index))


def optics_without_polarization(bench):
    dark, instrument = measure_dark(dark_of(bench)), bench.instrument
    return Optics(dark.background, dark.jitter_limit, instrument.resampling, instrument.dispersion)


def true_optics(bench):
    instrument, k = bench.instrument, np.arange(N)
    response = instrument.response(instrument.bins(np.arange(bench.settings.depths)))
    return replace(
        optics_without_polarization(bench),
        delay=instrument.delay_px,
        q_hv=instrument.q_hv(k),
        q_12=instrument.q_12(k),
        q_depth=np.moveaxis(response, -1, 0)[
            ..., : 1 if bench.settings.input_states == "single" else 2
        ],
    )


@pytest.mark.parametrize("states", ["depth-encoded", "alternating", "single"])
def test_the_field_agrees_with_a_plain_reconstruction(states):
    bench = bench_with(input_states=states, a_lines=38, jitter_samples=0.0)
    plan = FieldPlan(N, true_optics(bench), states)
    field = plan.field(bench.frame())
    expected = jones_field(bench)[..., : field.shape[-1]]
    assert (field.dtype, field.shape) == (np.complex64, expected.shape)
    error = (field - expected)[:, 8 : plan.sound_depths]
    assert np.linalg.norm(error) < 0.01 * np.linalg.norm(expected)


@pytest.mark.parametrize("states", ["depth-encoded", "alternating"])
def test_jitter_is_taken_out_of_the_phase(states):
    bench = bench_with(input_states=states, sample=Mirror(depth_px=150, snr_db=45))
    optics = true_optics(bench)

    def spread(optics):
        peak = FieldPlan(N, optics, states).field(bench.frame())[:, 150]
        return np.angle(peak * peak.mean(axis=0).conj()).std(axis=0).max()

    assert spread(optics) < 0.03 < 0.2 < spread(replace(optics, jitter_limit=0.0))


@pytest.mark.parametrize("whole", [True, False])
def test_lags_of_a_record_that_is_truly_shifted(whole):
    rng = np.random.default_rng(0)
    lags = rng.integers(-3, 4, 200) if whole else rng.uniform(-3, 3, 200)
    t = (np.arange(N) + lags[:, None]) / N
    k = t + 0.05 * t**2
    pattern = (60 * np.cos(2 * np.pi * 230 * k) + 40 * np.cos(2 * np.pi * 90 * k)) * np.sin(3 * t)
    raw = np.rint(pattern + 500 * t + rng.normal(0, 3, (2, *t.shape))).astype(np.int16)
    dark = measure_dark(raw)
    found = LagFinder(dark.background, dark.jitter_limit)(raw)
    assert (found - lags).std() < 0.01
    noise = measure_noise(raw, Optics(dark.background, dark.jitter_limit))
    assert noise[:, 8:].max() < 2 * 9 * (np.hanning(N) ** 2).sum()


@pytest.mark.parametrize("states", ["depth-encoded", "alternating"])
@pytest.mark.usefixtures("threads_for_little_work")
def test_same_bits_for_any_block_size_and_thread_count(states):
    bench = bench_with(input_states=states, a_lines=100)
    plan, raw = FieldPlan(N, true_optics(bench), states), bench.frame()
    whole = plan.field(raw, threads=1)
    np.testing.assert_array_equal(plan.field(raw, threads=3), whole)
    blocks = [plan.field(block) for block in np.split(raw, [2, 36, 50], axis=1)]
    np.testing.assert_array_equal(np.concatenate(blocks), whole)


def test_the_predicted_noise_is_that_of_other_dark_frames():
    bench = bench_with(noise_imbalance_db=5)
    optics = true_optics(bench)
    plan = FieldPlan(N, optics)
    predicted = plan.noise(measure_noise(dark_of(bench), optics))
    ratio = (np.abs(plan.field(dark_of(bench, 1))) ** 2).mean(axis=0) / predicted
    np.testing.assert_allclose(ratio[:240].reshape(4, 60, 4).mean(axis=1), 1, atol=0.07)
    assert ratio.max() < 1.5


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        (Scatterer(), "a sample is in the beam"),
        (Scatterer(snr_db=6), "a sample is in the beam"),
        ("eye", "a sample is in the beam"),
        (Mirror(), "block the sample arm"),
    ],
)
def test_a_background_with_a_sample_is_refused(sample, message):
    with pytest.raises(ValueError, match=message):
        measure_dark(bench_with(sample=sample).frame())


def polarization_of(bench):
    optics = optics_without_polarization(bench)
    noise = measure_noise(dark_of(bench), optics)
    return calibrate_polarization(bench.frame(), optics, noise, bench.settings.input_states)


@pytest.mark.parametrize(
    "settings",
    [
        {"seed": 1, "fibres": "random"},
        {"seed": 2, "delay_px": 201.5},
        {"seed": 3, "delay_px": 300.9},
        {"seed": 4, "reference_line": False},
        {"seed": 6, "sample": Scatterer(top_px=60, attenuation_per_mm=2)},
        {"seed": 5, "spectral_mismatch_rad": 4, "depth_mismatch_rad": 1.5},
    ],
)
def test_a_scatterer_gives_the_delay_and_the_mismatch(settings):
    bench = bench_with(**settings)
    found, k = polarization_of(bench), np.arange(N // 5, N * 4 // 5)
    assert found.optics.delay == pytest.approx(bench.instrument.delay_px, abs=0.05)
    for name in "q_hv", "q_12":
        error = getattr(found.optics, name)[k] / getattr(bench.instrument, name)(k)
        assert np.abs(error / error.mean() - 1).max() < 0.06
    assert found.impurity[1] < 0.003 < 0.01 < found.impurity[0]
    assert (found.residual_jitter > 0.3) == ("reference_line" in settings)


def test_alternating_states_calibrate_through_uncorrected_jitter():
    found = polarization_of(bench_with(input_states="alternating", reference_line=False))
    assert found.impurity[1] < 0.003
    assert found.residual_jitter > 0.3


def test_a_bright_calibration_reflector_can_be_allowed():
    raw = dark_of(bench_with(fixed_pattern=[{"depth_px": 245, "snr_db": 62}], reference_line=False))
    with pytest.raises(ValueError, match="allow_reflector"):
        measure_dark(raw)
    assert measure_dark(raw, allow_reflector=True).lags.std() == pytest.approx(0.3, rel=0.2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sample": "nothing"}, "cannot be found"),
        ({"fibres": "aligned"}, "polarization controller"),
        ({"input_states": "alternating", "fibres": "aligned"}, "both receivers"),
        ({"sample": Glass(thickness_px=60)}, "cannot be found|depths only"),
        ({"sample": Scatterer(birefringence=2e-4, axis_deg=20)}, "changes the polarization"),
        ({"sample": Scatterer(birefringence=2e-3, axis_deg=20)}, "polarization"),
        ({"sample": Scatterer(entropy=0.3)}, "changes the polarization"),
        ({"a_lines": 16}, "at least 64"),
    ],
)
def test_an_unsuitable_scatterer_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        polarization_of(bench_with(**settings))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: FieldPlan(64, Optics()), "need a delay"),
        (lambda: FieldPlan(64, Optics(delay=16), depths=17), "between 1 and 16"),
        (lambda: FieldPlan(64, Optics(), "both"), "input_states must be"),
        (lambda: FieldPlan(64, Optics(q_hv=np.zeros(64)), "single"), "must not be zero"),
        (lambda: FieldPlan(64, Optics(jitter_limit=1e9), "single"), "up to 8 samples"),
        (lambda: FieldPlan(64, Optics(), "single").field(np.zeros((2, 4, 65))), r"\(2, x, 64\)"),
        (lambda: FieldPlan(64, Optics(), "alternating").field(np.zeros((2, 5, 64))), "even"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
