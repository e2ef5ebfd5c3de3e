"""Thorlabs controllers that echo each command: the SC10 shutter and the FW102C filter wheel."""

from abc import abstractmethod
from collections.abc import Container, Mapping
from typing import Any, ClassVar

from stokesd.sim.faults import Fault
from stokesd.sim.table import Table
from stokesd.sim.wire.device import WireDevice

_BLADE_S = 0.01
_SLOT_S = 1.0
_SLOTS = 6


class _Echoing(WireDevice):
    choices: ClassVar[Mapping[str, Container[int]]]
    values: dict[str, int]

    @abstractmethod
    def _readings(self) -> Mapping[str, object]: ...

    def answer(self, request: bytes) -> bytes:
        command = request.decode("latin-1").strip()
        try:
            reply = f"{self._readings()[command[:-1]]}\r" if command[-1:] == "?" else ""
            if not reply:
                self._obey(command)
        except KeyError:
            reply = "Command error CMD_NOT_DEFINED\r"
        except ValueError:
            reply = "Command error CMD_ARG_INVALID\r"
        return request + f"\r{reply}> ".encode()

    def _obey(self, command: str) -> None:
        key, _, argument = command.partition("=")
        choices = self.choices[key]
        if int(argument) not in choices:
            raise ValueError
        self.values[key] = int(argument)


class Sc10Simulator(_Echoing):
    """The shutter follows `ens` as in manual mode, whatever the mode."""

    driver = "sc10"
    choices: ClassVar = {
        "mode": range(1, 6),
        "trig": (0, 1),
        "rep": range(1, 100),
        "open": range(1_000_000),
        "shut": range(1_000_000),
    }

    def power_on(self) -> None:
        self.values = {"ens": 0, "interlock": 0, "mode": 3, "trig": 0, "rep": 1}
        self.values |= {"open": 100, "shut": 100}
        self.table.shutter.move(0.0)

    def _readings(self) -> Mapping[str, object]:
        blade = self.table.shutter
        # The sensor changes only once the blade has come to rest.
        closed = (blade.target == 0) != (blade.remaining_s > 0)
        return {**self.values, "id": "THORLABS SC10 VERSION 1.07 SIMULATED", "closed": int(closed)}

    def _obey(self, command: str) -> None:
        if command != "ens":
            super()._obey(command)
            return
        enabled = self.values["ens"] = int(not self.values["ens"] and not self.values["interlock"])
        if not self.strikes(Fault.STALL) and self.table.shutter.target != enabled:
            self.table.shutter.move(enabled, _BLADE_S)


class Fw102cSimulator(_Echoing):
    """Its frame blocks the light while it turns, and so does a slot with no filter listed."""

    driver = "fw102c"
    choices: ClassVar = {
        "pos": range(1, _SLOTS + 1),
        "speed": (0, 1),
        "sensors": (0, 1),
        "trig": (0, 1),
    }

    def __init__(
        self, name: str, table: Table, *, slots_nm: Mapping[int, float] | None = None
    ) -> None:
        super().__init__(name, table)
        self._slots_nm = slots_nm or {1: 450.0, 2: 500.0, 3: 550.0, 4: 600.0, 5: 650.0, 6: 700.0}

    def power_on(self) -> None:
        self.values = {"pos": 1, "pcount": _SLOTS, "speed": 0, "sensors": 1, "trig": 0}
        self._arrive()

    def driver_settings(self) -> dict[str, Any]:
        slots_nm = {str(slot): band_nm for slot, band_nm in self._slots_nm.items()}
        return {"slots_nm": slots_nm, "step_s": self.table.wall_s(_SLOT_S)}

    def _readings(self) -> Mapping[str, object]:
        identity = "THORLABS FW102C/FW212C Filter Wheel version 1.07 SIMULATED"
        return {**self.values, "*idn": identity}

    def _obey(self, command: str) -> None:
        before = self.values["pos"]
        super()._obey(command)
        if steps := abs(self.values["pos"] - before):
            if self.strikes(Fault.STALL):
                self.values["pos"] = before
            self.table.filter_passes.move(0.0)
            slowness = 2 - self.values["speed"]
            self.table.sleep(min(steps, _SLOTS - steps) * _SLOT_S * slowness, self.closing)
            self._arrive()

    def _arrive(self) -> None:
        band_nm = self._slots_nm.get(self.values["pos"])
        if band_nm:
            self.table.wavelength_nm.move(band_nm)
        self.table.filter_passes.move(float(band_nm is not None))
