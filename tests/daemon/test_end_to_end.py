"""The daemon as a user runs it: separate processes, and clients that share no code with it."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from stokesd.daemon.launch import DaemonProcess
from stokesd.daemon.wire_rig import WireRig
from stokesd.protocol import open_recording

ROOT = Path(__file__).parents[2]
SMALL = ["--set", "simulation.a_lines=64", "--set", "simulation.line_rate_hz=1000"]

PLAIN_SUBSCRIBER = """
import sys, msgpack, numpy, zmq
context = zmq.Context()
frames, control = context.socket(zmq.SUB), context.socket(zmq.REQ)
frames.connect(sys.argv[1])
frames.subscribe("entropy")
frames.subscribe("retardation")
control.connect(sys.argv[2])
control.send(msgpack.packb({"cmd": "start"}))
assert msgpack.unpackb(control.recv())["ok"]
products = {}
while len(products) < 2:
    topic, header, payload = frames.recv_multipart()
    header = msgpack.unpackb(header)
    products[topic.decode()] = numpy.frombuffer(payload, header["dtype"]).reshape(header["shape"])
assert not any(name.startswith("stokesd") for name in sys.modules)
numpy.savez(sys.argv[3], separation=header["meta"]["separation"], **products)
"""


def stokesd(*arguments, **options):
    command = [sys.executable, "-m", "stokesd.daemon", *arguments]
    return subprocess.run(command, capture_output=True, text=True, **options)


def test_fringes_over_pyvisa_give_the_true_retardation_and_show_a_depolarizer(tmp_path):
    birefringences = [5e-4, 1e-3, 2e-3, 3e-3]
    common = {"thickness_px": 70, "snr_db": 30, "attenuation_per_mm": 0}
    layers = [{"birefringence": dn, "axis_deg": 40 * i} for i, dn in enumerate(birefringences)]
    sample = {"kind": "layers", "layers": [common | x for x in [*layers, {"entropy": 0.7}]]}
    with WireRig("psoct", overrides={"simulation.sample": sample}) as wire:
        wire.write_config(tmp_path / "rig.toml")
        with DaemonProcess("serve", tmp_path / "rig.toml") as daemon:
            endpoints = daemon.stream, daemon.control, tmp_path / "got.npz"
            subprocess.run([sys.executable, "-c", PLAIN_SUBSCRIBER, *endpoints], check=True)
            second = stokesd("check", tmp_path / "rig.toml")
            assert "in use by another stokesd" in second.stdout
        assert stokesd("check", tmp_path / "rig.toml").returncode == 0
        top = wire.simulation.sample.top_px
    with np.load(tmp_path / "got.npz") as got:
        inside = [np.s_[:, top + 70 * i + 10 : top + 70 * i + 60] for i in range(5)]
        # Double-pass, over the separation: 4 pi dn dz / wavelength, with 6.9 um a pixel in tissue.
        per_birefringence = 4 * np.pi * got["separation"] * 6.9 / 1.297
        for birefringence, layer in zip(birefringences, inside, strict=False):
            expected = pytest.approx(birefringence * per_birefringence, rel=0.05, abs=0.01)
            assert np.median(got["retardation"][layer]) == expected
        entropy = got["entropy"]
        clear = max(np.percentile(entropy[layer], 99) for layer in inside[:4])
        assert np.percentile(entropy[inside[4]], 1) > clear


def test_real_b_scans_replay_and_show_their_surface(real_data, tmp_path):
    folder = real_data / "oct-spectra"
    curves = folder / "mirrors/reference_calib.npz"
    (tmp_path / "rig.toml").write_text(f"""
        rig = "oct"
        devices.file = {{driver = "replay", path = '{folder / "bscans"}'}}
        calibration.resampling = {{path = '{curves}', variable = "klinear", holds = "index"}}
        calibration.dispersion = {{path = '{curves}', variable = "dispersion"}}
    """)
    with DaemonProcess("serve", tmp_path / "rig.toml") as daemon, daemon.client() as client:
        frames = client.subscribe("intensity")
        assert client.wait(client.start(), 60).counters.processed == 10
        for seq in range(10):
            frame = frames.receive()
            assert (frame.seq, frame.data.shape, frame.meta["simulated"]) == (
                seq,
                (100, 512),
                False,
            )
            air = np.median(frame.data[:, 10:25])
            surface = 15 + np.argmax(frame.data[:, 15:] > air + 20, axis=1)
            assert np.mean((surface > 25) & (surface < 70)) > 0.8
            assert np.median(surface[:20]) > np.median(surface[-20:]) + 10


@pytest.fixture(scope="module")
def demo():
    with DaemonProcess("demo", "--no-viewer", *SMALL) as daemon:
        yield daemon


def test_the_command_line_drives_a_daemon(demo):
    def run(*arguments):
        return stokesd(*arguments, "--control", demo.control)

    assert "running; psoct rig, SIMULATED" in run("status").stdout
    assert "revision 1" in run("set", "window=7,5").stdout
    refused = run("set", "window=7,5", "seperation=3")
    assert refused.returncode == 1
    assert refused.stderr == "error: 'seperation' cannot be set; did you mean 'separation'?\n"
    assert "stopped" in run("stop").stdout
    assert json.loads(run("status", "--json").stdout)["settings"]["processing"]["window"] == [7, 5]
    assert "is going" in run("start").stdout
    second = stokesd("demo", "--no-viewer", "--control", demo.control)
    assert second.returncode == 1
    assert second.stderr.startswith(f"error: cannot listen on {demo.control}")


def test_the_readme_script_receives_frames(demo):
    script = (ROOT / "examples/subscribe.py").read_text()
    assert script.partition('"""\n\n')[2] in (ROOT / "README.md").read_text("utf-8")
    script = script.replace("Client()", f"Client(control={demo.control!r})")
    with subprocess.Popen([sys.executable, "-uc", script], stdout=subprocess.PIPE) as process:
        line = process.stdout.readline().decode()
        process.kill()
    assert "(64, 512, 2, 2) (4, 2, 64, 512) 0." in line


def test_a_subscriber_in_javascript_reads_the_same_numbers(demo):
    folder = ROOT / "examples/node"
    if not (shutil.which("node") and (folder / "node_modules").is_dir()):
        pytest.skip("needs node, and `npm install` in examples/node")
    with demo.client() as client, client.subscribe("entropy", queue=10_000) as frames:
        client.start()
        command = ["node", "subscribe.js", "entropy", "3", demo.control]
        printed = subprocess.check_output(command, cwd=folder, text=True).splitlines()
        assert len(printed) == 3
        for theirs in map(json.loads, printed):
            ours = next(frame for frame in frames if frame.seq >= theirs["seq"])
            assert (ours.seq, list(ours.data.shape)) == (theirs["seq"], theirs["shape"])
            assert theirs["mean"] == pytest.approx(np.nanmean(ours.data, dtype=float), rel=1e-9)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send these signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_ends_the_demo_cleanly_and_closes_its_recording(tmp_path, name):
    with DaemonProcess("demo", "--no-viewer", "--record", tmp_path, *SMALL) as daemon:
        with daemon.client() as client:
            client.subscribe("raw").receive()
        daemon.process.send_signal(getattr(signal, name))
        assert daemon.process.wait(60) == 0
    assert "Traceback" not in daemon.output
    recording = open_recording(next(tmp_path.glob("*.zarr")))
    assert recording.outcome == "completed"
    assert len(recording["raw"]) >= 1


def test_a_configuration_from_init_runs_for_its_frames_and_exits(tmp_path):
    (tmp_path / "rig.toml").write_text(stokesd("init", "psoct").stdout, "utf-8")
    with DaemonProcess("serve", "rig.toml", "--frames", "3", *SMALL, cwd=tmp_path) as daemon:
        assert daemon.process.wait(60) == 0
    assert "outcome='completed'" in daemon.output


def test_help_names_every_command():
    listed = stokesd("--help").stdout
    names = "demo serve init check sim status start stop set record sweep calibrate view shutdown"
    assert all(f" {name} " in listed for name in f"{names} process export info train keys".split())
