"""What the commands tell somebody who is setting up."""

import numpy as np
import pytest
import tomli_w

from stokesd.daemon.cli.check import check
from stokesd.daemon.cli.info import info
from stokesd.daemon.cli.init import init
from stokesd.daemon.cli.process import process
from stokesd.daemon.cli.status import status
from stokesd.daemon.config import load_config


def test_init_writes_a_configuration_and_replaces_none(tmp_path):
    init("lctf", tmp_path / "rig.toml")
    with pytest.raises(ValueError, match="never replaced"):
        init("oct", tmp_path / "rig.toml")
    assert load_config(tmp_path / "rig.toml").rig == "lctf"


def test_check_points_out_a_simulated_device_before_a_real_detector(tmp_path, capsys):
    np.save(tmp_path / "a.npy", np.random.default_rng(0).integers(1, 99, (16, 16), np.uint16))
    devices = {"camera": {"driver": "replay", "path": "a.npy"}, "rotator": {"driver": "simulated"}}
    (tmp_path / "rig.toml").write_text(tomli_w.dumps({"rig": "underwater", "devices": devices}))
    check(tmp_path / "rig.toml")
    assert "note    rotator is simulated" in capsys.readouterr().out


def test_process_names_the_default_products_that_it_cannot_make(tmp_path, capsys):
    np.save(tmp_path / "a.npy", np.random.default_rng(0).integers(1, 99, (2, 16, 256), np.uint16))
    process(tmp_path / "a.npy", tmp_path / "a.zarr", rig="psoct")
    assert "gives no entropy or retardation" in capsys.readouterr().err


def test_info_takes_the_dotted_keys_that_process_does(tmp_path, capsys):
    np.save(tmp_path / "a.npy", np.ones((2, 8, 8), np.uint16))
    info(tmp_path / "a.npy", layout=["meta.wavelength_nm=550,600", "hold.wavelength_nm=1"])
    assert "2 frames of 8 x 8" in capsys.readouterr().out


def test_status_tells_of_the_last_sweep_and_its_recording(stokesd_rig, capsys):
    small = {"simulation.shape": [48, 48], "acquisition.wavelengths_nm": [600]}
    rig = stokesd_rig("lctf", small | {"calibration.automatic": False}, time_scale=200)
    run = rig.record("raw", "stokes")
    status(control=rig.control)
    printed = capsys.readouterr().out
    frames = len(run.recording["raw"])
    assert f"the last completed: {frames} frames in {run.recording.path.name}" in printed
    assert "completed: 6 of 6 steps" in printed
