"""A lab's own tests, with the fixtures that stokesd installs.

pytest examples/test_my_rig.py                                # simulators only
pytest examples/test_my_rig.py --stokesd-hardware=rig.toml    # this turns the real rotator
"""

import numpy as np
import pytest

from stokesd.daemon.testing.contracts import RotatorContract
from stokesd.daemon.testing.wired import make_driver

SMALL_SWEEP = {
    "simulation.shape": [64, 64],
    "simulation.target": "linear",
    "simulation.lamp_drift_s": 300,  # Time runs fast here, and so would the lamp's drift.
    "acquisition.wavelengths_nm": [600],
}


def stokes_error(rig, run):
    """The error of the polarization state, averaged over the middle of the image."""
    measured = run.recording["stokes"][0][:, 16:48, 16:48].mean(axis=(1, 2))
    true = rig.bench.truth(600)[:, 16:48, 16:48].mean(axis=(1, 2))
    return np.abs(measured / measured[0] - true / true[0]).max()


def test_a_sweep_survives_a_lost_frame_and_a_pulled_cable(stokesd_rig):
    """The real drivers talk to simulators, twenty times as fast as life."""
    wire = {"filter": "kurios", "rotator": "elliptec"}
    rig = stokesd_rig("lctf", SMALL_SWEEP, wire=wire, time_scale=20)
    rig.inject("camera", "lost_frame", at=7)
    rig.inject("rotator", "disconnect", at=12, duration_s=0.1)

    run = rig.record("raw", "stokes")

    assert run.end.outcome == "completed"
    assert {fault.source for fault in run.faults} == {"camera", "rotator"}
    assert stokes_error(rig, run) < 0.01
    assert rig.client.status().devices["rotator"].reconnections == 1


class TestMyRotator(RotatorContract):
    """What the daemon relies on in a rotator, checked on the real one."""

    angles_deg = (10.0, 90.0, 0.0)

    @pytest.fixture
    def device(self, stokesd_hardware):
        return make_driver("rotator", stokesd_hardware["rotator"])


def test_the_real_rotator_steers_the_simulated_camera(stokesd_rig):
    rig = stokesd_rig("lctf", SMALL_SWEEP, hardware=["rotator"])

    run = rig.record("raw", "stokes")

    assert run.end.outcome == "completed"
    assert stokes_error(rig, run) < 0.01
