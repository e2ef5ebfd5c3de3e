"""Moving and tuning devices by hand, without spoiling what other clients have going."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from stokesd.drivers.kinds import DeviceFault, Kind
from stokesd.protocol import CommandError, Notice
from stokesd.protocol.strict import suggestion

if TYPE_CHECKING:
    from stokesd.daemon.host import Host

_STOP_FIRST = "`stokesd stop`, set it, then `stokesd start`"


class _Move(NamedTuple):
    name: str
    what: str
    value: Any


class Moves:
    def __init__(self, host: Host) -> None:
        self._host = host
        self.going: list[str] = []
        """The devices that are being moved. Added to under the host's lock."""

    def apply(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """Returns where each device is afterwards."""
        host, cancel = self._host, self._host.interrupt
        moves = [self._parsed(key, value) for key, value in changes.items()]
        names, slots = [move.name for move in moves], host.devices.slots
        with host.lock:
            host.ensure_not_exclusive()
            if reason := host.taps.objection(list(changes), host.setup):
                raise CommandError("refused", reason)
            if any(self._exposes_a_run(move) for move in moves):
                if len(moves) > 1:
                    raise CommandError("refused", "during a run, send an exposure by itself")
                return self._announced({names[0]: self._expose_in_run(moves[0])})
            for name in names:
                if host.source and name in host.source.devices:
                    raise CommandError("refused", f"the run drives {name}: {_STOP_FIRST}")
            self.going += names
        try:
            with host.devices.claim(names, cancel):
                reached = {name: slots[name].set(what, to, cancel) for name, what, to in moves}
        finally:
            for name in names:
                self.going.remove(name)
        return self._announced(reached)

    def labels(self) -> dict[str, Any]:
        """What frames must say of devices that their detector knows nothing of."""
        return {
            f"{name}_exposure_s": slot.position["exposure_s"]
            for name, slot in self._host.devices.slots.items()
            if slot.config.kind == Kind.SPECTROMETER and slot.position
        }

    def _parsed(self, key: str, value: Any) -> _Move:
        devices = self._host.devices
        name, _, what = key.removeprefix("devices.").partition(".")
        if name not in devices.slots:
            raise ValueError(f"no device {name!r:.60}; {suggestion(name, devices.slots)}")
        devices.slots[name].check(what, value)
        if what == "beam" and value and devices.find(Kind.SCANNER):
            raise CommandError("refused", "with a scanner, the shutter opens only during a run")
        return _Move(name, what, value)

    def _exposes_a_run(self, move: _Move) -> bool:
        devices = self._host.devices
        replayed = devices.slots[devices.frame_source.name].config.kind == Kind.REPLAY
        return move.what == "exposure_s" and self._host.source is not None and not replayed

    def _expose_in_run(self, move: _Move) -> dict[str, Any]:
        """The host's lock is held throughout, so no recording or other change comes in between."""
        host = self._host
        assert host.source is not None
        assert host.run is not None
        if host.source.lossless:
            raise CommandError("refused", f"this run keeps one exposure: {_STOP_FIRST}")
        if host.recorder.status()["recording"]["state"] in ("armed", "recording"):
            raise CommandError(
                "refused",
                "a new exposure would leave a gap in the recording; `stokesd record stop` first",
            )
        slot, driven, cancel = (
            host.devices.slots[move.name],
            host.source.devices,
            host.run.info.cancel,
        )

        def expose() -> dict[str, Any]:
            for name in driven:  # Such as a shutter that would not close for the pause.
                if error := host.devices.slots[name].error:
                    raise DeviceFault(name, f"failed while the run paused ({error})")
            slot.read_back(cancel)
            before, rate_hz = slot.position, host.devices.frame_source.frame_rate_hz
            reached = slot.set(move.what, move.value, cancel)
            scans = host.devices.find(Kind.SCANNER) is not None
            if scans and host.devices.frame_source.frame_rate_hz != rate_hz:
                slot.set(move.what, before[move.what], cancel)
                raise CommandError("refused", f"this would change the scan's speed: {_STOP_FIRST}")
            host.restart_processor()
            return reached

        # The run announces a fault, since it fails by it.
        with host.devices.hold({move.name}.difference(driven), cancel):
            return host.pausable.in_pause(expose)

    def _announced(self, reached: dict[str, Any]) -> dict[str, Any]:
        self._host.emit(Notice(subject="moved", details={"devices": reached}))
        return reached
