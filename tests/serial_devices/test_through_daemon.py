"""Faults of serial devices in a running daemon: it reconnects, restores, and sweeps rightly."""

import numpy as np
import pytest

from stokesd.protocol import CommandError
from tests.waiting import until

SWEEP = {
    "simulation.shape": [48, 48],
    "simulation.target": "linear",
    "simulation.lamp_drift_s": 300,  # Time runs fast here, and so would the lamp's drift.
    "acquisition.wavelengths_nm": [550, 600],
    "acquisition.exposure_s": 0.01,
    "acquisition.retries": 10,
}
RIGS = {
    "kurios-elliptec": {"filter": "kurios", "rotator": "elliptec", "shutter": "sc10"},
    "varispec-apt": {"filter": "varispec", "rotator": "apt"},
    "fw102c-esp301": {"filter": "fw102c", "rotator": "esp301"},
}


@pytest.fixture(autouse=True)
def no_idle_polls_and_quick_retries(monkeypatch):
    """Polls would use up the requests that a fault lets pass."""
    monkeypatch.setattr("stokesd.daemon.devices.BACK_OFF_S", (0.02, 0.05, 0.1))
    monkeypatch.setattr("stokesd.daemon.rigs.lctf.engine._FIRST_BACK_OFF_S", 0.01)
    monkeypatch.setattr("stokesd.daemon.devices.PROBE_INTERVAL_S", 1e6)


def assert_right(rig, run):
    assert run.end.outcome == "completed", run.faults
    cube = run.recording["stokes"]
    assert sorted(cube.log["wavelength_nm"]) == [550, 600]
    for band, wavelength_nm in zip(cube[:], cube.log["wavelength_nm"], strict=True):
        measured, true = (
            image[:, 12:36, 12:36].mean(axis=(1, 2))
            for image in (band, rig.bench.truth(wavelength_nm))
        )
        np.testing.assert_allclose(measured / measured[0], true / true[0], atol=0.015)


@pytest.mark.parametrize("name", RIGS)
def test_sweeps_are_right_through_faults_of_each_device(stokesd_rig, name):
    rig = stokesd_rig("lctf", SWEEP, wire=RIGS[name], time_scale=500)
    for fault in ("garbage", "disconnect", "reset"):
        for device in RIGS[name]:
            rig.inject(device, fault, at=9 if device == "rotator" else 3, duration_s=0.05)
        run = rig.record("raw", "stokes")
        assert_right(rig, run)
        assert {(device, fault) for device in RIGS[name]} <= set(rig.table.faults.struck)
    assert_right(rig, rig.record("raw", "stokes"))


def test_an_idle_daemon_reconnects_and_restores_what_was_set_by_hand(stokesd_rig):
    settings = {**SWEEP, "devices.filter.bandwidth": "medium"}
    rig = stokesd_rig("lctf", settings, wire=RIGS["kurios-elliptec"], time_scale=500)
    by_hand = {"rotator.angle_deg": 30, "filter.wavelength_nm": 640, "shutter.beam": True}
    for key, value in by_hand.items():
        rig.client.set({key: value})
    for key, value in by_hand.items():
        device = key.partition(".")[0]
        rig.inject(device, "disconnect", duration_s=0.2)
        with pytest.raises(CommandError, match=device):
            rig.client.set({key: value})

    def recovered():
        devices = rig.client.status().devices
        return all(devices[name].healthy and devices[name].reconnections for name in rig.servers)

    until(recovered)
    view = rig.table.view(0, 0)
    assert (view.rotator_deg, view.wavelength_nm) == pytest.approx((30, 640), abs=0.02)
    assert rig.servers["filter"].device.values["BW"] == 4
    assert not view.beam
    assert_right(rig, rig.record("raw", "stokes"))


def test_a_rotator_that_stays_stuck_fails_the_sweep_and_the_next_one_works(stokesd_rig):
    settings = {**SWEEP, "acquisition.retries": 1}
    rig = stokesd_rig("lctf", settings, wire={"rotator": "elliptec"}, time_scale=500)
    rig.inject("rotator", "stall", at=2, count=None)
    end = rig.record("raw").end
    assert end.outcome == "failed"
    assert "rotator" in end.reason
    assert "mechanical time-out" in end.reason
    rig.table.faults.clear()
    assert_right(rig, rig.record("raw", "stokes"))


def test_the_spectrometer_gets_its_exposure_back(stokesd_rig):
    small = {
        "simulation.a_lines": 32,
        "simulation.line_rate_hz": 1000,
        "calibration.automatic": False,
    }
    rig = stokesd_rig("oct", small, wire={"spectrometer": "wasatch", "shutter": "sc10"})
    rig.client.set({"spectrometer.exposure_s": 2e-5})
    rig.inject("spectrometer", "disconnect", duration_s=0.1)
    with pytest.raises(CommandError, match="spectrometer"):
        rig.client.set({"spectrometer.exposure_s": 3e-5})
    until(lambda: rig.client.status().devices["spectrometer"].reconnections)
    assert rig.servers["spectrometer"].device.registers["tint"] == 2000
    assert rig.record("raw", frames=2).end.outcome == "completed"
    assert rig.table.shutter.value == 0


def test_an_ocean_spectrometer_serves_as_the_line_camera(stokesd_rig):
    settings = {
        "simulation.a_lines": 32,
        "simulation.samples": 1024,
        "devices.camera.lines": 16,
        "devices.scanner": None,
        "calibration.automatic": False,
    }
    rig = stokesd_rig("oct", settings, wire={"camera": "ocean"}, time_scale=100)
    run = rig.record("raw", "intensity", frames=2)
    assert run.end.outcome == "completed"
    assert run.recording["intensity"].shape == (2, 16, 512)
