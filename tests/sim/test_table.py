from threading import Event

import numpy as np
import pytest

from stokesd.drivers.kinds import FrameFormat, Kind
from stokesd.sim.devices import simulated_device
from stokesd.sim.faults import Fault, Faults
from stokesd.sim.steering import steering
from stokesd.sim.table import Table, Track


class Protractor:
    format = FrameFormat((1,), "<f4")
    frame_rate_hz = 1.0

    def frame(self, view):
        return np.array([view.rotator_deg * view.beam], np.float32)


def test_a_track_is_known_in_mid_move_and_in_the_past():
    now = [0.0]
    track = Track(lambda: now[0], 10.0)
    now[0] = 1.0
    track.move(30.0, 2.0)
    now[0] = 2.0
    assert (track.value, track.target, track.remaining_s) == (20.0, 30.0, 1.0)
    track.halt()
    assert [track.at(time_s) for time_s in (0.5, 1.5, 9.0)] == [10.0, 15.0, 20.0]


def test_an_exposure_that_begins_before_the_end_of_a_move_is_smeared():
    table = Table(Protractor(), time_scale=1e-6)
    table.rotator_deg.move(90.0, 1.0)
    assert table.view(0, 0.2, start_s=0.4).rotator_deg == pytest.approx(45, abs=0.01)
    assert 80 < table.frame(0, 1.0, start_s=0.8)[0] < 89
    assert table.frame(0, 1.0, start_s=1.1)[0] == 90


def test_a_frame_drawn_ahead_is_dropped_if_the_table_changes():
    table = Table(Protractor(), time_scale=1e-6)
    table.draw_ahead(0, 1.0, 1.0)
    assert table.frame(0, 1.0, 1.0) is table.frame(0, 1.0, 1.0)
    table.rotator_deg.move(90.0)
    assert table.frame(0, 1.0, 1.0)[0] == 90


def test_the_shutter_and_a_new_sample_are_seen():
    table = Table()
    with pytest.raises(ValueError, match="no bench"):
        table.frame(0, 0.01)
    table.bench = Protractor()
    table.rotator_deg.move(5.0)
    assert table.frame(0, 0.01)[0] == 5
    table.shutter.move(0.0)
    assert table.frame(0, 0.01)[0] == 0


def test_faults_strike_the_chosen_occasions_of_the_chosen_device():
    faults = Faults()
    faults.inject("camera", "lost_frame", at=2, count=2)
    faults.inject("camera", "lost_frame", at=6)
    faults.inject("other", "lost_frame", count=None)
    assert [i for i in range(9) if faults.take("camera", Fault.LOST_FRAME)] == [2, 3, 6]
    assert faults.struck == [("camera", Fault.LOST_FRAME)] * 2
    faults.clear("camera")
    assert all(faults.take("other", Fault.LOST_FRAME) for _ in range(9))
    faults.clear()
    assert not faults.take("other", Fault.LOST_FRAME)


@pytest.mark.parametrize("wrong", [{"fault": "fire"}, {"at": -1}, {"count": 0}, {"duration_s": -1}])
def test_a_senseless_fault_is_refused(wrong):
    with pytest.raises(ValueError, match="fault"):
        Faults().inject("camera", **{"fault": "stall", **wrong})


def test_a_device_elsewhere_steers_the_table():
    elsewhere, table, never = Table(time_scale=1e4), Table(), Event()
    kinds = (Kind.ROTATOR, Kind.FILTER, Kind.SHUTTER)
    devices = [steering(simulated_device(kind, kind, elsewhere), table) for kind in kinds]
    for device in devices:
        device.open(never)
    assert not table.view(0, 0).beam
    devices[0].move_to(30, never)
    devices[1].tune(620, never)
    devices[2].pass_beam(never)
    view = table.view(0, 0)
    assert (view.rotator_deg, view.wavelength_nm, view.beam) == (30, 620, True)
