import numpy as np
import pytest

from stokesd.protocol import Calibration, calibration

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
