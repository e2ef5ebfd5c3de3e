"""The real atsbindings runs here, over a stand-in for the DLL. Constants are the SDK's."""

import gc
import sys

import numpy as np
import pytest

from stokesd.drivers.kinds import DeviceDisconnected, DeviceFault, Unsupported
from tests.frames.lab import NEVER, TellingBench


@pytest.mark.parametrize("model", ["ATS9350", "ATS9360", "ATS9373"])
@pytest.mark.parametrize("channels", [(1, 2), (2, 1), (2,)])
def test_channels_are_taken_apart(lab, model, channels):
    lab.table.bench = bench = TellingBench(channels=2)
    board = lab.device("alazar", channels=channels, model=model)
    assert board.open(NEVER).model == model
    board.start()
    wanted = bench.noise[[channel - 1 for channel in channels]].squeeze()
    np.testing.assert_array_equal(board.read(NEVER).data[..., 5:], wanted[..., 5:])


def test_settings_reach_the_library_as_its_constants(lab):
    lab.opened("alazar", input_range_v=1.0, trigger_level_v=2.5, trigger_delay_s=100e-9)
    sent = lab.library.settings
    assert sent["SetCaptureClock"] == (1, 0x30, 0, 0)
    assert sent["InputControlEx"] == (1, 2, 10, 2)
    assert sent["SetTriggerOperation"] == (0, 0, 2, 1, 192, 1, 3, 1, 128)
    assert (sent["SetTriggerDelay"], sent["SetTriggerTimeOut"]) == ((48,), (0,))
    lab.opened("alazar", clock="k-clock", ttl_trigger=True).start_gated()
    sent = lab.library.settings
    assert sent["SetCaptureClock"][:2] == (5, 0x40)
    assert (sent["SetExternalTrigger"], sent["ConfigureAuxIO"]) == ((2, 2), (1, 1))
    lab.opened("alazar", clock="k-clock", k_clock_source="fast")
    assert lab.library.settings["SetCaptureClock"][:2] == (2, 0x40)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "ATS9870"}, "does not know"),
        ({"samples": 1000}, "multiples of 32"),
        ({"model": "ATS9360", "input_range_v": 1.0}, r"offers \[0.4\]"),
        ({"sample_rate_hz": 1e9}, "sample_rate_hz"),
        ({"a_lines": 20000, "samples": 2048}, "64 MiB"),
        ({"channels": (1, 3)}, "channels"),
        ({"trigger_level_v": 6}, "up to 5.0 V"),
    ],
)
def test_what_the_board_cannot_do_is_refused(lab, settings, message):
    with pytest.raises(Unsupported, match=message):
        lab.opened("alazar", **settings)


def test_an_absent_board_is_named(lab):
    with pytest.raises(DeviceDisconnected, match=r"no board 1\.2"):
        lab.opened("alazar", board=2)


def test_an_overflow_is_counted_and_marked_and_endless_ones_end_the_series(lab):
    board = lab.opened("alazar")
    lab.table.faults.inject("device", "overflow")
    board.start()
    frame = board.read(NEVER)
    assert frame.lost_before >= 1
    assert frame.meta["rearmed"]
    lab.table.faults.inject("device", "lost_frame", at=0)
    for at in range(1, 4):
        lab.table.faults.inject("device", "lost_frame", at=2 * at)
    with pytest.raises(DeviceFault, match="overflowed 3 times"):
        board.read(NEVER)


def test_buffers_are_freed_and_only_after_the_transfer_is_aborted(lab):
    board = lab.opened("alazar")
    board.start()
    board.read(NEVER)
    assert lab.library.memory
    board.close()
    gc.collect()
    assert not lab.library.memory
    assert not lab.library.freed_while_posted


@pytest.mark.parametrize(
    ("model", "module"),
    [
        ("alazar", "atsbindings"),
        ("basler", "pypylon.pylon"),
        ("gentl", "harvesters.core"),
        ("nidaqmx_scanner", "nidaqmx"),
    ],
)
def test_a_missing_vendor_package_gives_the_install_line(lab, monkeypatch, model, module):
    device = lab.device(model)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(Unsupported, match=rf'pip install "\.\[{model.partition("_")[0]}\]"'):
        device.open(NEVER)
