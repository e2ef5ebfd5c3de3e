import csv
import json
from xml.etree import ElementTree

import h5py
import matplotlib
import numpy as np
import pytest
import tifffile
from PIL import Image

from stokesd.daemon.cli.export import Format, export
from stokesd.daemon.cli.info import info
from stokesd.protocol import Calibration
from stokesd.protocol.recording_writer import RecordingWriter

RANDOM = np.random.default_rng(0)
PRODUCTS = {
    "retardation": (RANDOM.random((3, 6, 4), np.float32), ("x", "z"), "rad"),
    "jones": (RANDOM.random((3, 6, 4, 2, 4), np.float32).view("c8"), ("x", "z", "row", "col"), ""),
    "stokes": (RANDOM.random((3, 4, 6, 4), np.float32), ("component", "x", "z"), ""),
    "entropy": (np.tile(np.float32([0, 0.5, 0.5, np.nan]), (3, 6, 1)), ("x", "z"), ""),
}
SAMPLE = r"<eye> $\x$ 眼"


@pytest.fixture
def path(tmp_path):
    labels = {"sample": SAMPLE, "notes": "a\x1b[2Jb", "simulated": True}
    writer = RecordingWriter.create(tmp_path / "a.zarr", rig="psoct", attributes=labels)
    writer.add_revision(0, {}, Calibration("psoct", {"background": np.arange(3.0)}))
    for name, (frames, dims, unit) in PRODUCTS.items():
        for seq, data in enumerate(frames):
            facts = {"meta": {"spacing_um": {"x": 15.0, "z": 5.0}}, "dims": dims, "unit": unit}
            writer.append(name, data, seq=seq, time_ns=10**18 + seq * 10**8, **facts)
    writer.close()
    return writer.path


def test_ome_tiff_has_depth_downwards_with_sizes_and_units(path, tmp_path):
    export(path, output=tmp_path / "out")
    with tifffile.TiffFile(tmp_path / "out/retardation.ome.tif") as tiff:
        np.testing.assert_array_equal(tiff.asarray(), PRODUCTS["retardation"][0].swapaxes(1, 2))
        pixels = ElementTree.fromstring(tiff.ome_metadata).find(".//{*}Pixels")
    facts = [pixels.get(f"PhysicalSize{key}") for key in ("X", "Y", "XUnit")]
    assert facts == ["15.0", "5.0", "µm"]
    assert pixels.find("{*}Channel").get("Name") == "retardation (rad)"
    assert [plane.get("DeltaT") for plane in pixels.findall("{*}Plane")] == ["0.0", "0.1", "0.2"]
    with tifffile.TiffFile(tmp_path / "out/jones.ome.tif") as tiff:
        channels = ElementTree.fromstring(tiff.ome_metadata).findall(".//{*}Channel")
        assert channels[3].get("Name") == "row 0, col 1, imaginary"
        expected = PRODUCTS["jones"][0][..., 0, 1].imag.swapaxes(1, 2)
        np.testing.assert_array_equal(tiff.asarray()[:, 3], expected)


def test_hdf5_holds_only_types_that_matlab_reads(path, tmp_path):
    export(path, Format.HDF5, tmp_path, frames="1:")
    with h5py.File(tmp_path / "a.h5") as file:
        jones = file["jones/data"][:]
        np.testing.assert_array_equal(jones["real"] + 1j * jones["imag"], PRODUCTS["jones"][0][1:])
        facts = dict(file["retardation/data"].attrs)
        assert (facts["units"], facts["matlab_dims"], facts["spacing_z_um"]) == (
            "rad",
            "z,x,frame",
            5,
        )
        assert file["stokes/log/seq"][:].tolist() == [1, 2]
        assert file["stokes/log/valid"].dtype == np.uint8
        assert file["calibration/0/background"][:].tolist() == [0, 1, 2]
        assert file.attrs["sample"] == SAMPLE


def test_png_colours_follow_the_bar_and_masked_pixels_stand_out(path, tmp_path):
    export(path, Format.PNG, tmp_path / "out", ["entropy", "stokes"], frames="-1")
    assert sorted(p.name for p in (tmp_path / "out").iterdir()) == ["entropy-2.png", "stokes-2.png"]
    with Image.open(tmp_path / "out/entropy-2.png") as image:
        pixels = np.asarray(image.convert("RGB"), int)

    def rows(colour):
        return np.nonzero((abs(pixels - colour) <= 1).all(axis=-1))[0]

    half, masked = rows(matplotlib.colormaps["inferno"](0.5, bytes=True)[:3]), rows((79, 165, 143))
    assert len(half) / len(masked) == pytest.approx(2, rel=0.05)
    assert half.mean() < masked.mean()
    assert len(rows(matplotlib.colormaps["inferno"](0.8, bytes=True)[:3]))  # Only the bar has it.


def test_a_damaged_frame_is_blank_and_marked(path, tmp_path, caplog, capsys):
    (path / "retardation/data/c.1.0.0").unlink()
    export(path, output=tmp_path, products=["retardation"])
    assert np.isnan(tifffile.imread(tmp_path / "retardation.ome.tif")[1]).all()
    with (tmp_path / "retardation.csv").open() as file:
        assert [row["valid"] for row in csv.DictReader(file)] == ["True", "False", "True"]
    assert "frame 1 is exported blank" in caplog.text
    with pytest.raises(ValueError, match="1 frames are damaged"):
        info(path, verify=True)
    assert "frame 1: " in capsys.readouterr().out


def test_nothing_is_overwritten_and_mistakes_are_named(path, tmp_path):
    (tmp_path / "a.h5").write_text("mine")
    with pytest.raises(FileExistsError, match="never overwritten"):
        export(path, Format.HDF5, tmp_path)
    assert (tmp_path / "a.h5").read_text() == "mine"
    for options, message in [
        ({"frames": "5:9"}, "takes none of the 3"),
        ({"frames": "1-2"}, "a range such as"),
        ({"products": ["dopu"]}, "no product 'dopu'; it holds entropy"),
    ]:
        with pytest.raises(ValueError, match=message):
            export(path, output=tmp_path, **options)


def test_info(path, capsys):
    info(path.parent)
    text = capsys.readouterr().out
    assert "psoct, SIMULATED" in text
    assert "3 frames of 6 x 4 (x, z) float32, in rad, 0.0 MB, 0.2 s, x 15 um/px, z 5 um/px" in text
    assert "\x1b" not in text
    info(path, as_json=True)
    assert json.loads(capsys.readouterr().out)["products"]["jones"]["shape"] == [3, 6, 4, 2, 2]
