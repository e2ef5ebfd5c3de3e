"""Detector, scanner and shutter together. The frames say where the beam really was."""

import time
from dataclasses import replace

import pytest

from stokesd.daemon.calibration.stored import in_state_order
from stokesd.daemon.scan_pattern import ScanPattern
from stokesd.daemon.scanning import scanned
from stokesd.drivers.kinds import DeviceError, DeviceFault, DeviceTimeout, Unsupported
from stokesd.sim.galvos import Galvos
from stokesd.sim.psoct import PsOctSimulation
from tests.frames.lab import NEVER, told
from tests.waiting import until

RASTER = {"pattern": "raster", "lines": 5, "width_mm": 0.2, "height_mm": 0.5, "stall_s": 30}
RIGS = [
    ("digitizer", "scanner", "shutter"),
    ("digitizer", "scanner", None),
    ("alazar", "nidaqmx_scanner", "shutter"),
    ("socket_camera", "scpi_scanner", "sc10"),
    ("socket_camera", "scpi_scanner", None),
    ("scpi_digitizer", "scpi_scanner", "sc10"),
    ("infiniium", "nidaqmx_scanner", None),
]


@pytest.fixture(autouse=True)
def _long_memory_and_short_waits(monkeypatch):
    monkeypatch.setattr("stokesd.daemon.scanning._FIRST_LEAD_S", 0.03)
    monkeypatch.setattr("stokesd.daemon.beam._WATCH_S", 0.01)
    monkeypatch.setattr("stokesd.sim.sensor.MEMORY_S", 1e3)


def started(lab, detector="digitizer", scanner="scanner", shutter="shutter", **pattern):
    models = {"shutter": shutter, "scanner": scanner, "detector": detector}
    devices = {name: model and lab.opened(model, name) for name, model in models.items()}
    source = scanned(**devices, pattern=ScanPattern(**RASTER | pattern), report=lab.reported.append)
    lab.callback(source.stop)
    source.start()
    return source


def assert_in_place(frame):
    seen = told(frame)
    assert seen["beam"]
    assert seen["y_mm"] == pytest.approx(frame.meta["scan_y_mm"], abs=0.006)
    assert seen["a_lines"] == list(range(16))


def assert_no_still_beam(lab):
    """The shutter was closed when each scan began and when it ended, and is closed now."""
    galvos = Galvos.on(lab.table)
    assert galvos.motions
    assert (galvos.motion, lab.table.shutter.value) == (None, 0)
    for motion in galvos.motions:
        assert lab.table.shutter.at(motion.began_s) == lab.table.shutter.at(motion.end_s) == 0


def numbers(frames):
    return [f.meta["scan_volume"] * f.meta["scan_lines"] + f.meta["scan_line"] for f in frames]


@pytest.mark.parametrize(("detector", "scanner", "shutter"), RIGS)
def test_a_raster_gives_volumes_from_line_0(lab, detector, scanner, shutter):
    source = started(lab, detector, scanner, shutter)
    for first, count in (0, 6), (10, 2):
        source.start()
        frames = [source.read(NEVER) for _ in range(count)]
        assert numbers(frames) == list(range(first, first + count))
        for frame in frames:
            assert_in_place(frame)
            assert frame.lost_before == 0
    source.stop()
    if shutter:
        assert_no_still_beam(lab)


@pytest.mark.parametrize("detector", ["digitizer", "socket_camera", "alazar"])
@pytest.mark.parametrize("fault", ["lost_frame", "overflow"])
def test_lost_frames_do_not_shift_the_volume(lab, detector, fault):
    source = started(lab, detector, bidirectional=True)
    frames = [source.read(NEVER)]
    lab.table.faults.inject("detector", fault, at=1)
    frames += [source.read(NEVER) for _ in range(6)]
    assert sum(frame.lost_before for frame in frames) >= 1
    assert numbers(frames) == sorted(set(numbers(frames)))
    for frame in frames:
        assert_in_place(frame)


@pytest.mark.parametrize("flyback_fraction", [0.2, 0.25, 0.3])
def test_alternating_states_keep_their_turn_on_the_way_back(lab, flyback_fraction):
    lab.table.bench.settings = PsOctSimulation(input_states="alternating")
    source = started(lab, shutter=None, bidirectional=True, flyback_fraction=flyback_fraction)
    for _ in range(2):
        frame = source.read(NEVER)
        assert_in_place(replace(frame, data=in_state_order(frame.data, frame.meta, "alternating")))
    assert Galvos.on(lab.table).motion.period % 2 == 0


def test_lag_zigzags_a_bidirectional_scan_unless_it_is_corrected(lab):
    lag_s = 2 / (16 * 200)
    Galvos.on(lab.table).lag_s = lag_s
    raw = started(lab, shutter=None, bidirectional=True)
    forward, backward = (told(raw.read(NEVER))["a_lines"] for _ in range(2))
    assert (forward[8], backward[8]) == (6, 10)
    raw.stop()
    corrected = started(lab, shutter=None, bidirectional=True, lag_s=lag_s)
    for _ in range(2):
        assert_in_place(corrected.read(NEVER))


@pytest.mark.parametrize("detector", ["digitizer", "scpi_digitizer"])
def test_a_slow_shutter_gets_a_longer_lead_and_no_dark_frame_is_delivered(lab, detector):
    source = started(lab, detector)
    opening = source._shutter.pass_beam
    source._shutter.pass_beam = lambda cancel: (time.sleep(0.06), opening(cancel))
    frame = source.read(NEVER)
    assert numbers([frame]) == [0]
    assert_in_place(frame)


@pytest.mark.parametrize(
    ("device", "fault"),
    [
        ("scanner", "stall"),
        ("scanner", "garbage"),
        ("scanner", "disconnect"),
        ("shutter", "reset"),
        ("detector", "garbage"),
        ("detector", "disconnect"),
    ],
)
def test_any_fault_blocks_the_beam_and_ends_the_series(lab, device, fault):
    source = started(lab)
    source.read(NEVER)
    lab.table.faults.inject(device, fault)
    with pytest.raises(DeviceError, match=f"^{device}: "):
        [source.read(NEVER) for _ in range(10_000)]
    assert (Galvos.on(lab.table).motion, lab.table.shutter.value) == (None, 0)


@pytest.mark.parametrize("scanner", ["scanner", "scpi_scanner", "nidaqmx_scanner"])
def test_a_stalled_scanner_blocks_the_beam_while_nobody_reads(lab, scanner):
    source = started(lab, scanner=scanner)
    source.read(NEVER)
    lab.table.faults.inject("scanner", "stall")
    until(lambda: lab.table.shutter.value == 0)
    with pytest.raises(DeviceFault, match=r"^scanner: "):
        source.read(NEVER)


@pytest.mark.parametrize("scanner", ["scanner", None])
def test_a_stalled_detector_blocks_the_beam_at_once(lab, scanner):
    source = started(lab, scanner=scanner, stall_s=0.05)
    source._detector.timeout_s = 3000
    lab.table.faults.inject("detector", "stall", at=1)
    with pytest.raises(DeviceTimeout, match="beam was blocked"):
        [source.read(NEVER) for _ in range(10_000)]
    assert lab.table.shutter.value == 0


def test_a_silent_scanner_does_not_delay_the_shutter(lab):
    source = started(lab)
    source.read(NEVER)
    source._scanner.timeout_s = source._detector.timeout_s = 3000
    lab.table.faults.inject("scanner", "silence")
    until(lambda: lab.table.faults.struck)
    Galvos.on(lab.table).halt()
    source._stall_s = 0.05
    with pytest.raises(DeviceTimeout, match="beam was blocked"):
        [source.read(NEVER) for _ in range(10_000)]
    assert lab.table.shutter.value == 0


def test_a_shutter_that_will_not_close_leaves_the_beam_moving(lab):
    source = started(lab)
    source.read(NEVER)
    lab.table.faults.inject("shutter", "garbage", count=None)
    source.stop()
    assert Galvos.on(lab.table).motion is not None
    assert [error.device for error in lab.reported] == ["shutter", "scanner"]
    with pytest.raises(DeviceError, match=r"^shutter: "):
        source.read(NEVER)
    lab.table.faults.clear()
    source.start()
    for _ in range(3):
        assert_in_place(source.read(NEVER))


def test_the_shutter_stays_closed_when_the_scan_is_refused(lab):
    source = started(lab, scanner="nidaqmx_scanner", width_mm=50)
    with pytest.raises(Unsupported, match="max_volts"):
        source.read(NEVER)
    assert lab.table.shutter.value == 0
    assert not Galvos.on(lab.table).motions


def test_a_scope_that_misses_sweeps_is_not_given_positions(lab):
    scanner, scope = lab.opened("scanner", "a"), lab.opened("scpi_digitizer", line_rate_hz=6400.0)
    source = scanned(scope, scanner, None, ScanPattern(**RASTER), lab.reported.append)
    with pytest.raises(DeviceFault, match="took 3200 A-lines a second"):
        source.read(NEVER)
