"""The filter, the rotator, the shutter and the camera, worked as one."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from threading import Event
from typing import Protocol, cast

from stokesd.daemon.devices import Devices
from stokesd.daemon.rigs.lctf.schedule import Step
from stokesd.drivers.kinds import (
    Camera,
    DeviceError,
    DeviceFault,
    Filter,
    Kind,
    RawFrame,
    Rotator,
    Shutter,
)

_OFF_DEG, _OFF_NM = 2.0, 1.0
"""A device that ends further than this from its target has failed."""
_STILL_DEG, _STILL_NM = 0.2, 0.1


class Stage(Protocol):
    """What a sweep needs of an instrument."""

    @property
    def blocks_beam(self) -> bool: ...

    @property
    def exposure_limits_s(self) -> tuple[float, float]: ...

    def move_s(self, origin: Step, target: Step) -> float:
        """How long the slower of the two moves should take."""

    def expose(self, step: Step, exposure_s: float, beam: bool, cancel: Event) -> RawFrame:
        """A frame begun after all has settled, whose `meta` has the positions as read back."""

    def recover(self, error: DeviceError, cancel: Event) -> None: ...

    def rest(self) -> None:
        """Keep the light off the sample, if there is a shutter."""

    def in_use(self) -> AbstractContextManager[None]:
        """Around all calls that move anything."""


class DeviceStage:
    """The daemon's devices. A filter that can go black stands in for a shutter."""

    # Each as asked for, and as read back.
    _angle_deg: tuple[float, float]
    _wavelength_nm: tuple[float, float]
    _exposure_s: tuple[float, float]
    _beam: bool | None

    def __init__(self, devices: Devices) -> None:
        self._devices = devices
        self._camera = cast(Camera, devices.need(Kind.CAMERA))
        self._filter = cast(Filter, devices.need(Kind.FILTER))
        self._rotator = cast(Rotator | None, devices.find(Kind.ROTATOR))
        self._shutter = cast(Shutter | None, devices.find(Kind.SHUTTER))
        self._blanks = self._shutter is None and isinstance(self._filter, Shutter)
        used = (self._camera, self._filter, self._rotator, self._shutter)
        self.names = [device.name for device in used if device]
        self.blocks_beam = self._blanks or self._shutter is not None
        self.exposure_limits_s = self._camera.exposure_limits_s
        self._forget()

    def ensure_reaches(self, wavelengths_nm: tuple[float, ...], angles: int) -> None:
        """Refuse what the devices cannot do. A plate that stays at one angle needs no rotator."""
        if angles > 1:
            self._devices.need(Kind.ROTATOR)
        name, (low, high), offered = self._filter.name, self._filter.range_nm, self._filter.bands_nm
        for wanted in wavelengths_nm:
            if not low <= wanted <= high:
                raise ValueError(f"{name} tunes from {low:g} to {high:g} nm, not to {wanted:g} nm")
            if offered and min(abs(wanted - band) for band in offered) > _OFF_NM / 2:
                listed = ", ".join(f"{band:g}" for band in offered)
                raise ValueError(f"{name} has filters for {listed} nm, and none for {wanted:g} nm")

    def move_s(self, origin: Step, target: Step) -> float:
        times = [0.0]
        if origin.wavelength_nm != target.wavelength_nm:
            times.append(self._filter.tune_time_s(origin.wavelength_nm, target.wavelength_nm))
        if self._rotator and origin.waveplate_deg != target.waveplate_deg:
            times.append(self._rotator.move_time_s(origin.waveplate_deg, target.waveplate_deg))
        return max(times)

    def expose(self, step: Step, exposure_s: float, beam: bool, cancel: Event) -> RawFrame:
        # Most steps only tune, and need wake no other thread.
        others = []
        if step.waveplate_deg != self._angle_deg[0]:
            others.append(partial(self._turn, step.waveplate_deg, cancel))
        if exposure_s != self._exposure_s[0] or (self._shutter and beam != self._beam):
            others.append(partial(self._prepare_exposure, exposure_s, beam, cancel))
        with self._meanwhile(*others):
            self._tune(step.wavelength_nm, beam, cancel)
        # A device can lose power at any time, so each is asked again as the exposure ends.
        over = Event()

        def afterwards(check: Callable[[Event], None]) -> None:
            over.wait(exposure_s)
            check(cancel)

        checks = (partial(afterwards, check) for check in (self._still_turned, self._still_tuned))
        with self._meanwhile(*checks):
            try:
                frame = self._camera.snap(cancel)
            finally:
                over.set()
        read_back = {
            "wavelength_nm": self._wavelength_nm[1],
            "waveplate_deg": self._angle_deg[1],
            "exposure_s": self._exposure_s[1],
        }
        return replace(frame, lost_before=0, meta={**frame.meta, **read_back})

    def recover(self, error: DeviceError, cancel: Event) -> None:
        self._forget()
        self._devices.faulted(error)
        if error.device in self.names:
            self._devices.recover(error.device, cancel)

    def rest(self) -> None:
        self._forget()
        if self._shutter:
            try:
                self._shutter.block_beam()
            except DeviceError as error:
                self._devices.faulted(error)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        try:
            with ThreadPoolExecutor(2, thread_name_prefix="move") as self._pool:
                yield
        finally:
            self.rest()

    def _forget(self) -> None:
        unknown = (float("nan"), float("nan"))
        self._angle_deg = self._wavelength_nm = self._exposure_s = unknown
        self._beam = None

    @contextmanager
    def _meanwhile(self, *tasks: Callable[[], None]) -> Iterator[None]:
        jobs = [self._pool.submit(task) for task in tasks]
        try:
            yield
        finally:
            wait(jobs)
        for job in jobs:
            job.result()

    def _turn(self, target_deg: float, cancel: Event) -> None:
        rotator = self._rotator
        if rotator is None:
            self._angle_deg = target_deg, target_deg
        else:
            miss = _turn_between(target_deg, rotator.move_to(target_deg, cancel))
            if abs(miss) > _OFF_DEG:
                raise DeviceFault(rotator.name, f"stopped {miss:+.1f} degrees from {target_deg:g}")
            self._angle_deg = target_deg, round(target_deg + miss, 6)

    def _tune(self, target_nm: float, beam: bool, cancel: Event) -> None:
        if target_nm != self._wavelength_nm[0]:
            reached = self._filter.tune(target_nm, cancel)
            if abs(reached - target_nm) > _OFF_NM:
                raise DeviceFault(self._filter.name, f"tuned to {reached:g} nm, not {target_nm:g}")
            self._wavelength_nm = target_nm, reached
        if self._blanks:
            self._let(cast(Shutter, self._filter), beam, cancel)

    def _prepare_exposure(self, exposure_s: float, beam: bool, cancel: Event) -> None:
        if exposure_s != self._exposure_s[0]:
            self._exposure_s = exposure_s, self._camera.set_exposure(exposure_s)
        if self._shutter:
            self._let(self._shutter, beam, cancel)

    def _still_turned(self, cancel: Event) -> None:
        if rotator := self._rotator:
            then, now = self._angle_deg[1], rotator.angle_deg(cancel)
            if abs(_turn_between(then, now)) > _STILL_DEG:
                raise DeviceFault(rotator.name, f"went from {then:g} to {now:g} degrees unasked")

    def _still_tuned(self, cancel: Event) -> None:
        then, now = self._wavelength_nm[1], self._filter.wavelength_nm(cancel)
        if abs(now - then) > _STILL_NM:
            raise DeviceFault(self._filter.name, f"went from {then:g} to {now:g} nm unasked")

    def _let(self, shutter: Shutter, beam: bool, cancel: Event) -> None:
        if beam != self._beam:
            shutter.pass_beam(cancel) if beam else shutter.block_beam()
            self._beam = beam


def _turn_between(from_deg: float, to_deg: float) -> float:
    return (to_deg - from_deg + 180) % 360 - 180
