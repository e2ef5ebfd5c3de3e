"""The files in `version1/` were written by stokesd 0.1.0. Never write them again."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from stokesd.processing.oneshot.network import Network
from stokesd.protocol import Calibration, open_recording
from stokesd.protocol.model import Model

STORED = Path(__file__).parent / "version1"


def test_a_calibration():
    loaded = Calibration.load(STORED / "calibration.npz")
    assert (loaded.rig, loaded.acquisition) == ("oct", {"samples": 4})
    assert loaded.report == {"background": {"rms": 0.5}}
    arrays = {name: values.tolist() for name, values in loaded.arrays.items()}
    assert arrays == {"background": [10, 20, 30, 40], "q": [1j, 2]}


def test_a_model():
    model = Model.load(STORED / "model.npz")
    model.ensure_fits(550, 114, np.array([0.5, 0.25, 0.25, -0.25]), "counts/s")
    assert model.trained.scores == {"model": {"r2": [1, 0.5, None, 0]}}
    # One layer of 1 x 1 kernels, with an offset of 1.5 and a scale of 0.3.
    kernel, bias, direct = np.arange(4) / 4, np.arange(1, 5), np.arange(1, 5)
    estimate = Network.from_arrays(model.arrays).estimate([[3.5]])
    np.testing.assert_allclose(estimate.ravel(), 2 * (kernel + direct) + 0.3 * bias, rtol=1e-6)


@pytest.fixture
def recording(tmp_path):
    """Two frames of `stokesd demo oct`."""
    shutil.unpack_archive(STORED / "recording.zip", tmp_path / "old.zarr")
    return open_recording(tmp_path / "old.zarr")


def test_a_recording(recording):
    assert (recording.rig, recording.outcome) == ("oct", "completed")
    assert recording.products == ["intensity", "raw"]
    raw = recording["raw"]
    assert (raw.shape, raw.dims, raw.unit) == ((2, 8, 256), ("x", "k"), "counts")
    assert (raw[:].sum(), raw[1][3, 100:103].tolist()) == (6567949, [2136, 2192, 2123])
    assert raw.log["time_ns"].tolist() == [1798906264173195674, 1798906264273195674]
    assert raw.log["scan_line"].tolist() == [0, 1]
    entry = raw.entry(1)
    assert (entry.seq, entry.revision, entry.valid) == (1, 0, True)
    assert entry.meta["scan_y_mm"] == -0.1952
    assert recording["intensity"][1][3, 40] == np.float32(38.589306)
    assert recording.settings()["processing"]["window"] == 7
    assert recording.calibration().arrays["wavelength_nm"][[0, -1]].tolist() == [510, 610]


def test_its_settings_and_calibration_give_its_products_again(recording, tmp_path):
    arguments = ["process", recording.path, "--products", "intensity", "-o", tmp_path / "new.zarr"]
    subprocess.run([sys.executable, "-m", "stokesd.daemon", *arguments], check=True)
    again = open_recording(tmp_path / "new.zarr")["intensity"][:]
    # As amplitudes, since rounding errors are large in the decibels of a null.
    now, then = (10 ** (image / 20) for image in (again, recording["intensity"][:]))
    np.testing.assert_allclose(now, then, atol=1e-4 * then.max())


@pytest.mark.parametrize("column", ["seq", "time_ns", "revision", "valid"])
def test_a_part_of_its_log_that_was_not_copied_is_an_error_not_zeros(recording, column):
    (recording.path / "raw/log" / column / "c.0").unlink()
    with pytest.raises(ValueError, match=f"{column} is damaged"):
        recording["raw"].to_xarray()
