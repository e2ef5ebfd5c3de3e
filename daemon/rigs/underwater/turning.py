"""The source that turns a polarizer through its angles, over and over."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from threading import Event

from stokesd.daemon.rigs.underwater.settings import OFF_DEG, turn_deg
from stokesd.drivers.kinds import Camera, DeviceFault, RawFrame, Rotator


class Turning:
    """Each frame is exposed once the polarizer is at rest, and has its angle as read back."""

    lossless = True

    def __init__(
        self, camera: Camera, rotator: Rotator, angles_deg: Callable[[], Sequence[float]]
    ) -> None:
        self._camera, self._rotator, self._angles_deg = camera, rotator, angles_deg
        self.devices = (camera.name, rotator.name)

    def frames(self, cancel: Event) -> Generator[RawFrame, None, None]:
        while True:
            for angle in self._angles_deg():
                miss = turn_deg(angle, self._rotator.move_to(angle, cancel))
                if abs(miss) > OFF_DEG:
                    problem = f"stopped {miss:+.1f} degrees from {angle:g}"
                    raise DeviceFault(self._rotator.name, problem, "Check that it turns freely")
                frame = self._camera.snap(cancel)
                yield replace(frame, meta={**frame.meta, "polarizer_deg": round(angle + miss, 6)})
