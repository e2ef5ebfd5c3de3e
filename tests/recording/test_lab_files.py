"""A lab's bare files, through the real rigs."""

import signal

import numpy as np
import pytest
import scipy.io
import tifffile
import typer
from typer.testing import CliRunner

from stokesd.daemon.cli.process import process as command
from stokesd.daemon.offline.job import plan_job
from stokesd.protocol.recording import open_recording
from tests.recording.jobs import process

STOKES = {500: [1000, 300, -200, 100], 612.5: [800, -100, 50, -400]}
ANGLES = [-45, 0, 22.5, 30, 60]
LCTF = {"rig": "lctf", "overrides": {"polarizer_deg": 0}}


def run(arguments):
    (app := typer.Typer()).command()(command)
    handler = signal.getsignal(signal.SIGTERM)
    try:
        CliRunner().invoke(app, arguments.split(), catch_exceptions=False)
    finally:
        signal.signal(signal.SIGTERM, handler)


def image(wavelength_nm, angle_deg):
    """Behind a quarter-wave plate and a horizontal polarizer (Collett's rotating waveplate)."""
    c, s = np.cos(np.radians(2 * angle_deg)), np.sin(np.radians(2 * angle_deg))
    return np.full((6, 8), np.dot([1, c * c, c * s, -s], STOKES[wavelength_nm]) / 2, np.float32)


def holds_both_bands(made, repeats=1):
    assert made["stokes"].log["wavelength_nm"].tolist() == [*STOKES] * repeats
    expected = np.array([*STOKES.values()] * repeats) / 0.5
    np.testing.assert_allclose(made["stokes"][:][..., 3, 4], expected, atol=0.1)


def test_a_sweep_whose_file_names_tell_its_steps(tmp_path):
    for band in STOKES:
        for angle in ANGLES:
            tifffile.imwrite(tmp_path / f"qwp_{angle}_{band}nm.TIF", image(band, angle))
    layout = {"pattern": "*_{waveplate_deg}_{wavelength_nm}nm.tif", "meta.exposure_s": 0.5}
    holds_both_bands(process(tmp_path, tmp_path / "out.zarr", layout=layout, **LCTF))


def test_two_sweeps_in_one_stack(tmp_path):
    np.save(tmp_path / "a.npy", [image(band, angle) for band in STOKES for angle in ANGLES] * 2)
    meta = {"wavelength_nm": [*STOKES], "waveplate_deg": ANGLES, "exposure_s": 0.5}
    layout = {"meta": meta, "hold.wavelength_nm": 5}
    made = process(tmp_path / "a.npy", tmp_path / "out.zarr", layout=layout, **LCTF)
    holds_both_bands(made, repeats=2)


def test_two_arrays_of_spectra_are_the_channels_of_psoct(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((2, 32, 256), np.uint16))
    job = plan_job(tmp_path / "a.npy", rig="psoct", products=["raw"])
    assert (len(job.frames), job.frames.format.shape) == (1, (2, 32, 256))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.bin --rig oct", "its 640 bytes .*\nAs an option: -l dtype=uint16 -l shape="),
        ("a.bin --rig oct -l dtype=uint16", "-l shape="),
        ("a.bin --rig psoct -l dtype=uint16 -l shape=8,8", r"shape to \[2, x, k\]"),
        ("a.mat --rig oct", "k,x,frame if a spectrum has 16 samples, .*\n.*-l axes="),
        ("a.npy --rig psoct", "reads as 5 frames of .* set axes"),
        ("a.npy --rig lctf -l meta.exposure_s=1", "frame's wavelength_nm and waveplate_deg:"),
        (
            "a.npy --rig lctf -l meta={exposure_s=1,wavelength_nm=500,waveplate_deg=0}",
            "--set polarizer_deg=",
        ),
        (". --rig oct -l pattern=*{angle}.npy", "where a number ends"),
    ],
)
def test_what_is_missing_is_named(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    spectra = np.ones((5, 4, 16), np.uint16)
    spectra.tofile("a.bin")
    np.save("a.npy", spectra)
    scipy.io.savemat("a.mat", {"spectra": spectra.T, "wavelengths": np.arange(16)})
    with pytest.raises(ValueError, match=message):
        run(arguments)


def test_short_forms(tmp_path, monkeypatch):
    """A shape with an x, a curve by its name alone, and the folder of a recording."""
    monkeypatch.chdir(tmp_path)
    np.ones((3, 4, 64), np.uint16).tofile("a.bin")
    np.savetxt("dark.csv", np.arange(64.0) / 2)
    options = "-l dtype=uint16 -l shape=4x64 --set calibration.background=dark.csv"
    run(f"a.bin --rig oct -p raw -o first {options}")
    run("first -p raw -o second.zarr")
    made = open_recording("second.zarr")
    assert made["raw"].shape == (3, 4, 64)
    assert made.calibration().arrays["background"][-1] == 31.5
