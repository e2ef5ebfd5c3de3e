import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from stokesd.daemon.ports import Tap
from stokesd.daemon.stream import Stream
from stokesd.drivers.kinds import DeviceFault
from stokesd.protocol import Client, CommandError
from tests.daemon.toy import Bench
from tests.waiting import until

SIMULATED = {"driver": "simulated"}


class Watcher(Tap):
    def __init__(self, host):
        self.seen = []
        host.attach(self)

    def acquired(self, acquisition):
        self.seen.append(acquisition)

    def wait(self, key, value):
        count = len(self.seen)
        until(lambda: [a for a in self.seen[count:] if a.meta.get(key) == value][1:])


def connect(host):
    return Client(control=host.control.endpoint, timeout_s=60)


def test_each_frame_of_a_live_run_says_the_exposure_that_made_it(host, client, monkeypatch):
    def microseconds(bench, view):
        return np.full(bench.format.shape, round(view.exposure_s * 1e6), np.uint16)

    monkeypatch.setattr(Bench, "frame", microseconds)
    watcher, run, exposures = Watcher(host), client.start(), [0.01, 0.002, 0.04, 0.005]
    for exposure_s in exposures:
        reached = client.set({"camera.exposure_s": exposure_s})
        assert reached == {"devices": {"camera": {"exposure_s": exposure_s}}}
        watcher.wait("exposure_s", exposure_s)
    end = client.stop()
    assert (end.run, end.outcome) == (run, "stopped")
    labels = [a.meta["exposure_s"] for a in watcher.seen]
    assert [label for label, _ in itertools.groupby(labels)] == exposures
    assert [a.data[0, 0] / 1e6 for a in watcher.seen] == labels
    assert watcher.seen[-1].seq + 1 == end.counters.acquired
    pairs = itertools.pairwise(watcher.seen)
    changes = [(a, b) for a, b in pairs if a.meta["exposure_s"] != b.meta["exposure_s"]]
    assert all(a.setup.processor is not b.setup.processor for a, b in changes)


def test_an_impossible_exposure_changes_nothing_and_the_run_goes_on(host, client):
    watcher = Watcher(host)
    client.start()
    with pytest.raises(CommandError, match="cannot expose for 99 s"):
        client.set({"camera.exposure_s": 99})
    watcher.wait("exposure_s", 0.01)
    assert client.stop().outcome == "stopped"
    assert not host.faults


def test_a_camera_that_fails_meanwhile_fails_the_run_and_the_next_works(host, client, monkeypatch):
    camera = host.devices.frame_source
    expose = camera.set_exposure

    def unplugged(exposure_s):
        camera.close()
        return expose(exposure_s)

    run = client.start()
    monkeypatch.setattr(camera, "set_exposure", unplugged)
    with pytest.raises(CommandError) as error:
        client.set({"camera.exposure_s": 0.002})
    assert error.value.code == "device"
    assert client.wait(run, 60).outcome == "failed"
    assert client.wait(client.start(frames=2), 60).outcome == "completed"


def test_stop_ends_the_wait_for_a_frame(host, client):
    host.devices.table.faults.inject("camera", "stall", at=1, duration_s=3000)
    client.start()
    until(lambda: host.counters.acquired)
    with ThreadPoolExecutor() as pool:
        setting = pool.submit(client.set, {"camera.exposure_s": 0.002})
        until(lambda: host.pausable._wanted or setting.done())
        assert client.stop().outcome in ("stopped", "failed")
        if host.pausable._wanted:
            assert "the run ended" in str(setting.exception())


@pytest.mark.parametrize("device", ["camera", "spectrometer"])
def test_a_recording_keeps_its_exposure(open_host, device):
    host = open_host({"simulation.rate_hz": 2, "devices.spectrometer": SIMULATED})
    with connect(host) as client:
        client.start()
        client.command("record")
        with pytest.raises(CommandError, match="record stop"):
            client.set({f"{device}.exposure_s": 0.002})
        client.command("record_stop")
        client.set({f"{device}.exposure_s": 0.002})


def test_frames_say_the_exposure_of_their_spectrometer(open_host):
    host = open_host({"simulation.rate_hz": 40, "devices.spectrometer": SIMULATED})
    watcher = Watcher(host)
    with connect(host) as client:
        client.set({"spectrometer.exposure_s": 1e-5})
        client.start()
        client.set({"spectrometer.exposure_s": 2e-5})
        watcher.wait("spectrometer_exposure_s", 2e-5)
    assert watcher.seen[0].meta["spectrometer_exposure_s"] == 1e-5


def test_a_stepped_run_says_how_to_change_its_exposure(host, client):
    source = Stream(host.devices.frame_source)
    source.lossless = True
    host.start_run(source)
    with pytest.raises(CommandError, match="`stokesd stop`, set it"):
        client.set({"camera.exposure_s": 0.002})


def test_a_scan_begins_again_at_its_first_line_and_keeps_its_speed(open_host):
    devices = dict.fromkeys(("camera", "scanner", "shutter"), SIMULATED)
    simulation = {"sample": "nothing", "a_lines": 16, "samples": 256, "line_rate_hz": 400}
    host = open_host(
        {
            "rig": "oct",
            "devices": devices,
            "time_scale": 1,
            "simulation": simulation,
            "acquisition.scan": {"pattern": "raster", "width_mm": 0.1, "stall_s": 60},
        }
    )
    watcher = Watcher(host)
    with connect(host) as client:
        client.start()
        watcher.wait("exposure_s", 0.01)
        client.set({"camera.exposure_s": 0.02})
        with pytest.raises(CommandError, match="the scan's speed"):
            client.set({"camera.exposure_s": 0.5})
        watcher.wait("exposure_s", 0.02)
        assert client.stop().outcome == "stopped"
    assert {a.meta["exposure_s"] for a in watcher.seen} == {0.01, 0.02}
    before, first = next(
        pair for pair in itertools.pairwise(watcher.seen) if pair[1].meta["exposure_s"] == 0.02
    )
    lost = first.seq - before.seq - 1
    assert first.meta["scan_line"] == lost % 64


def test_the_beam_is_not_passed_again_after_a_shutter_failed_in_the_pause(open_host, monkeypatch):
    simulation = {"sample": "nothing", "a_lines": 16, "samples": 256, "line_rate_hz": 400}
    host = open_host(
        {
            "rig": "oct",
            "devices": dict.fromkeys(("camera", "shutter"), SIMULATED),
            "simulation": simulation,
            "acquisition.scan.stall_s": 60,
        }
    )
    shutter, passed = host.devices.slots["shutter"].device, []

    def stuck():
        raise DeviceFault("shutter", "is stuck")

    with connect(host) as client, monkeypatch.context() as fault:
        run = client.start()
        until(lambda: host.counters.acquired)
        fault.setattr(shutter, "block_beam", stuck)
        fault.setattr(shutter, "pass_beam", passed.append)
        with pytest.raises(CommandError, match="may still pass the beam"):
            client.set({"camera.exposure_s": 0.002})
        assert client.wait(run, 60).outcome == "failed"
    assert (passed, host.devices.frame_source.exposure_s) == ([], 0.01)


def test_a_sweep_does_not_begin_while_the_sample_moves(host, client, monkeypatch):
    moving, arrived = threading.Event(), threading.Event()

    def move_to(angle_deg, cancel):
        moving.set()
        arrived.wait(60)
        return angle_deg

    monkeypatch.setattr(host.devices.slots["rotator"].device, "move_to", move_to)
    source = Stream(host.devices.frame_source)
    with ThreadPoolExecutor() as pool:
        pool.submit(client.set, {"rotator.angle_deg": 30})
        assert moving.wait(60)
        try:
            with pytest.raises(CommandError, match="rotator is being moved"):
                host.start_run(source, exclusive="a sweep is going")
        finally:
            arrived.set()
    assert client.wait(host.start_run(source, frames=1, exclusive="a sweep"), 60)


def test_a_faulty_driver_is_reported_and_keeps_no_other_device_open(open_host, monkeypatch):
    monkeypatch.setattr("stokesd.daemon.devices.PROBE_INTERVAL_S", 0.01)
    monkeypatch.setattr("stokesd.daemon.devices.BACK_OFF_S", (0.01,))
    host, closed = open_host(), []
    camera, rotator = (host.devices.slots[name] for name in ("camera", "rotator"))
    with monkeypatch.context() as bug:
        bug.setattr(rotator.device, "angle_deg", lambda _: 1 / 0)
        assert "ZeroDivisionError" in until(lambda: rotator.error)
    until(lambda: not rotator.error)
    monkeypatch.setattr(camera.device, "close", lambda: 1 / 0)
    monkeypatch.setattr(rotator.device, "close", lambda: closed.append("rotator"))
    host.close()
    assert closed == ["rotator"]
