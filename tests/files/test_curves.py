from contextlib import suppress

import numpy as np
import pytest
import scipy.io

from stokesd.daemon.calibration_table import CalibrationTable
from stokesd.drivers.files import (
    Curve,
    ResamplingCurve,
    read_curve,
    read_dispersion,
    source_indices,
)
from stokesd.drivers.kinds import FrameFormat
from stokesd.protocol import Calibration

VALUES = [800.5, 801.025, 1002.75]


def read(tmp_path, text, **settings):
    path = tmp_path / "curve.csv"
    path.unlink(missing_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_curve(Curve(path=path, **settings)).tolist()


CLEAN = {
    "column": "800.5\n801.025\n1002.75\n",
    "row": "800.5,801.025,1002.75",
    "row with a label and semicolons": "nm;800,5;801,025;1002,75\r\n",
    "BOM and CRLF": "\ufeff800.5\r\n801.025\r\n1002.75\r\n",
    "CR": "800.5\r801.025\r1002.75\r",
    "decimal commas": "800,5\n801,025\n1002,75\n",
    "counted": "pixel,nm\n0,800.5\n1,801.025\n2,1002.75\n",
    "semicolons": "Spektrometer 2, Mai\nPixel;nm\n1;800,5\n2;801,025\n3;1002,75\n;\n;\n",
    "title with a number": "Serial;1234;\n\n1;800.5;\n2;801.025;\n\n3;1002.75;\n",
    "tabs and a code page": b"px\t\xb5m\n0\t800,5\n1\t801,025\n2\t1002,75\n",
    "spaces": "# px nm\n 0   8.005e2\n 1   8.01025E+02\n 2  1002.75\n",
    "spaces and commas": "0 800,5\n1 801,025\n2 1002,75\n",
    "comma and space": "0, 800.5\n1, 801.025\n2, 1002.75\n",
    "quoted": '"0","800,5"\n"1","801,025"\n"2","1002,75"\n',
    "thousands": '0,800.5\n1,801.025\n2,"1,002.75"\n',
    "spaced thousands": "0;800,5\n1;801,025\n2;1\u00a0002,75\n",
    "units": "pixel,wavelength\n-,nm\n0,800.5\n1,801.025\n2,1002.75\n",
    "German thousands": "0;800,5\n1;801,025\n2;1.002,75\n",
}


@pytest.mark.parametrize("name", CLEAN)
def test_as_people_save_them(tmp_path, name):
    assert read(tmp_path, CLEAN[name]) == VALUES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,5\n1,7\n2,9\n", "either two columns or a decimal comma; set decimal"),
        ('0,999\n1,"1,023"\n2,"1,200"\n', "line 2: the mark in '1,023' may be decimal or"),
        ("0;999\n1;1.023\n2;1.200\n", "line 2: the mark in '1.023' may be decimal or"),
        ("a,b\n1.5,2.5\n3.5,4.5\n", r"several columns .*: 1 \(a\), 2 \(b\)"),
        ("1.5\n2.5\nn/a\n4.5\n", "line 3: 'n/a' is not a finite number"),
        ("1.5\nNaN\n4.5\n", "line 2: 'NaN' is not a finite number"),
        ("0,\n1,2.5\n2,3.5\n", "line 1: '' is not a finite number"),
        ("1.5\n2.5\n3,5\n4.5\n", "line 3"),
        ("px,nm\n0,n/a\n1,2.5\n2,3.5\n", "line 2: 'n/a' is not a finite number"),
        ("(1.5)\n2.5\n3.5\n", "line 1"),
        ("1.5\n#DIV/0!\n3.5\n", "line 2"),
        ("px,nm\n0,\n1,\n2,\n", "the values are missing"),
        ("nothing\nhere\n", "no numbers"),
        ("1.5\n2.5\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_doubt_and_damage_get_a_message(tmp_path, text, message):
    with pytest.raises(ValueError, match=rf"curve\.csv: .*{message}"):
        read(tmp_path, text)


def test_settings_end_the_doubt(tmp_path):
    assert read(tmp_path, "0,5\n1,7\n", decimal=",") == [0.5, 1.7]
    assert read(tmp_path, "0,5\n1,7\n", decimal=".") == [5, 7]
    assert read(tmp_path, "pixel,counts\n0,5\n1,7\n") == [5, 7]
    assert read(tmp_path, "a,Phase\n1.5,2.5\n3.5,4.5\n", column="phase", scale=-2) == [-5, -9]
    assert read(tmp_path, "1.5,2.5\n3.5,4.5\n", column=1) == [1.5, 3.5]


@pytest.mark.parametrize(("first", "identity"), [(0, "index"), (1, "matlab_index")])
def test_a_pixel_counter_is_no_curve_but_the_identity(tmp_path, first, identity):
    path = tmp_path / "curve.csv"
    path.write_text("pixel\n" + "\n".join(map(str, range(first, first + 64))))
    assert source_indices(ResamplingCurve(path=path, holds=identity)).tolist() == [*range(64)]
    for reader in read_curve, read_dispersion:
        with pytest.raises(ValueError, match="only count the pixels"):
            reader(Curve(path=path))
    for holds in {"index", "matlab_index", "wavenumber", "wavelength"} - {identity}:
        with pytest.raises(ValueError, match="only count the pixels"):
            source_indices(ResamplingCurve(path=path, holds=holds))


def test_random_text_gives_numbers_or_a_value_error(tmp_path):
    random, read_some = np.random.default_rng(0), 0
    pieces = [*'0123,,..;; \t\n\n\n\r"-e#|', "nan", "1e999", "µ", "12,5", "3.25"]
    for _ in range(1500):
        with suppress(ValueError):
            values = read(tmp_path, "".join(random.choice(pieces, random.integers(1, 14))))
            assert np.isfinite(values).all()
            read_some += 1
    assert read_some > 20


def test_arrays_from_numpy_and_matlab(tmp_path):
    np.save(tmp_path / "a.npy", np.column_stack([[0, 1, 2], VALUES]))
    scipy.io.savemat(tmp_path / "a.mat", {"nm": VALUES, "turn": np.exp(1j * np.arange(9))})
    assert read_curve(Curve(path=tmp_path / "a.npy", column=2)).tolist() == VALUES
    assert read_curve(Curve(path=tmp_path / "a.mat", variable="nm")).tolist() == VALUES
    turn = Curve(path=tmp_path / "a.mat", variable="turn")
    np.testing.assert_allclose(read_dispersion(turn), np.arange(9), atol=1e-12)
    with pytest.raises(ValueError, match="complex"):
        read_curve(turn)
    with pytest.raises(ValueError, match="set column"):
        read_curve(Curve(path=tmp_path / "a.npy"))


WAVELENGTHS = np.linspace(780, 900, 512)
# For a grating that is linear in wavelength, the indices have a closed form.
INDICES = (1 / np.linspace(1 / 780, 1 / 900, 512) - 780) / 120 * 511
FORMS = {
    "wavelength": WAVELENGTHS,
    "wavenumber": 2 * np.pi / WAVELENGTHS,
    "index": INDICES,
    "matlab_index": INDICES + 1,
    "fraction": INDICES / 511,
}


def indices(tmp_path, values, holds):
    np.save(tmp_path / "a.npy", values)
    return source_indices(ResamplingCurve(path=tmp_path / "a.npy", holds=holds), 512)


@pytest.mark.parametrize("holds", FORMS)
def test_every_kind_of_curve_gives_the_same_indices(tmp_path, holds):
    np.testing.assert_allclose(indices(tmp_path, FORMS[holds], holds), INDICES, atol=1e-5)


@pytest.mark.parametrize(
    ("values", "holds", "message"),
    [
        (WAVELENGTHS, "index", "check what it holds"),
        (INDICES / 511, "index", "check what it holds"),
        (INDICES, "fraction", "check what it holds"),
        (INDICES, "wavelength", "not one spectrum's wavelengths"),
        (INDICES[1:], "index", "511 values for spectra of 512 samples"),
        (WAVELENGTHS[:-1], "wavelength", "511 values, but a spectrum has 512"),
        (np.sin(INDICES), "wavenumber", "rise or fall all the way"),
    ],
)
def test_a_curve_of_another_kind_is_refused(tmp_path, values, holds, message):
    with pytest.raises(ValueError, match=message):
        indices(tmp_path, values, holds)


def test_curves_are_laid_over_a_calibration(tmp_path):
    np.save(path := tmp_path / "um.npy", WAVELENGTHS / 1000)
    format, found = (
        FrameFormat((4, 512), "uint16"),
        Calibration("oct", {"background": np.ones(512)}),
    )
    table = CalibrationTable(wavelength_nm={"path": path, "scale": 1000})
    arrays = table.apply("oct", format, found).arrays
    assert sorted(arrays) == ["background", "wavelength_nm"]
    np.testing.assert_allclose(arrays["wavelength_nm"], WAVELENGTHS)
    with pytest.raises(ValueError, match="not wavelengths in nanometres"):
        CalibrationTable(wavelength_nm={"path": path}).apply("oct", format, None)
    with pytest.raises(ValueError, match="512 values, but dispersion needs 1024"):
        CalibrationTable(dispersion={"path": path}).apply("oct", FrameFormat((4, 1024), "u2"), None)


def test_real_calibration_files(real_data):
    folder, binary = real_data / "oct-calibration-files", {"dtype": "float32", "header_bytes": 4}
    laser = source_indices(
        ResamplingCurve(path=folder / "cbort/vl.laser", holds="fraction", **binary)
    )
    assert (len(laser), laser[0], laser[-1]) == (3840, 0, 3839)
    path = folder / "cbort/vl.dispersion"
    phase = read_dispersion(Curve(path=path, complex_parts="split", **binary))
    parts = np.fromfile(path, "<f4", offset=4)
    np.testing.assert_allclose(np.exp(1j * phase), parts[:3840] + 1j * parts[3840:], atol=1e-6)

    path = folder / "trips/CalStru.mat"
    theirs = scipy.io.loadmat(path, simplify_cells=True)["CalStru"]
    at = source_indices(ResamplingCurve(path=path, variable="CalStru.MAmean", holds="wavenumber"))
    steps = np.diff(np.interp(at, np.arange(2384), theirs["MAmean"]))
    assert np.ptp(steps) < 0.01 * steps.mean()
    phase = read_dispersion(Curve(path=path, variable="CalStru.CArray"))
    np.testing.assert_allclose(np.exp(1j * phase), np.exp(1j * np.angle(theirs["CArray"])))

    path = real_data / "oct-spectra/mirrors/reference_calib.npz"
    with np.load(path) as reference:
        at = source_indices(ResamplingCurve(path=path, variable="klinear", holds="index"))
        np.testing.assert_array_equal(at, reference["klinear"])
