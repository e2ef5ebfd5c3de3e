"""Sweeps as a client sees them."""

import itertools
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

from stokesd.daemon.cli.sweep import _follow, _read_plan
from stokesd.daemon.rigs.lctf.envi import export_envi
from stokesd.drivers.kinds import DeviceDisconnected
from stokesd.protocol import CommandError
from stokesd.protocol.recording import list_recordings, open_recording
from stokesd.protocol.recording_writer import RecordingWriter
from stokesd.sim.bench import View
from tests.lctf.rigs import SMALL, Wired, accuracy, errors, in_process, sweep
from tests.waiting import until

FEW = {"wavelengths_nm": [600, 520, 690], "exposure_s": 0.008}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with in_process(tmp_path_factory.mktemp("rig"), simulation__target="sphere") as running:
        yield running


@pytest.fixture
def host(shared):
    yield shared[0]
    shared[0].stop_run()
    shared[0].devices.table.faults.clear()


@pytest.fixture
def client(shared, host):
    return shared[1]


def progress(client):
    return client.command("status")["sweep"]


def assert_whole(recording, bands, repeats=1):
    raw = recording["raw"].log
    steps = raw["step"][raw["step"] >= 0]
    np.testing.assert_array_equal(steps, np.arange(6 * len(bands) * repeats))
    np.testing.assert_array_equal(raw["seq"], np.arange(len(raw["seq"])))
    for name in ("stokes", "residual"):
        assert recording[name].log["wavelength_nm"].tolist() == repeats * sorted(bands)
    assert recording.outcome == "completed"


def held_at(client, steps, **plan):
    """Start a sweep, and pause it once it has done some steps."""
    started = client.sweep(plan)
    until(lambda: progress(client)["done"] >= steps)
    client.pause_sweep()
    until(lambda: progress(client)["state"] == "paused")
    return started


def test_each_band_is_published_and_recorded_and_exports(host, client, tmp_path):
    dry = client.sweep(FEW | {"repeats": 2}, dry_run=True)
    assert (dry.run, dry.order, dry.warnings) == (None, "angle-outer", [])
    with client.subscribe("stokes") as frames, client.events() as events:
        recording = sweep(client, **FEW, repeats=2)
        published = [frames.receive() for _ in range(6)]
        notices = (e.details for e in events if getattr(e, "subject", "") == "sweep_progress")
        assert next(n for n in notices if n["state"] == "completed")["done"] == 36
    assert_whole(recording, FEW["wavelengths_nm"], 2)
    assert len(recording["raw"]) == dry.frames
    size = sum(path.stat().st_size for path in recording.path.rglob("*") if path.is_file())
    assert size == pytest.approx(dry.size_bytes, rel=0.1)
    assert errors(recording, host.devices.table.bench).patch < 0.004
    for frame, recorded in zip(published, recording["stokes"], strict=True):
        np.testing.assert_array_equal(frame.data, recorded)
        assert len(frame.header.sources) == 6
    assert [frame.header.meta["wavelength_nm"] for frame in published[:3]] == [520, 600, 690]
    missed = client.fetch("stokes", seq=published[1].header.seq)
    np.testing.assert_array_equal(missed.data, published[1].data)
    assert missed.header.meta == published[1].header.meta
    cube = recording["stokes"].to_xarray()
    np.testing.assert_array_equal(cube.sel(wavelength_nm=600)[1], published[4].data)

    spectral = pytest.importorskip("spectral")
    headers = export_envi(recording.path, tmp_path)
    assert len(headers) == 8
    image = spectral.envi.open(headers[7])
    assert image.bands.centers == [520, 600, 690]
    np.testing.assert_array_equal(image.open_memmap(interleave="bsq"), cube[3:, 3])
    image.fid.close()
    with pytest.raises(FileExistsError):
        export_envi(recording.path, tmp_path)


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ({"wavelengths_nm": "700:760:20"}, "tunes from 420 to 730 nm, not to 740"),
        ({"angles_deg": [0, 45, 90, 135]}, "singular"),
        ({"angles_deg": [114]}, "1 measurements cannot"),
        ({"exposure_s": 60}, "the camera exposes for"),
        ({"products": ["estimated_stokes"]}, "needs `processing.model`"),
        ({"products": ["dlop"]}, "did you mean"),
    ],
)
def test_a_bad_sweep_is_refused_before_anything_moves(host, client, plan, message):
    before = list_recordings(host.recorder.folder), host.devices.table.rotator_deg.target
    with pytest.raises(CommandError, match=message):
        client.sweep(plan)
    assert (list_recordings(host.recorder.folder), host.devices.table.rotator_deg.target) == before


def test_a_sweep_too_large_for_the_disk_is_refused(host, client, monkeypatch):
    monkeypatch.setattr("stokesd.daemon.recording.disk.room", lambda *_: 10**6)
    with pytest.raises(CommandError, match=r"needs \d+ MB"):
        client.sweep()


def test_pause_blocks_the_beam_and_resume_bridges_the_break(host, client):
    started = held_at(client, 8, exposure_s=0.008)
    table, done = host.devices.table, progress(client)["done"]
    assert table.shutter.value == 0
    assert progress(client)["remaining_s"] > 0
    with pytest.raises(CommandError, match="a sweep is going"):
        client.set({"rotator.angle_deg": 10})
    with pytest.raises(CommandError, match="a sweep is going"):
        client.sweep()
    lamp = table.bench.lamp
    table.bench.lamp = lambda time_s: 0.9 * lamp(time_s)
    assert progress(client)["done"] == done
    assert client.resume_sweep().run == started.run
    assert client.wait(started.run, 120).outcome == "completed"
    del table.bench.lamp
    recording = open_recording(started.recording)
    assert_whole(recording, range(520, 691, 10))
    assert errors(recording, table.bench).patch < 0.004


@pytest.mark.parametrize("lagging", ["raw", "stokes"])
def test_an_aborted_sweep_resumes_whichever_track_is_behind(host, client, lagging):
    started = held_at(client, 44, **FEW, repeats=8)
    assert client.command("sweep_abort")["state"] == "aborted"
    path = open_recording(started.recording).path
    writer = RecordingWriter.resume(path)
    writer.truncate(writer.frames | {lagging: {"raw": 38, "stokes": 2}[lagging]})
    writer.release()
    client.set({"polarizer_deg": 0})
    resumed = client.resume_sweep()
    assert "now in force" in resumed.warnings[-1]
    assert client.wait(resumed.run, 120).outcome == "completed"
    assert_whole(open_recording(path), FEW["wavelengths_nm"], 8)
    assert errors(open_recording(path), host.devices.table.bench).patch < 0.004
    with pytest.raises(CommandError, match="nothing to resume"):
        client.command("sweep_resume", {"recording": path.stem})


def test_abort_ends_a_long_exposure_and_the_wait_between_repeats(host, client):
    client.sweep(FEW | {"repeats": 2, "interval_s": 3600})
    until(lambda: progress(client)["state"] == "waiting")
    assert 3000 < progress(client)["remaining_s"] < 3700
    assert client.command("sweep_abort")["state"] == "aborted"
    client.sweep({"exposure_s": 10, "average": 100})
    assert client.command("sweep_abort")["state"] == "aborted"
    assert host.devices.table.shutter.value == 0


@pytest.mark.parametrize(
    ("device", "fault"), [("rotator", "reset"), ("filter", "reset"), ("camera", "disconnect")]
)
def test_a_failed_step_is_taken_again(host, client, device, fault):
    host.devices.table.faults.inject(device, fault, at=7, duration_s=0.1)
    recording = sweep(client, **FEW, retries=4)
    assert (device, fault) in host.devices.table.faults.struck
    assert_whole(recording, FEW["wavelengths_nm"])
    assert errors(recording, host.devices.table.bench).patch < 0.004


def test_one_retry_waits_for_a_pulled_cable_with_the_beam_blocked(host, client, monkeypatch):
    monkeypatch.setattr("stokesd.daemon.rigs.lctf.engine._FIRST_BACK_OFF_S", 0.01)
    table, rotator = host.devices.table, host.devices.slots["rotator"].device
    connect, beams = rotator.open, []

    def connect_at_the_fifth_attempt(cancel):
        beams.append(table.shutter.target)
        if len(beams) < 5:
            raise DeviceDisconnected("rotator", "is not there")
        return connect(cancel)

    started = held_at(client, 3, **FEW, repeats=2, retries=1)
    monkeypatch.setattr(rotator, "open", connect_at_the_fifth_attempt)
    table.faults.inject("rotator", "disconnect", at=3, duration_s=0.01)
    client.resume_sweep()
    assert client.wait(started.run, 120).outcome == "completed"
    assert beams[1:5] == [0] * 4
    assert_whole(open_recording(started.recording), FEW["wavelengths_nm"], 2)


def test_devices_that_fail_together_each_have_their_retries(host, client):
    started = held_at(client, 3, **FEW, repeats=4, retries=1)
    for device in ("rotator", "filter", "camera", "shutter"):
        host.devices.table.faults.inject(device, "disconnect", duration_s=0.01)
    client.resume_sweep()
    assert client.wait(started.run, 120).outcome == "completed"
    assert_whole(open_recording(started.recording), FEW["wavelengths_nm"], 4)


@pytest.mark.parametrize("part", ["wavelength_nm", "rotator_deg"])
def test_a_frame_is_rejected_if_something_moved_unasked(host, client, monkeypatch, part):
    camera, table = host.devices.frame_source, host.devices.table
    snap, count = camera.snap, itertools.count()

    def snap_after_a_knock(cancel):
        if next(count) == 19:
            getattr(table, part).move(550)
        return snap(cancel)

    monkeypatch.setattr(camera, "snap", snap_after_a_knock)
    recording = sweep(client, **FEW | {"exposure_s": 0.01})
    assert progress(client)["retries"] == 1
    assert errors(recording, table.bench).patch < 0.004


def test_a_lasting_fault_fails_the_sweep_and_it_resumes_later(host, client, monkeypatch):
    monkeypatch.setattr("stokesd.daemon.rigs.lctf.engine.RECONNECT_S", 0.2)
    host.devices.table.faults.inject("camera", "disconnect", at=9, count=None, duration_s=0.05)
    started = client.sweep(FEW | {"retries": 1})
    end = client.wait(started.run, 120)
    assert (end.outcome, end.reason.split(":")[0]) == ("failed", "camera")
    host.devices.table.faults.clear()
    until(lambda: client.status().devices["camera"].healthy)
    assert client.wait(client.resume_sweep().run, 120).outcome == "completed"
    assert_whole(open_recording(started.recording), FEW["wavelengths_nm"])


def test_angles_are_used_as_read_back(host, client, monkeypatch):
    rotator = host.devices.slots["rotator"].device
    move_to = rotator.move_to
    monkeypatch.setattr(rotator, "move_to", lambda angle, cancel: move_to(angle + 1.5, cancel))
    recording = sweep(client, **FEW)
    assert recording["stokes"].entry(0).meta["angles_deg"] == [1.5, 24, 46.5, 69, 91.5, 1.5]
    assert errors(recording, host.devices.table.bench).patch < 0.004


def stokesd(*arguments):
    command = [sys.executable, "-m", "stokesd.daemon", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_the_command_line_sweeps_and_offline_processing_agrees(host, client, tmp_path):
    plan = tmp_path / "plan.toml"
    plan.write_text('[sweep]\nwavelengths_nm = "500:700:50"\nangles_deg = "optimal4"\n')
    control = ("--control", host.control.endpoint)
    done = stokesd("sweep", plan, "--wavelengths", "550:560:10", "--products", "dolp", *control)
    assert "2 bands from 550 to 560 nm, at -6.8, 30.6, 59.4, 96.8 degrees" in done.stdout
    live = open_recording(done.stdout.rpartition("complete: ")[2].strip())
    assert live.products == ["dolp", "raw", "residual", "stokes"]
    refused = stokesd("sweep", "--pause", *control)
    assert (refused.returncode, refused.stderr) == (1, "error: no sweep is going\n")

    done = stokesd(
        "process", live.path, "--products", "stokes", "--output", tmp_path / "again.zarr"
    )
    assert done.returncode == 0, done.stderr
    np.testing.assert_array_equal(
        open_recording(tmp_path / "again.zarr")["stokes"][:], live["stokes"][:]
    )


def test_an_empty_plan_file_does_not_start_the_default_sweep(tmp_path):
    (path := tmp_path / "plan.toml").touch()
    with pytest.raises(ValueError, match="sets nothing"):
        _read_plan(path)


def test_the_demo_repeats_keeps_the_latest_and_gives_way(tmp_path):
    demo = {"acquisition__continuous": True, "acquisition__keep_only_latest": True}
    bands = {"acquisition__wavelengths_nm": 600, "calibration__automatic": False}
    with in_process(tmp_path, **demo, **bands) as (host, client):
        client.start()
        until(lambda: len(client.status().runs) >= 4)
        own = sweep(client, **FEW)
        assert client.status().state == "idle"
        assert len(list_recordings(host.recorder.folder)) <= 3
        assert own["stokes"].unit == "counts/s"
        saved = client.command("calibrate", {"step": "waveplate"})
        assert saved["report"]["retardance_deg"][0] == pytest.approx(85, abs=0.2)
        assert len(client.sweep(dry_run=True).warnings) == 1


def test_through_the_wire_a_cube_is_true_only_after_calibration(tmp_path):
    """Shot noise alone leaves 0.015 in a pixel of single frames, so four are averaged."""
    calibrated, uncalibrated, _ = accuracy(tmp_path, (400, 400), time_scale=100, average=4)
    assert calibrated.pixel < 0.01 < uncalibrated.pixel
    assert calibrated.patch < 0.003 < uncalibrated.patch


def test_killed_and_resumed_with_no_stale_or_moving_frame(tmp_path):
    """The bench is slow enough for any early frame to be caught in mid-move."""
    bands, seen = [520, 560, 600, 640], {}
    with Wired(tmp_path, 5, SMALL) as wired:
        bench = wired.show("sphere")
        draw = bench.frame

        def spy(view):
            seen[(data := draw(view)).tobytes()] = view
            return data

        bench.frame = spy
        with wired.daemon() as daemon, daemon.client() as client:
            client.command("preview")
            until(lambda: client.status().counters.acquired > 3)
            client.stop()
            plan = {"wavelengths_nm": bands, "exposure_s": 0.008}
            started = client.sweep(plan)
            path = started.recording
            until(lambda: progress(client)["done"] >= 12)
            daemon.process.kill()
        assert open_recording(path).outcome == "unfinished"
        with wired.daemon() as daemon, daemon.client() as client:
            with pytest.raises(CommandError, match=r"was restarted.*--resume"):
                _follow(client, started)
            done = stokesd("sweep", "--resume", "--control", daemon.control)
            assert done.returncode == 0, done.stderr
    recording = open_recording(path)
    assert_whole(recording, bands)
    raw, roles = recording["raw"], Counter()
    for index, data in enumerate(raw):
        meta, view = raw.entry(index).meta, seen.pop(data.tobytes(), View(wavelength_nm=0))
        roles[meta["role"]] += 1
        assert view.wavelength_nm == meta["wavelength_nm"]
        assert view.rotator_deg == pytest.approx(meta["waveplate_deg"], abs=0.01)
        assert view.beam == (meta["role"] != "dark")
    assert (roles["light"], roles["revisit"]) == (20, 4)
