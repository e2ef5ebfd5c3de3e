"""Every real rig: what was recorded live comes out again, bit for bit."""

import subprocess
import sys
import tomllib
from contextlib import closing

import numpy as np
import pytest

from stokesd.daemon.config import overlaid, parse_config
from stokesd.daemon.host import Host
from stokesd.daemon.rigs import find_rig
from stokesd.protocol.recording import list_recordings, open_recording
from tests.recording.jobs import loopback_cluster, process
from tests.waiting import until

# Each rig's small form, the products to record, and a change in mid-recording.
RIGS = {
    "psoct": (
        {"simulation.samples": 512, "simulation.a_lines": 64, "simulation.line_rate_hz": 640},
        ["entropy", "retardation"],
        {"window": [5, 5]},
    ),
    "oct": (
        {"simulation.a_lines": 32, "simulation.line_rate_hz": 320},
        ["intensity", "ballistic"],
        {"window": 5},
    ),
    "underwater": (
        {"simulation.height": 96, "simulation.width": 128, "simulation.frame_rate_hz": 10},
        ["stokes", "descattered"],
        {"method": "schechner"},
    ),
    "lctf": (
        {"simulation.shape": [48, 48], "acquisition.wavelengths_nm": [550, 600], "time_scale": 20},
        ["stokes", "residual"],
        None,
    ),
}


@pytest.fixture(scope="module")
def cluster():
    with loopback_cluster(processes=True) as address:
        yield address


def record_live(rig, folder):
    small, products, change = RIGS[rig]
    free = dict.fromkeys(["stream", "control"], "tcp://127.0.0.1:*")
    values = {**small, **free, "recording.products": ["raw", *products]}
    config = parse_config(overlaid(tomllib.loads(find_rig(rig).template()), values), folder)
    with closing(Host(config)) as host:
        host.open()
        host.recorder.arm()
        host.rig.start(host, None)

        def frames():
            status = host.recorder.status()["recording"]
            assert status["outcome"] != "failed", status["reason"]
            return status["frames"]

        if change is None:
            until(lambda: host.ends)
        else:
            until(lambda: frames() >= 4)
            host.changes.apply(change)
            changed_at = host.counters.acquired
            until(lambda: frames() >= changed_at + 5)
    [path] = list_recordings(host.recorder.folder)
    return open_recording(path)


@pytest.mark.parametrize("rig", RIGS)
def test_reprocessing_reproduces_live_products(rig, tmp_path, cluster):
    live, (_, products, change) = record_live(rig, tmp_path), RIGS[rig]
    assert (live.outcome, len(live.revisions)) == ("completed", 2 if change else 1)
    for name, scheduler in ("local", None), ("dask", cluster):
        again = process(live.path, tmp_path / f"{name}.zarr", scheduler, products=products)
        for product in products:
            then, now = live[product], again[product]
            assert np.isfinite(then[:]).any()
            assert (now.shape, now[:].tobytes()) == (then.shape, then[:].tobytes())
            assert now.column("meta").tolist() == then.column("meta").tolist()


def stokesd(*words, cwd):
    command = [sys.executable, "-m", "stokesd.daemon", *words]
    done = subprocess.run(command, cwd=cwd, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == 0, done.stderr
    return done


def test_real_b_scans_from_the_command_line(real_data, tmp_path):
    curves = real_data / "oct-spectra/mirrors/reference_calib.npz"
    (tmp_path / "rig.toml").write_text(
        f"rig = 'oct'\n[calibration]\n"
        f"resampling = {{ path = '{curves}', variable = 'klinear', holds = 'index' }}\n"
        f"dispersion = {{ path = '{curves}', variable = 'dispersion' }}\n"
    )
    words = "process", real_data / "oct-spectra/bscans", "--config", "rig.toml", "-p", "intensity"
    path = stokesd(*words, cwd=tmp_path).stdout.strip()
    scans = open_recording(tmp_path / path)["intensity"][:]
    assert scans.shape == (10, 100, 512)
    assert 30 <= np.median(15 + scans[..., 15:].argmax(axis=-1)) <= 70
    assert "already processed" in stokesd(*words, cwd=tmp_path).stderr
