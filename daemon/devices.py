"""The devices of a rig: who uses which, and getting them back after a fault."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, cast

from stokesd.daemon.config import FRAME_KINDS, Config, DeviceConfig
from stokesd.daemon.device_lock import address_of, canonical, lock_device
from stokesd.daemon.device_slot import Slot
from stokesd.daemon.rigs import find_rig
from stokesd.drivers.kinds import (
    Device,
    DeviceError,
    DeviceFault,
    FrameSource,
    Interrupted,
    Kind,
    Unsupported,
)
from stokesd.protocol import CommandError, Event, Fault, Notice
from stokesd.sim.devices import simulated_device
from stokesd.sim.steering import steering
from stokesd.sim.table import Table

log = logging.getLogger(__name__)

SIMULATED_CALIBRATION = ".simulated-calibration.npz"
"""How the name of the calibration ends that `stokesd sim` saves beside its configuration."""
CLAIM_TIMEOUT_S = 5.0
PROBE_INTERVAL_S = 2.0
BACK_OFF_S = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0)


def _candidates(devices: Mapping[str, DeviceConfig], kind: Kind) -> list[str]:
    """The devices of a kind; only the one that is named after it, if there is one."""
    names = [name for name, entry in devices.items() if entry.kind == kind]
    return [kind.value] if kind in names and kind not in FRAME_KINDS else names


class Devices:
    def __init__(
        self,
        config: Config,
        emit: Callable[[Event], None] = lambda event: None,
        table: Table | None = None,
        on_table: Collection[str] = (),
    ) -> None:
        """Touches no hardware. `on_table` names the devices that are wire simulators on `table`."""
        self._emit = emit
        self._calibration_file = config.calibration.file
        self.on_table = {*on_table, *(n for n, entry in config.devices.items() if not entry.driver)}
        self.table = table
        """The optical table of the devices that are simulated in this process."""
        if self.on_table and not table:
            self.table = Table(find_rig(config.rig).bench(config.simulation), config.time_scale)
        self.slots: dict[str, Slot] = {}
        self._addresses: dict[str, str] = {}
        for name, entry in config.devices.items():
            in_rig = name in _candidates(config.devices, entry.kind)
            if entry.driver is None:
                assert self.table is not None
                table = self.table if in_rig else Table(time_scale=config.time_scale)
                device = simulated_device(name, entry.kind, table)
            else:
                device = entry.driver(name, entry.settings)
                if address := address_of(device, entry.settings):
                    self._addresses[name] = address
                if self.table and in_rig and name not in self.on_table:
                    device = steering(device, self.table)
            self.slots[name] = Slot(device, entry)
        sources = [name for name, entry in config.devices.items() if entry.kind in FRAME_KINDS]
        if len(sources) != 1:
            raise ValueError(
                "devices: a rig needs exactly one digitizer, camera or replayed file, and this "
                f"has {' and '.join(sources) or 'none'}"
            )
        self.frame_source = cast(FrameSource, self.slots[sources[0]].device)
        self._locked: set[str] = set()
        self._locks = ExitStack()
        self._closing = threading.Event()
        self._watchers: list[threading.Thread] = []

    def open(self, name: str, cancel: threading.Event) -> None:
        self._ensure_dark_for(name)
        address = self._addresses.get(name)
        if address and (key := canonical(address)) not in self._locked:
            # A shutter that another daemon holds may be open.
            self.slots[name].error = f"{name} is not open"
            self._locks.callback(lock_device(name, address).release)
            self._locked.add(key)
        slot = self.slots[name]
        slot.open(cancel)
        detects = slot.config.kind in (Kind.DIGITIZER, Kind.CAMERA)
        real = slot.identity and not slot.identity.simulated
        if detects and real and str(self._calibration_file).endswith(SIMULATED_CALIBRATION):
            problem = "is real, and calibration.file is that of a simulated bench"
            raise Unsupported(name, problem, "Delete that key, and run `stokesd calibrate`")

    def open_all(self, cancel: threading.Event) -> None:
        """Open every device, then watch over each until `close`."""
        for name in self.opening_order():
            self.open(name, cancel)
        for slot in self.slots.values():
            watcher = threading.Thread(target=self._watch, args=[slot], name="watch", daemon=True)
            watcher.start()
            self._watchers.append(watcher)

    def close(self) -> None:
        self._closing.set()
        for watcher in self._watchers:
            watcher.join()
        abandoned = [slot for slot in self._of_kind(Kind.SCANNER) if slot.identity and slot.error]
        for shutter in self._doubtful_shutters() if abandoned else ():
            with suppress(DeviceError):
                shutter.reopen(threading.Event())
        for name in self.opening_order():
            if self.slots[name] in abandoned and self._doubtful_shutters():
                log.error("%s is not parked, because the beam may still pass", name)
            else:
                self.slots[name].close()
        self._locks.close()

    def opening_order(self) -> list[str]:
        """Shutters come first, in closing too, so that nothing else moves with the beam on."""
        return sorted(self.slots, key=lambda name: self.slots[name].config.kind != Kind.SHUTTER)

    def find(self, kind: Kind) -> Device | None:
        """The one that the rig uses. Others of its kind can only be set by hand."""
        found = _candidates({name: slot.config for name, slot in self.slots.items()}, kind)
        if len(found) > 1:
            raise ValueError(
                f"devices: {' and '.join(found)} are each a {kind}; "
                f"name the one that the rig is to use [devices.{kind}]"
            )
        return self.slots[found[0]].device if found else None

    def need(self, kind: Kind) -> Device:
        if device := self.find(kind):
            return device
        raise ValueError(f"this needs a {kind}, and the configuration has none")

    @property
    def simulated(self) -> bool:
        return any(slot.identity and slot.identity.simulated for slot in self.slots.values())

    def identities(self) -> dict[str, dict[str, Any]]:
        """As plain values, by device name."""
        return {
            name: {"driver": slot.config.driver_name, **slot.status().identity}
            for name, slot in self.slots.items()
        }

    @contextmanager
    def hold(self, names: Iterable[str], cancel: threading.Event) -> Iterator[None]:
        """Have the devices to oneself, connected."""
        with ExitStack() as held:
            for name in sorted(set(names), key=self.opening_order().index):
                slot = self.slots[name]
                if not slot.lock.acquire(timeout=CLAIM_TIMEOUT_S):
                    state = f"being reconnected ({slot.error})" if slot.error else "in use"
                    raise CommandError("refused", f"{name} is {state}; try again later")
                held.callback(slot.lock.release)
                if slot.error:
                    self.recover(name, cancel)
            yield

    @contextmanager
    def claim(self, names: Iterable[str], cancel: threading.Event) -> Iterator[None]:
        """Like `hold`, and a `DeviceError` inside marks its device."""
        with self.hold(names, cancel):
            try:
                yield
            except DeviceError as error:
                self.faulted(error)
                raise

    def recover(self, name: str, cancel: threading.Event) -> None:
        """Reconnect a claimed device, and restore its settings."""
        self._ensure_dark_for(name)
        self.slots[name].reopen(cancel)
        self._emit(Notice(subject="reconnected", details={"device": name}))

    def faulted(self, error: DeviceError) -> None:
        """Announce a fault. The device is reconnected before anybody else uses it."""
        if isinstance(error, Unsupported):
            return
        if slot := self.slots.get(error.device):
            slot.error = str(error)
        self._emit(Fault(source=error.device, message=str(error)))

    def _of_kind(self, kind: Kind) -> list[Slot]:
        return [slot for slot in self.slots.values() if slot.config.kind == kind]

    def _doubtful_shutters(self) -> list[Slot]:
        return [slot for slot in self._of_kind(Kind.SHUTTER) if slot.error]

    def _ensure_dark_for(self, name: str) -> None:
        """Opening a scanner parks it, which must not leave a still beam on the sample."""
        if self.slots[name].config.kind == Kind.SCANNER and (doubtful := self._doubtful_shutters()):
            problem = f"is left as it is until {doubtful[0].device.name} has blocked the beam"
            raise DeviceFault(name, problem)

    def _watch(self, slot: Slot) -> None:
        """While nobody uses the device: ask where it is, or reconnect it with back-off."""
        failures, due = 0, time.monotonic() + PROBE_INTERVAL_S
        while not self._closing.wait(BACK_OFF_S[0]):
            if not slot.error:
                failures = 0
            fresh_fault = slot.error and not failures
            if (time.monotonic() < due and not fresh_fault) or not slot.lock.acquire(False):
                continue
            try:
                self._attend(slot)
            finally:
                slot.lock.release()
            delay = BACK_OFF_S[min(failures, len(BACK_OFF_S) - 1)]
            due = time.monotonic() + (delay if slot.error else PROBE_INTERVAL_S)
            failures += 1

    def _attend(self, slot: Slot) -> None:
        before = slot.error
        try:
            if before:
                self.recover(slot.device.name, self._closing)
            else:
                slot.attend(self._closing)
        except DeviceError as error:
            if str(error) != before:
                self.faulted(error)
        except Interrupted:
            pass
        except Exception as error:
            fault = DeviceFault(slot.device.name, f"has a bug in its driver: {error!r}")
            if str(fault) != before:
                log.exception("%s could not be watched", slot.device.name)
                self.faulted(fault)
