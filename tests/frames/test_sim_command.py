"""`stokesd sim`, as a user runs it, and the class behind it."""

import sys
import tomllib
from contextlib import closing

import numpy as np
import pytest
from typer.testing import CliRunner

from stokesd.daemon.cli.sim import app
from stokesd.daemon.config import load_config, parse_config
from stokesd.daemon.devices import Devices
from stokesd.daemon.launch import DaemonProcess
from stokesd.daemon.scan_pattern import ScanPattern
from stokesd.daemon.scanning import scanned_stream
from stokesd.daemon.testing.wired import PATIENT_S
from stokesd.daemon.wire_rig import WireRig
from stokesd.drivers.kinds import DeviceDisconnected, Kind, Unsupported
from stokesd.drivers.scpi_scanner import FADE_STEP_V
from stokesd.sim.galvos import Galvos
from tests.frames.lab import NEVER
from tests.frames.sim_process import sim_process
from tests.waiting import until

SMALL_LCTF = {"simulation.shape": [32, 32], "calibration.automatic": False}
SMALL_PSOCT = {
    "simulation.a_lines": 16,
    "simulation.samples": 256,
    "simulation.sample": "nothing",
    "calibration.automatic": False,
}


def sim(*arguments):
    return CliRunner().invoke(app, [str(each) for each in arguments], catch_exceptions=False).output


def opened(config):
    devices = Devices(config)
    for name in devices.opening_order():
        devices.open(name, NEVER)
    return closing(devices)


def patient(*names):
    return {f"devices.{name}.timeout_s": PATIENT_S for name in names}


def test_the_camera_sees_what_the_other_devices_and_the_command_line_do(tmp_path):
    path = tmp_path / "rig.toml"
    settings = SMALL_LCTF | patient("camera", "filter", "stage") | {"simulation.target": "linear"}
    options = [f"--set={key}={value}" for key, value in settings.items()]
    options += ["--time-scale=50", "--device=stage=ESP301", "--device=shutter=none"] + ["--pty"] * (
        sys.platform != "win32"
    )
    with sim_process("lctf", path, *options) as process, opened(load_config(path)) as devices:
        camera, rotator = devices.frame_source, devices.need(Kind.ROTATOR)
        assert (rotator.name, devices.simulated) == ("stage", True)
        devices.need(Kind.FILTER).tune(600, NEVER)
        levels = []
        for angle_deg in 0, 22.5, 45, 67.5:
            rotator.move_to(angle_deg, NEVER)
            levels.append(camera.snap(NEVER).data.mean())
        assert max(levels) > 1.2 * min(levels)
        assert "rotator_deg: 67.5\nwavelength_nm: 600" in sim("status", path)

        sim("set", path, "target=cap")
        assert camera.snap(NEVER).data.mean() < min(levels)

        sim("fault", path, "camera", "Saturation", "--until-cleared")
        assert all(camera.snap(NEVER).data.max() == 4095 for _ in range(2))
        sim("clear", path)
        assert camera.snap(NEVER).data.max() < 4095
        sim("fault", path, "stage", "disconnect")
        with pytest.raises(DeviceDisconnected):
            rotator.angle_deg(NEVER)
    assert process.returncode == 0 or sys.platform == "win32"


def test_a_scope_a_generator_and_a_shutter_scan_a_volume(tmp_path):
    models = {"scanner": "scpi_scanner", "shutter": "sc10", "digitizer": "infiniium"}
    with (
        WireRig("psoct", models=models, overrides=SMALL_PSOCT | patient(*models)) as rig,
        opened(parse_config(rig.values, tmp_path)) as devices,
    ):
        pattern = ScanPattern(pattern="raster", lines=2, width_mm=0.1, height_mm=0.1)
        source = scanned_stream(devices, pattern)
        assert set(source.devices) == set(models)
        with closing(source.frames(NEVER)) as frames:
            first, second = next(frames), next(frames)
        assert (first.meta["scan_y_mm"], second.meta["scan_y_mm"]) == (-0.025, 0.025)
        assert first.data.shape == (2, 16, 256)
        assert np.ptp(first.data) > 0
        assert not rig.status()["beam"]


def test_the_daemon_blocks_and_parks_on_a_fault_and_on_exit(tmp_path):
    models = {"scanner": "scpi_scanner", "shutter": "sc10"}
    scan = {"acquisition.scan.width_mm": 0.1, "products": ["raw"], "simulation.samples": 512}
    overrides = SMALL_PSOCT | patient("digitizer", *models) | scan
    with WireRig("psoct", models=models, overrides=overrides) as rig:
        rig.write_config(tmp_path / "rig.toml")
        galvos = Galvos.on(rig.table)

        generator, lit_changes = rig.servers["scanner"].device, []
        changed = generator.changed

        def watched(header):
            if "SYNC" not in header and rig.table.shutter.value > 0:
                lit_changes.append(header)
            changed(header)

        generator.changed = watched

        def at_rest():
            return not (galvos.motion or galvos.command_mm.any() or rig.status()["beam"])

        with DaemonProcess("serve", tmp_path / "rig.toml") as daemon, daemon.client() as client:
            for device in "digitizer", "scanner":
                rig.inject(device, "disconnect", at=30, duration_s=0.1)
                client.start()
                until(lambda: client.status().state == "idle")
                until(lambda: all(each.healthy for each in client.status().devices.values()))
                assert at_rest()
                assert client.status().devices[device].reconnections == 1
            client.start()
            until(lambda: client.status().counters.acquired >= 2 and rig.status()["beam"])
        assert at_rest() or sys.platform == "win32"
        assert not lit_changes, "the scan was faded or stopped with the shutter open"
        assert galvos.largest_jump_mm <= FADE_STEP_V + 1e-6


def test_it_replaces_only_a_configuration_of_its_own(tmp_path):
    path = tmp_path / "rig.toml"
    with WireRig("psoct", overrides=SMALL_PSOCT) as rig:
        rig.write_config(path)
        rig.write_config(path)
        assert tomllib.loads(path.read_text())["devices"]["digitizer"]["a_lines"] == 16
        path.write_text(path.read_text().replace("127.0.0.1::", "scope::"))
        with pytest.raises(ValueError, match="has been edited"):
            rig.write_config(path)
        path.write_text('rig = "psoct"')
        with pytest.raises(ValueError, match="did not write it"):
            rig.write_config(path)
    assert path.read_text() == 'rig = "psoct"'
    with pytest.raises(ValueError, match="was not written by"):
        sim("status", path)


@pytest.mark.parametrize(
    ("name", "message"), [("digitizer", "simulated bench"), ("scanner", "protects nothing")]
)
def test_what_suits_only_simulators_is_refused_on_a_real_device(tmp_path, name, message):
    left_in = {"calibration.file": "rig.simulated-calibration.npz", **patient(name)}
    models = {"scanner": "scpi_scanner"}
    with WireRig("psoct", models=models, overrides=SMALL_PSOCT | left_in) as rig:
        device = rig.servers[name].device
        device.identity = device.identity.replace("SIM", "MY5")
        with (
            closing(Devices(parse_config(rig.values, tmp_path))) as devices,
            pytest.raises(Unsupported, match=message),
        ):
            devices.open(name, NEVER)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"models": {"digitizer": "infinium"}}, "did you mean 'infiniium'"),
        ({"models": {"digitizer": "socket_camera"}}, "no use for a camera|needs a digitizer"),
        ({"models": {"digitizer": "none"}}, "needs a digitizer or a camera"),
        ({"models": {"scaner": "none"}}, "no device 'scaner'"),
        ({"models": {"rotator": "apt"}}, "no use for a rotator"),
        ({"time_scale": 0}, "time_scale"),
    ],
)
def test_a_rig_that_could_not_run_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        WireRig("psoct", overrides=SMALL_PSOCT, **arguments)


def test_bad_commands_change_nothing():
    with WireRig("psoct", overrides=SMALL_PSOCT) as rig:
        bench = rig.table.bench
        with pytest.raises(ValueError, match="did you mean 'digitizer'"):
            rig.inject("digitiser", "stall")
        with pytest.raises(ValueError, match="fixed until a restart"):
            rig.set({"a_lines": 32})
        assert rig.table.bench is bench
        rig.set({"simulation.seed": 2})
        assert rig.table.bench is not bench
