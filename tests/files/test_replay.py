from contextlib import closing
from threading import Event

import numpy as np
import pytest

from stokesd.drivers import replay
from stokesd.drivers.kinds import DeviceError, EndOfData, FrameSource, Interrupted
from stokesd.drivers.replay import Replay, ReplaySettings
from stokesd.protocol import Calibration
from stokesd.protocol.recording_writer import RecordingWriter
from tests.files.samples import SPECTRA

TIMES_S = [100, 101, 103, 107, 108]


@pytest.fixture
def recorded(tmp_path):
    writer = RecordingWriter.create(tmp_path / "a.zarr", rig="oct", attributes={"simulated": True})
    frame = {"clip": [0, 4095], "acquisition": {"range_v": 0.4}}
    writer.add_revision(0, {"frame": frame}, Calibration("oct", {"background": np.arange(8.0)}))
    for seq, (data, time_s) in enumerate(zip(SPECTRA, TIMES_S, strict=True)):
        writer.append("raw", data, seq=seq, time_ns=time_s * 10**9, dims="xk", meta={"y_mm": seq})
    writer.close()
    return writer.path


def opened(path, **settings):
    device = Replay("replay", ReplaySettings(path=path, **settings))
    device.identity = device.open(Event())
    device.start()
    return closing(device)


def test_a_recording_brings_its_format_calibration_and_meta(recorded):
    with opened(recorded) as device:
        assert isinstance(device, FrameSource)
        assert device.identity.simulated
        assert device.frame_rate_hz is None
        assert (device.format.clip, device.format.acquisition) == ((0, 4095), {"range_v": 0.4})
        assert device.calibration.arrays["background"].tolist() == list(range(8))
        frames = [device.read(Event()) for _ in SPECTRA]
        with pytest.raises(EndOfData):
            device.read(Event())
        device.start()
        assert device.read(Event()).meta == {"y_mm": 0, "recorded_time_ns": 100 * 10**9}
    np.testing.assert_array_equal([frame.data for frame in frames], SPECTRA)


@pytest.mark.parametrize(
    ("settings", "due_s"),
    [({"paced": True}, [2, 3, 5, 9, 10, 12]), ({"frame_rate_hz": 0.1}, [10, 20, 30, 40, 50, 60])],
)
def test_pacing(recorded, monkeypatch, settings, due_s):
    waits = []
    monkeypatch.setattr(replay, "pause", lambda seconds, cancel: waits.append(seconds))
    monkeypatch.setattr(replay.time, "monotonic", lambda: 0.0)
    with opened(recorded, loop=True, **settings) as device:
        assert [device.read(Event()).meta["y_mm"] for _ in due_s] == [0, 1, 2, 3, 4, 0]
    assert waits == pytest.approx(due_s)


def test_a_wait_can_be_interrupted(recorded):
    (cancel := Event()).set()
    with opened(recorded, frame_rate_hz=0.001) as device, pytest.raises(Interrupted):
        device.read(cancel)


def test_corrupt_frames_count_as_lost(recorded):
    for index in 1, 2, 4:
        (recorded / f"raw/data/c.{index}.0.0").unlink()
    with opened(recorded) as device:
        assert [device.read(Event()).lost_before for _ in range(2)] == [0, 2]
        with pytest.raises(DeviceError, match=r"c\.4\.0\.0"):
            device.read(Event())


def test_bad_input_names_the_device_and_the_file(tmp_path, recorded):
    np.save(tmp_path / "a.npy", SPECTRA)
    for path, settings, message in [
        (tmp_path / "absent.npy", {}, r"absent\.npy does not exist"),
        (tmp_path / "a.npy", {"paced": True}, "no frame times. Set frame_rate_hz"),
        (recorded, {"bit_shift": 4}, "describes itself; remove bit_shift"),
    ]:
        with pytest.raises(DeviceError, match=f"replay: .*{message}"):
            opened(path, **settings)
