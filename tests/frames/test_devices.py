"""The daemon's care of its devices: the beam after a fault, idle health, and `check`."""

import re
from contextlib import closing, suppress
from functools import partial

import pytest
import tomli_w
import typer

from stokesd.daemon.cli.check import check
from stokesd.daemon.config import parse_config
from stokesd.daemon.devices import Devices
from stokesd.daemon.scan_pattern import ScanPattern
from stokesd.daemon.scanning import scanned_stream
from stokesd.daemon.testing.wired import PATIENT_S, serve
from stokesd.drivers.kinds import DeviceError, Kind
from stokesd.sim.galvos import Galvos
from stokesd.sim.table import Table
from stokesd.sim.wire.elliptec import ElliptecSimulator
from tests.frames.lab import NEVER, TellingBench
from tests.waiting import until

SIMULATED = {"driver": "simulated"}


@pytest.fixture(autouse=True)
def _quick_watchers(monkeypatch):
    monkeypatch.setattr("stokesd.daemon.devices.PROBE_INTERVAL_S", 0.01)
    monkeypatch.setattr("stokesd.daemon.devices.BACK_OFF_S", (0.01,))


def tables(lab, **models):
    for name, model in models.items():
        lab.servers[name] = lab.enter_context(serve(model, name, lab.table))
    return {name: lab.servers[name].config | {"timeout_s": PATIENT_S} for name in models}


def watched(lab, folder, rig, devices):
    config = parse_config({"rig": rig, "devices": devices}, folder)
    devices = Devices(config, lab.reported.append, lab.table, list(lab.servers))
    lab.enter_context(closing(devices)).open_all(NEVER)
    return devices


@pytest.fixture
def stuck_open(lab, tmp_path):
    """A run that was stopped while its shutter could not be closed."""
    wired = tables(lab, scanner="scpi_scanner", shutter="sc10")
    devices = watched(lab, tmp_path, "oct", {"camera": SIMULATED, **wired})
    shutter = lab.servers["shutter"].device
    source = scanned_stream(devices, ScanPattern(width_mm=0.1, stall_s=60))
    with devices.claim(source.devices, NEVER), closing(source.frames(NEVER)) as frames:
        next(frames)
        answer = shutter.answer
        shutter.answer = lambda request: b"ens\r?\r> " if request == b"ens" else answer(request)
    assert lab.table.shutter.value == 1
    return devices


def test_a_shutter_that_stuck_at_a_stop_is_closed_later_and_only_then_is_the_scanner_parked(
    lab, stuck_open
):
    galvos, slots = Galvos.on(lab.table), stuck_open.slots
    assert "may still pass the beam" in lab.reported[0].message
    until(lambda: "is left as it is" in " ".join(event.message for event in lab.reported))
    assert galvos.motion
    assert not slots["shutter"].status().healthy
    del lab.servers["shutter"].device.answer
    until(lambda: slots["scanner"].reconnections)
    assert (galvos.motion, slots["shutter"].error) == (None, None)
    assert lab.table.shutter.at(galvos.motions[-1].end_s) == 0


def test_exit_does_not_park_a_beam_that_may_still_pass(lab, stuck_open, caplog):
    stuck_open.close()
    assert Galvos.on(lab.table).motion
    assert "scanner is not parked" in caplog.text
    del lab.servers["shutter"].device.answer
    stuck_open.close()
    assert (Galvos.on(lab.table).motion, lab.table.shutter.value) == (None, 0)


@pytest.mark.parametrize("fault", ["disconnect", "reset"])
@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("scpi_digitizer", {}),
        ("infiniium", {}),
        ("socket_camera", {"exposure_s": 0.002}),
        ("scpi_scanner", {}),
        ("wasatch", {"exposure_s": 3e-6}),
    ],
)
def test_a_device_that_fails_between_runs_is_set_up_again_before_the_next(
    lab, tmp_path, model, settings, fault
):
    wired = {"it": tables(lab, it=model)["it"] | settings}
    camera = {"camera": SIMULATED} if model in ("scpi_scanner", "wasatch") else {}
    devices = watched(lab, tmp_path, "oct", wired | camera)
    lab.table.faults.inject("it", fault, duration_s=0)
    until(lambda: devices.slots["it"].reconnections)
    assert lab.reported[0].source == "it"
    source = scanned_stream(devices, ScanPattern(width_mm=0.1))
    with devices.claim(source.devices, NEVER), closing(source.frames(NEVER)) as frames:
        assert next(frames).data.shape == (16, 256)


def test_a_rotator_at_fault_shows_no_angle(lab, tmp_path):
    devices = watched(lab, tmp_path, "lctf", {"camera": SIMULATED, "rotator": SIMULATED})
    with devices.claim(["rotator"], NEVER):
        devices.faulted(DeviceError("rotator", "has lost its home"))
        assert devices.slots["rotator"].status().position == {}


def test_a_second_rotator_on_the_bus_is_set_by_hand_and_turns_no_waveplate(lab, tmp_path):
    model = partial(ElliptecSimulator, addresses="01")
    bus = lab.enter_context(serve(model, "bus", Table(time_scale=100)))
    unit = bus.config | {"timeout_s": PATIENT_S}
    both = {"polarizer": unit | {"address": 1}, "rotator": unit}
    devices = watched(lab, tmp_path, "lctf", {"camera": SIMULATED, **both})
    with devices.claim(both, NEVER):
        devices.need(Kind.ROTATOR).move_to(20, NEVER)
        devices.slots["polarizer"].set("angle_deg", 70, NEVER)
    angles_deg = [track.value for track in (*bus.device.optics.values(), lab.table.rotator_deg)]
    assert angles_deg == pytest.approx([20, 70, 20], abs=0.02)


def checked(folder, capsys, **values):
    """What `check` prints, which it must end in failure if and only if it says so."""
    (folder / "rig.toml").write_text(tomli_w.dumps(values | {"calibration": {"automatic": False}}))
    passed = False
    with suppress(typer.Exit):
        check(folder / "rig.toml")
        passed = True
    printed = capsys.readouterr().out
    assert passed == ("FAILED" not in printed)
    return printed


def test_check_says_what_it_is_waiting_for(lab, tmp_path, capsys):
    lab.table = Table(TellingBench(), time_scale=100)
    devices = tables(lab, camera="socket_camera", filter="kurios", rotator="elliptec")
    filter = lab.servers["filter"].device
    answer = filter.answer
    filter.answer = lambda request: b"ST=1\r>" if request == b"ST?" else answer(request)
    devices["filter"]["warm_up_timeout_s"] = 0.01
    printed = checked(tmp_path, capsys, rig="lctf", devices=devices)
    assert re.search(r"filter: warming up, at .*\nFAILED  filter: is still warming up", printed)
    assert re.search(r"rotator: homing.*\nok      rotator: Thorlabs ELL14", printed)
    assert "ok      camera gave a frame" in printed


@pytest.mark.parametrize(
    ("name", "settings", "finding"),
    [
        ("scanner", {}, "ok      the line scan suits the scanner"),
        ("scanner", {"max_volts": 1.0}, r"FAILED  scanner: .* over max_volts"),
        ("digitizer", {"sample_rate_hz": 1e9}, r"FAILED  digitizer: gives .* apart"),
        ("digitizer", {"gated_trigger_channel": None}, r"FAILED  digitizer: .*gated_trigger"),
    ],
)
def test_check_finds_what_would_fail_the_first_run(lab, tmp_path, capsys, name, settings, finding):
    lab.table.bench = TellingBench(samples=512)
    devices = tables(lab, digitizer="scpi_digitizer", scanner="scpi_scanner")
    devices[name] = {k: v for k, v in (devices[name] | settings).items() if v is not None}
    assert re.search(finding, checked(tmp_path, capsys, rig="oct", devices=devices))
    assert not Galvos.on(lab.table).motions


def test_check_leaves_the_scanner_alone_while_the_shutter_is_out_of_reach(lab, tmp_path, capsys):
    devices = tables(lab, camera="socket_camera", scanner="scpi_scanner", shutter="sc10")
    lab.table.faults.inject("shutter", "disconnect", duration_s=600)
    printed = checked(tmp_path, capsys, rig="oct", devices=devices)
    assert "FAILED  scanner: is left as it is until shutter has blocked the beam" in printed
