import io
import random
import tracemalloc
import zipfile

import numpy as np
import pytest

from stokesd.protocol import Calibration, archive, calibration

SAVED = Calibration("oct", {"q": np.arange(3) * 1j}, {"shape": (2, 3)}, {"noise": {"rms": 0.5}})


def test_it_comes_back_whole_and_is_never_replaced(tmp_path):
    path = tmp_path / "c.npz"
    SAVED.save(path)
    with pytest.raises(FileExistsError):
        Calibration("psoct").save(path)
    loaded = Calibration.load(path)
    assert (loaded.rig, loaded.report) == ("oct", SAVED.report)
    np.testing.assert_array_equal(loaded.arrays["q"], [0, 1j, 2j])
    loaded.ensure_fits("oct", {"shape": (2, 3)})
    with pytest.raises(ValueError, match=r"shape was \[2, 3\] and is \[2, 4\]"):
        loaded.ensure_fits("oct", {"shape": (2, 4)})
    with pytest.raises(ValueError, match="for the oct rig"):
        loaded.ensure_fits("psoct", {})


def test_other_files_are_refused_by_name(tmp_path, monkeypatch):
    np.savez(tmp_path / "plain.npz", a=[1])
    np.savez(tmp_path / "pickled.npz", a=np.array([{}], object))
    (tmp_path / "empty.npz").touch()
    with monkeypatch.context() as later:
        later.setattr(calibration, "FORMAT_VERSION", 99)
        SAVED.save(tmp_path / "newer.npz")
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match=path.name):
            Calibration.load(path)


def test_a_missing_file_is_not_found(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        Calibration.load(tmp_path / "absent.npz")


def test_a_failed_save_leaves_no_file(tmp_path):
    with pytest.raises(ValueError, match="Object arrays"):
        Calibration("oct", {"q": np.array([{}])}).save(tmp_path / "c.npz")
    assert not list(tmp_path.iterdir())


def header_only(shape):
    file = io.BytesIO()
    fields = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, fields)
    return file.getvalue()


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"a.npy": header_only((2**21,)) + bytes(2**24)}, "more than 8 MiB"),
        ({"a.npy": header_only((2**42,))}, "of the size it claims"),
        ({f"{n}.npy": header_only((0,)) for n in range(1100)}, "more than 1024 arrays"),
    ],
    ids=["inflates", "claims", "many"],
)
def test_a_small_file_cannot_take_much_memory(tmp_path, monkeypatch, members, message):
    monkeypatch.setattr(archive, "_MAX_INFLATED_BYTES", 2**23)
    SAVED.save(path := tmp_path / "c.npz")
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as file:
        for name, content in members.items():
            file.writestr(name, content)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=message):
            Calibration.load(path)
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_damaged_file_gives_its_own_values_or_a_value_error(tmp_path, save):
    SAVED.save(path := tmp_path / "c.npz")
    with np.load(path) as entries:
        save(whole := io.BytesIO(), **entries)
    rng, refused = random.Random(0), 0
    for _ in range(500):
        content = bytearray(whole.getvalue())
        content[rng.randrange(len(content))] = rng.randrange(256)
        path.write_bytes(content)
        try:
            loaded = Calibration.load(path)
        except ValueError:
            refused += 1
        else:
            assert loaded.report == SAVED.report
            assert loaded.arrays["q"].tolist() == [0, 1j, 2j]
    assert 100 < refused < 500
