"""Calibration and processing, on a bench with a clock of its own."""

from dataclasses import replace
from itertools import count
from threading import Event

import numpy as np
import pytest

from stokesd.daemon.rigs.lctf.calibration import Calibrate, Calibrator
from stokesd.daemon.rigs.lctf.exposure import Exposures
from stokesd.daemon.rigs.lctf.instrument import Instrument
from stokesd.daemon.rigs.lctf.settings import LctfProcessing
from stokesd.daemon.rigs.lctf.virtual import VirtualStage, calibrate_bench
from stokesd.drivers.kinds import DeviceTimeout
from stokesd.protocol.sweep import Sweep
from stokesd.sim.lctf import LctfBench, LctfSimulation
from tests.lctf.rigs import SMALL, errors, process, virtual_frames, virtual_sweep

PLAIN = LctfProcessing()
PLAN = {"wavelengths_nm": [520, 600, 690], "exposure_s": 0.01, "average": 4}
SWEEP_S = 3 * 6 * 4 * 0.01


def bench_of(**changes):
    settings = {"shape": SMALL, "target": "sphere", "lamp_drift_s": SWEEP_S} | changes
    return LctfBench(LctfSimulation(**settings))


@pytest.fixture(scope="module")
def calibration():
    return calibrate_bench(LctfSimulation(shape=SMALL), PLAIN)


def without(calibration, *names):
    return replace(
        calibration, arrays={k: v for k, v in calibration.arrays.items() if k not in names}
    )


def mean_state(product):
    return np.nanmean(product.data[1:], axis=(1, 2)) / np.nanmean(product.data[0])


def test_calibration_finds_the_true_instrument(calibration):
    bench = bench_of()
    instrument = Instrument(PLAIN, bench.format, calibration)
    for wavelength_nm in (430, 520, 690):
        np.testing.assert_allclose(
            instrument.plate(wavelength_nm), bench.waveplate(wavelength_nm), atol=0.1
        )
    assert calibration.report["shift"]["radius_px"] == pytest.approx(0.5, abs=0.01)
    assert calibration.report["dark"]["offset_counts"] == pytest.approx(60, abs=0.5)
    assert not calibration.report["handedness"]["axes_were_swapped"]


@pytest.mark.parametrize("angles", ["paper", "optimal4", "optimal5", "optimal6"])
@pytest.mark.parametrize("order", ["angle-outer", "wavelength-outer"])
def test_a_calibrated_cube_is_true(calibration, angles, order):
    bench = bench_of()
    cube = virtual_sweep(bench, calibration, angles_deg=angles, order=order, **PLAN)
    assert errors(cube, bench).patch < 0.002


def test_s0_is_relative_to_white_between_calibrated_bands(calibration):
    bench = bench_of(lamp_drift=0)
    for product in virtual_sweep(bench, calibration, wavelengths_nm=[455, 590]):
        ratio = product.data[0] / bench.truth(product.meta["wavelength_nm"])[0]
        assert product.unit == "relative to white"
        assert np.nanmean(ratio) == pytest.approx(1, abs=0.01)
        assert np.nanstd(ratio) < 0.025


def test_each_correction_is_needed(calibration):
    bench = bench_of()
    good = errors(virtual_sweep(bench, calibration, **PLAN), bench)
    plate = without(calibration, "plate_nm", "fast_axis_deg", "retardance_deg")
    assert errors(virtual_sweep(bench, plate, **PLAN), bench).patch > 0.04
    drifting = virtual_sweep(bench, calibration, LctfProcessing(correct_drift=False), **PLAN)
    assert errors(drifting, bench).patch > 0.007
    no_dark = without(calibration, "dark_offset", "dark_rate")
    assert errors(virtual_sweep(bench, no_dark, dark_interval_s=None, **PLAN), bench).patch > 0.02
    shifted = virtual_sweep(bench, without(calibration, "wedge_px"), **PLAN)
    assert errors(shifted, bench).pixel > 2 * good.pixel


def test_drift_fakes_s3_and_either_monitor_removes(calibration):
    bench = bench_of(target="white")
    off = LctfProcessing(correct_drift=False)
    assert mean_state(virtual_sweep(bench, calibration, off, **PLAN)[0])[2] == pytest.approx(
        -0.01, abs=0.001
    )
    patch = LctfProcessing(reference_patch={"y": (0, 60), "x": (0, 60)})
    for processing, images in (PLAIN, 6), (patch, 5):
        product = virtual_sweep(bench, calibration, processing, **PLAN)[1]
        assert np.abs(mean_state(product)).max() < 0.001
        assert len(product.meta["angles_deg"]) == images
        assert product.meta["lamp_drift"] == pytest.approx(0.005 * (images - 1), abs=0.002)


def test_an_angle_that_extinguishes_the_scene_is_not_trusted_for_drift(calibration):
    bench = bench_of(target="circular", lamp_drift=0)
    (product,) = virtual_sweep(bench, calibration, wavelengths_nm=600, angles_deg="90:180:22.5")
    assert product.meta["lamp_drift"] is None
    assert "too dark to measure the lamp" in product.meta["problem"]
    assert "drift" not in product.meta["corrections"]
    np.testing.assert_allclose(mean_state(product), [0, 0, 1], atol=0.005)


def test_a_lamp_that_fails_midway_gives_nan_and_says_why(calibration):
    bench = bench_of()
    bench.lamp = lambda time_s: 1 if time_s < SWEEP_S / 2 else 0.5
    for product in virtual_sweep(bench, calibration, **PLAN):
        assert np.isnan(product.data).all()
        assert "changed by -50%" in product.meta["problem"]


def test_a_jump_of_the_lamp_during_a_break_is_bridged(calibration):
    bench = bench_of()
    stage = VirtualStage(bench)
    _, frames = virtual_frames(bench, PLAIN, calibration, stage, **PLAN)
    before = [next(frames) for _ in range(33)]
    drifting = bench.lamp
    bench.lamp = lambda time_s: 0.7 * drifting(time_s - 1000)
    stage.time_s += 1000
    engine, frames = virtual_frames(bench, PLAIN, calibration, stage, **PLAN)
    engine.done = before[-1].meta["step"] + 1
    assert errors(process([*before, *frames], bench, PLAIN, calibration), bench).patch < 0.002


@pytest.mark.parametrize("failing", [{14}, {30, 31}, {30, 33}, {41, 44}, {70}])
def test_a_jump_of_the_lamp_during_a_recovery_is_bridged(calibration, failing):
    bench, calls = bench_of(), count()
    stage, drifting = VirtualStage(bench), bench.lamp
    expose = stage.expose

    def flaky(*args):
        if next(calls) in failing:
            raise DeviceTimeout("rotator", "is gone")
        return expose(*args)

    def recover(error, cancel):
        stage.time_s += 500
        away_s = stage.time_s // 500 * 500
        bench.lamp = lambda time_s: (1 + away_s / 5000) * drifting(time_s - away_s)

    stage.expose, stage.recover = flaky, recover
    frames = list(virtual_frames(bench, PLAIN, calibration, stage, **PLAN)[1])
    assert [f.meta["step"] for f in frames if f.meta["step"] >= 0] == list(range(72))
    assert errors(process(frames, bench, PLAIN, calibration), bench).patch < 0.002


@pytest.mark.parametrize("revisit", [True, False])
@pytest.mark.parametrize(("shift_px", "exposure_s"), [(0, 0.01), (0, 0.0005), (2, 0.01)])
def test_a_sample_that_moved_is_reported(calibration, revisit, shift_px, exposure_s):
    """The revisit shows it or, without one, the bridge after a break. Noise does not count."""
    bench, plan = bench_of(), PLAN | {"revisit": revisit, "average": 1, "exposure_s": exposure_s}
    stage = VirtualStage(bench)
    engine, frames = virtual_frames(bench, PLAIN, calibration, stage, **plan)
    before = [next(frames) for _ in range(9)]
    light = bench.light
    bench.light = lambda view: np.roll(light(view), shift_px, axis=1)
    if not revisit:
        engine, frames = virtual_frames(bench, PLAIN, calibration, stage, **plan)
        engine.done = before[-1].meta["step"] + 1
    products = process([*before, *frames], bench, PLAIN, calibration)
    assert ["moved" in str(each.meta["problem"]) for each in products] == 3 * [shift_px > 0]


def test_a_band_that_lacks_a_frame_is_nan(calibration):
    bench = bench_of()
    frames = list(virtual_frames(bench, PLAIN, calibration, **PLAN)[1])
    lost = frames.pop(20).meta["wavelength_nm"]
    for product in process(frames, bench, PLAIN, calibration):
        assert np.isnan(product.data).all() == (product.meta["wavelength_nm"] == lost)


def test_fresh_darks_follow_a_warming_camera(calibration):
    bench = bench_of(offset_counts_per_s=60)
    stale = virtual_sweep(bench, calibration, dark_interval_s=None, **PLAN)
    fresh = virtual_sweep(bench, calibration, dark_interval_s=1e-9, **PLAN)
    assert errors(fresh, bench).patch < 0.004 < 0.01 < errors(stale, bench).patch


def test_saturated_and_dark_pixels_are_masked(calibration):
    bench = bench_of(lamp_drift=0, wedge_px=0)
    unshifted = without(calibration, "wedge_px")
    frames = list(virtual_frames(bench, PLAIN, unshifted, wavelengths_nm=600, exposure_s=0.024)[1])
    clipped = np.any([frame.data == 4095 for frame in frames], axis=0)
    (product,) = process(frames, bench, PLAIN, unshifted, "dolp")
    assert 0.02 < clipped.mean() < 0.9
    np.testing.assert_array_equal(np.isnan(product.data), clipped)
    (capped,) = virtual_sweep(bench_of(target="cap"), calibration, wavelengths_nm=600)
    assert capped.meta["masked_fraction"] > 0.97
    assert "saturated or dark" in capped.meta["problem"]


@pytest.mark.parametrize("brightness", [3e4, 2e7])
def test_automatic_exposure_fills_the_range_without_saturating(calibration, brightness):
    bench = bench_of(target="circular", brightness_counts_per_s=5 * brightness, lamp_drift=0)
    plan = {"wavelengths_nm": [500, 650], "angles_deg": "60:150:22.5"}
    frames = list(virtual_frames(bench, PLAIN, calibration, **plan)[1])
    assert 2000 < max(np.quantile(frame.data, 0.999) for frame in frames) < 4095
    for product in process(frames, bench, PLAIN, calibration):
        np.testing.assert_allclose(mean_state(product), [0, 0, 1], atol=0.005)


def test_automatic_exposure_leaves_room_for_noise_at_later_angles():
    exposures = Exposures(Sweep(), (1e-5, 1), 4095)
    assert exposures.suits(0, np.full((9, 9), 500), first=False)
    assert not exposures.suits(0, np.full((9, 9), 4050), first=False)
    assert exposures[0] == pytest.approx(0.008, rel=0.02)


def test_swapped_axes_flip_s3_until_a_circular_reference_is_seen():
    simulation = LctfSimulation(shape=(48, 48), zero_deg=92, polarizer_deg=10)
    processing = LctfProcessing(polarizer_deg=10)
    bench = LctfBench(simulation.model_copy(update={"target": "circular"}))
    assert mean_state(virtual_sweep(bench, None, processing, wavelengths_nm=600)[0])[2] < -0.9
    calibration = calibrate_bench(simulation, processing)
    assert calibration.report["handedness"]["axes_were_swapped"]
    (product,) = virtual_sweep(bench, calibration, processing, wavelengths_nm=600)
    np.testing.assert_allclose(mean_state(product), [0, 0, 1], atol=0.01)

    linear = LctfBench(simulation.model_copy(update={"target": "linear"}))
    again = measure(linear, calibration, "waveplate", processing)
    assert Instrument(processing, bench.format, again).plate(600)[0] % 180 == pytest.approx(
        92, abs=0.2
    )


def measure(bench, calibration, step, processing=PLAIN):
    instrument = Instrument(processing, bench.format, calibration)
    calibrator = Calibrator(instrument, VirtualStage(bench), Sweep(wavelengths_nm=600), Event())
    return calibrator.measure(Calibrate(step=step))


@pytest.mark.parametrize(
    ("step", "target", "message"),
    [
        ("white", "linear", "% polarized"),
        ("white", "grid", "not uniform"),
        ("white", "cap", "dark"),
        ("waveplate", "white", "not that of linearly polarized"),
        ("waveplate", "circular", "not that of linearly polarized"),
        ("handedness", "linear", "not circularly"),
        ("shift", "white", "too little detail"),
        ("shift", "sphere", "too little detail|ellipse"),
    ],
)
def test_the_wrong_sample_is_refused(calibration, step, target, message):
    with pytest.raises(ValueError, match=message):
        measure(bench_of(target=target, lamp_drift_s=60), calibration, step)


def test_a_calibration_for_other_frames_or_bands_is_refused(calibration):
    with pytest.raises(ValueError, match="dark_offset should be"):
        Instrument(PLAIN, bench_of(shape=(64, 64)).format, calibration)
    with pytest.raises(ValueError, match="800 nm is outside the calibration"):
        virtual_sweep(bench_of(), calibration, wavelengths_nm=800)
