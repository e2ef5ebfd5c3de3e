"""Each detector under each fault that applies: a typed error or a count, and a good next run."""

import time
from threading import Event, Timer

import numpy as np
import pytest

from stokesd.drivers.kinds import (
    BadReply,
    DeviceDisconnected,
    DeviceError,
    DeviceFault,
    DeviceTimeout,
    Interrupted,
)
from tests.frames.lab import NEVER, SCOPES, told

LINKED = ["digitizer", "camera", "socket_camera", *SCOPES]
DETECTORS = [*LINKED, "alazar"]
CAMERAS = ["camera", "socket_camera"]


def impatient(lab, model):
    """Opened with time to spare, then given a time-out that a test can wait for."""
    device = lab.opened(model)
    set_timeout(device, 0.15)
    return device


def set_timeout(device, timeout_s):
    if hasattr(device, "timeout_s"):
        device.timeout_s = timeout_s
    for holder in device, getattr(device, "_link", None), getattr(device, "_scpi", None):
        holder = getattr(holder, "link", holder)
        if hasattr(holder, "_settings"):
            holder._settings = holder._settings.model_copy(update={"timeout_s": timeout_s})


def assert_next_run_is_fresh(lab, device, *, reopen=False):
    """The rotator marks the time: a frame from before would show where it was."""
    set_timeout(device, 20.0)
    device.stop()
    lab.table.faults.clear()
    lab.table.rotator_deg.move(77.0)
    if reopen:
        device.close()
        device.open(NEVER)
    device.start()
    frame = device.read(NEVER)
    assert told(frame)["rotator_deg"] == 77
    np.testing.assert_array_equal(frame.data[..., 5:], lab.table.bench.noise[..., 5:])


@pytest.mark.parametrize("model", LINKED)
@pytest.mark.parametrize(
    ("fault", "error"),
    [("silence", DeviceTimeout), ("late_reply", DeviceTimeout), ("garbage", BadReply)],
)
def test_a_bad_reply_is_a_typed_error_and_is_not_taken_for_the_next(lab, model, fault, error):
    device = lab.opened(model)
    device.start()
    if fault != "garbage":
        set_timeout(device, 0.1)
    lab.table.faults.inject(
        "device", fault, duration_s=600, count=None if fault == "silence" else 1
    )
    with pytest.raises(error, match=r"^device: "):
        device.read(NEVER)
    assert_next_run_is_fresh(lab, device)


@pytest.mark.parametrize("model", ["scpi_digitizer", "infiniium"])
def test_garbage_in_place_of_any_reply_of_a_capture_is_caught(lab, model):
    device = lab.opened(model)
    for at in range(9):
        device.start()
        lab.table.faults.inject("device", "garbage", at=at)
        with pytest.raises(BadReply):
            [device.read(NEVER) for _ in range(3)]
    assert_next_run_is_fresh(lab, device)


@pytest.mark.parametrize("model", ["socket_camera", "scpi_digitizer", "infiniium"])
def test_replies_that_arrive_in_pieces_are_put_together(lab, model):
    device = lab.opened(model)
    lab.table.faults.inject("device", "split_reply", count=None)
    device.start()
    np.testing.assert_array_equal(device.read(NEVER).data[:, 5:], lab.table.bench.noise[:, 5:])


@pytest.mark.parametrize("model", DETECTORS)
def test_a_disconnect_is_reported_and_reopening_restores_it(lab, model):
    device = lab.opened(model)
    device.start()
    lab.table.faults.inject("device", "disconnect", duration_s=0.05)
    with pytest.raises(DeviceFault if model == "alazar" else DeviceDisconnected):
        device.read(NEVER)
    for _ in range(1000):
        try:
            device.open(NEVER)
            break
        except DeviceError:
            time.sleep(0.02)
    assert_next_run_is_fresh(lab, device)


@pytest.mark.parametrize("model", ["socket_camera", *SCOPES])
def test_a_device_that_was_reset_gives_no_frame_until_it_is_reopened(lab, model):
    device = impatient(lab, model)
    device.start()
    lab.table.faults.inject("device", "reset")
    with pytest.raises(DeviceError):
        device.read(NEVER)
    assert_next_run_is_fresh(lab, device, reopen=True)


@pytest.mark.parametrize("model", DETECTORS)
def test_a_stall_times_out(lab, model):
    device = lab.opened(model)
    lab.table.faults.inject("device", "stall")
    device.start()
    set_timeout(device, 0.1)
    with pytest.raises(DeviceTimeout):
        device.read(NEVER)
    assert_next_run_is_fresh(lab, device)


@pytest.mark.parametrize("model", ["digitizer", "socket_camera", "scpi_digitizer", "alazar"])
def test_the_wait_for_a_stalled_frame_can_be_interrupted(lab, model):
    device = lab.opened(model, timeout_s=3000)
    lab.table.faults.inject("device", "stall")
    device.start()
    cancel = Event()
    Timer(0.05, cancel.set).start()
    with pytest.raises(Interrupted):
        device.read(cancel)
    assert_next_run_is_fresh(lab, device)


@pytest.mark.parametrize("model", DETECTORS)
@pytest.mark.parametrize("fault", ["lost_frame", "overflow"])
def test_lost_frames_are_counted_and_the_series_goes_on(lab, model, fault):
    device = lab.opened(model)
    lab.table.faults.inject("device", fault, at=2)
    device.start()
    frames = [device.read(NEVER) for _ in range(4)]
    assert frames[2].lost_before >= 1
    for frame in frames:
        np.testing.assert_array_equal(frame.data[:, 5:], lab.table.bench.noise[:, 5:])


@pytest.mark.parametrize("model", DETECTORS)
def test_a_saturated_frame_reaches_the_announced_rail(lab, model):
    device = lab.opened(model)
    lab.table.faults.inject("device", "saturation", at=1)
    device.start()
    clipped = [np.mean(device.read(NEVER).data == device.format.clip[1]) for _ in range(3)]
    assert clipped == [0, pytest.approx(0.5, abs=0.05), 0]


@pytest.mark.parametrize("model", CAMERAS)
def test_a_series_holds_stale_frames_and_a_snap_does_not(lab, model, monkeypatch):
    monkeypatch.setattr("stokesd.sim.sensor.MEMORY_S", 1e3)
    camera = lab.opened(model)
    camera.start()
    time.sleep(0.03)
    lab.table.rotator_deg.move(45.0)
    assert told(camera.read(NEVER))["rotator_deg"] == 0
    camera.stop()
    assert told(camera.snap(NEVER))["rotator_deg"] == 45


@pytest.mark.parametrize("model", ["digitizer", "socket_camera"])
def test_a_slow_reader_is_told_how_many_frames_it_lost(lab, model, monkeypatch):
    monkeypatch.setattr("stokesd.sim.sensor.MEMORY_S", 0.0)
    device = lab.opened(model)
    device.start()
    first = device.read(NEVER)
    time.sleep(0.1)
    second = device.read(NEVER)
    assert second.lost_before >= 10
    periods = (second.time_ns - first.time_ns) / 1e9 * device.frame_rate_hz
    assert periods == pytest.approx(second.lost_before + 1, abs=0.5)


@pytest.mark.parametrize("model", CAMERAS)
def test_the_exposure_survives_a_reconnection(lab, model):
    camera = lab.opened(model)
    camera.set_exposure(0.002)
    lab.table.faults.inject("device", "reset")
    camera.close()
    camera.open(NEVER)
    assert camera.snap(NEVER).meta["exposure_s"] == 0.002
