"""What digitizers and cameras must do."""

import math
import time
from typing import ClassVar

import numpy as np
import pytest

from stokesd.daemon.testing.contracts.device import CANCELLED, NEVER, DeviceContract
from stokesd.drivers.kinds import Camera, FrameSource, Interrupted, RawFrame, Unsupported


def _series(source: FrameSource, count: int) -> list[RawFrame]:
    source.start()
    try:
        return [source.read(NEVER) for _ in range(count)]
    finally:
        source.stop()


class FrameSourceContract(DeviceContract):
    """A real detector needs its trigger and clock running."""

    protocol: ClassVar[type] = FrameSource

    def use(self, device: FrameSource) -> None:
        assert _series(device, 1)[0].data.shape == device.format.shape

    def test_frames_have_the_announced_format(self, opened: FrameSource) -> None:
        low, high = opened.format.clip or (-math.inf, math.inf)
        assert opened.frame_rate_hz is None or opened.frame_rate_hz > 0
        for frame in _series(opened, 3):
            assert frame.data.shape == opened.format.shape
            assert frame.data.dtype == np.dtype(opened.format.dtype)
            assert low <= frame.data.min() <= frame.data.max() <= high
            assert frame.lost_before >= 0

    def test_a_frame_is_not_overwritten_by_later_ones(self, opened: FrameSource) -> None:
        opened.start()
        first = opened.read(NEVER).data
        kept = first.copy()
        for _ in range(8):
            opened.read(NEVER)
        opened.stop()
        np.testing.assert_array_equal(first, kept)

    def test_a_series_has_no_frame_of_the_one_before(self, opened: FrameSource) -> None:
        _series(opened, 2)
        began_ns = time.time_ns()
        times_ns = [frame.time_ns for frame in _series(opened, 3)]
        assert [began_ns, *times_ns] == sorted([began_ns, *times_ns])

    def test_can_be_stopped_twice_and_before_starting(self, opened: FrameSource) -> None:
        opened.stop()
        self.use(opened)
        opened.stop()
        self.use(opened)

    def test_can_be_interrupted(self, opened: FrameSource) -> None:
        opened.start()
        with pytest.raises(Interrupted):
            opened.read(CANCELLED)
        opened.stop()
        self.use(opened)


class CameraContract(FrameSourceContract):
    protocol = Camera

    def test_sets_the_exposure_and_reads_it_back(self, opened: Camera) -> None:
        wanted_s = max(opened.exposure_s / 2, opened.exposure_limits_s[0])
        assert opened.set_exposure(wanted_s) == pytest.approx(wanted_s, rel=0.05)
        assert opened.exposure_s == pytest.approx(wanted_s, rel=0.05)

    def test_refuses_an_exposure_beyond_its_limits(self, opened: Camera) -> None:
        low_s, high_s = opened.exposure_limits_s
        before_s = opened.exposure_s
        for wanted_s in (low_s - 1, 2 * high_s, math.nan):
            with pytest.raises(Unsupported):
                opened.set_exposure(wanted_s)
        assert opened.exposure_s == before_s

    def test_a_snap_is_taken_after_it_was_asked_for(self, opened: Camera) -> None:
        _series(opened, 1)
        for _ in range(2):
            asked_ns = time.time_ns()
            frame = opened.snap(NEVER)
            assert frame.data.shape == opened.format.shape
            assert frame.time_ns >= asked_ns

    def test_a_snap_can_be_interrupted(self, opened: Camera) -> None:
        with pytest.raises(Interrupted):
            opened.snap(CANCELLED)
        assert opened.snap(NEVER).data.shape == opened.format.shape
