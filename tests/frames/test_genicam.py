"""Basler on pylon's camera emulator, and GenTL on the virtual producer. No network is searched."""

import imageio.v3 as iio
import numpy as np
import pytest
from pydantic import ValidationError

from stokesd.drivers.basler import BaslerSettings
from stokesd.drivers.genicam_camera import Grab
from stokesd.drivers.kinds import DeviceDisconnected, DeviceFault, DeviceTimeout, Unsupported
from tests.frames.lab import NEVER
from tests.waiting import until


def showing(path):
    return {"TestImageSelector": "Off", "ImageFileMode": "On", "ImageFilename": str(path)}


def scripted(camera, block_ids):
    """Replace the camera's grabs with frames filled with their id. A negative one failed."""
    shape = (camera.format.shape[0] // camera._settings.stack, camera.format.shape[1])
    grabs = (Grab(np.full(shape, i, "<u2") if i >= 0 else None, abs(i)) for i in block_ids)
    camera._grab = lambda timeout_s: next(grabs)
    camera.start()


def test_twelve_bit_pixels_arrive_exactly(lab, tmp_path):
    image = np.random.default_rng(0).integers(0, 4096, (8, 64), np.uint16)
    iio.imwrite(tmp_path / "scene.png", image << 4)
    camera = lab.opened("basler", features=showing(tmp_path / "scene.png"))
    np.testing.assert_array_equal(camera.snap(NEVER).data, image)
    assert camera.format.clip == (0, 4095)


def test_a_snap_shows_the_scene_as_it_is_now(lab, tmp_path):
    path = tmp_path / "scene.png"
    iio.imwrite(path, np.full((8, 64), 100 << 4, np.uint16))
    camera = lab.opened("basler", features=showing(path))
    camera.start()
    assert camera.read(NEVER).data[0, 0] == 100
    camera.stop()
    iio.imwrite(path, np.full((8, 64), 200 << 4, np.uint16))
    assert camera.snap(NEVER).data[0, 0] == 200


def test_single_lines_are_stacked_into_a_b_scan(lab):
    camera = lab.opened("basler", width=2048, height=1, stack=16, frame_rate_hz=800)
    camera.start()
    assert camera.read(NEVER).data.shape == camera.format.shape == (16, 2048)
    assert camera.frame_rate_hz == pytest.approx(50)


def test_failed_grabs_are_counted_as_lost(lab):
    camera = lab.opened("basler", features={"ForceFailedBufferCount": 3})
    camera.start()
    camera.read(NEVER)
    camera._features.execute("ForceFailedBuffer")
    losses = (camera.read(NEVER).lost_before for _ in range(500))
    assert next(lost for lost in losses if lost) == 3


def test_unplugging_is_a_disconnect_and_reopening_restores_the_exposure(lab):
    camera = lab.opened("basler")
    camera.set_exposure(0.002)
    camera.start()
    camera._features.execute("FirePnPCallback")
    with pytest.raises(DeviceDisconnected):
        [camera.read(NEVER) for _ in range(2000)]
    camera.open(NEVER)
    assert camera.snap(NEVER).meta["exposure_s"] == 0.002


def test_a_gate_that_never_comes_times_out_and_the_next_series_runs_free(lab):
    camera = lab.opened("basler", timeout_s=0.05)
    camera.start_gated()
    with pytest.raises(DeviceTimeout):
        camera.read(NEVER)
    camera._settings = camera._settings.model_copy(update={"timeout_s": 20})
    camera.start()
    assert camera.read(NEVER).data.shape == (8, 64)


def test_a_trigger_given_in_the_features_holds_for_a_series_even_after_a_snap(lab):
    camera = lab.opened("basler", features={"TriggerMode": "On", "TriggerSource": "Line2"})
    camera.snap(NEVER)
    camera.start()
    assert [camera._features.get(name) for name in ("TriggerMode", "TriggerSource")] == [
        "On",
        "Line2",
    ]


@pytest.mark.parametrize(
    ("block_ids", "losses"),
    [
        ([0, 1, 4], [0, 0, 2]),
        ([65534, 65535, 1, 3], [0, 0, 0, 1]),
        ([65534, 2], [0, 2]),
        ([0, 0, 0], [0, 0, 0]),
        ([-1, 2, -3, 5], [1, 2]),
    ],
)
def test_block_ids_give_the_losses(lab, block_ids, losses):
    camera = lab.opened("basler")
    scripted(camera, block_ids)
    assert [camera.read(NEVER).lost_before for _ in losses] == losses


def test_an_old_block_id_is_never_taken_for_a_new_frame(lab):
    camera = lab.opened("basler")
    scripted(camera, [7, 8, 5])
    with pytest.raises(DeviceFault, match="frame 5 after 8"):
        [camera.read(NEVER) for _ in range(3)]


def test_a_stack_that_lacks_a_line_is_lost_whole(lab):
    camera = lab.opened("basler", height=1, stack=3)
    scripted(camera, [1, 2, 3, 4, 6, 7, -8, 9, 10, 11, 12])
    first, second = camera.read(NEVER), camera.read(NEVER)
    assert (list(first.data[:, 0]), list(second.data[:, 0])) == ([1, 2, 3], [10, 11, 12])
    assert second.lost_before == 2


@pytest.mark.parametrize(
    ("model", "settings", "error", "message"),
    [
        ("basler", {"serial": None}, Unsupported, "0815-0000.*0815-0001"),
        ("basler", {"serial": "1"}, DeviceDisconnected, "camera 1 is absent"),
        ("basler", {"width": 5000}, Unsupported, "from 1 to 4096"),
        ("basler", {"line_rate_hz": 1e4}, Unsupported, "no feature AcquisitionLineRate"),
        ("basler", {"features": {"Gain": "high"}}, Unsupported, "takes a value like"),
        ("gentl", {"pixel_format": "Mono12"}, Unsupported, "offers RGBa8, Mono8"),
        ("gentl", {"exposure_s": 0.01}, Unsupported, "no feature ExposureTime"),
        ("gentl", {"producer": "absent.cti"}, Unsupported, "cannot load the producer"),
    ],
)
def test_what_the_camera_cannot_do_is_refused(lab, model, settings, error, message):
    with pytest.raises(error, match=message):
        lab.opened(model, **settings)


@pytest.mark.parametrize("transport", ["Camera Link", "camera-link", "CL"])
def test_camera_link_says_which_driver_to_use(transport):
    with pytest.raises(ValidationError, match='driver = "gentl"'):
        BaslerSettings(transport=transport)


def test_gentl_frames_outlive_their_buffers_and_show_a_picture(lab):
    camera = lab.opened("gentl")
    camera.start()
    frames = [camera.read(NEVER).data for _ in range(3)]
    camera.close()
    assert np.ptp(frames[0]) > 0
    assert not np.array_equal(frames[0], frames[2])


def test_an_idle_camera_that_was_unplugged_says_so(lab):
    lab.opened("gentl", "other").ping(NEVER)
    camera = lab.opened("basler")
    camera.ping(NEVER)
    camera._features.execute("FirePnPCallback")
    until(camera._camera.IsCameraDeviceRemoved)
    with pytest.raises(DeviceDisconnected):
        camera.ping(NEVER)
