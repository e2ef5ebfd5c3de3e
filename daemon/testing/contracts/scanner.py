"""What scanners must do."""

from typing import ClassVar

import numpy as np
import pytest

from stokesd.daemon.testing.contracts.device import CANCELLED, NEVER, DeviceContract
from stokesd.drivers.kinds import Interrupted, Scan, Scanner, Unsupported
from stokesd.drivers.visa_driver import became_true


class ScannerContract(DeviceContract):
    """Block the beam first: these tests park the galvos, and drive no shutter."""

    protocol = Scanner
    radius_mm: ClassVar[float] = 0.5

    def circle(self, scale: float = 1.0) -> Scan:
        """Ten turns a second."""
        phase = np.linspace(0, 2 * np.pi, 1000, endpoint=False)
        path_mm = scale * self.radius_mm * np.array([np.cos(phase), np.sin(phase)])
        return Scan(path_mm, rate_hz=10_000.0, period=1000, gated=800)

    def use(self, device: Scanner) -> None:
        device.play(self.circle(), NEVER)
        before = device.points_played(NEVER)
        assert became_true(lambda: device.points_played(NEVER) > before, 10.0, NEVER)
        device.park()

    def test_plays_and_parks_again_and_again(self, opened: Scanner) -> None:
        opened.park()
        self.use(opened)
        opened.park()
        self.use(opened)

    def test_refuses_a_scan_that_is_no_number(self, opened: Scanner) -> None:
        with pytest.raises(Unsupported):
            opened.play(self.circle(np.nan), NEVER)
        self.use(opened)

    def test_can_be_interrupted(self, opened: Scanner) -> None:
        with pytest.raises(Interrupted):
            opened.play(self.circle(), CANCELLED)
        opened.park()
        self.use(opened)
