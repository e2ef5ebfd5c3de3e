"""A Thorlabs KURIOS-VB1 in manual mode. Sequences and analog control are not simulated."""

from typing import Any

from stokesd.sim.wire.device import WireDevice

_RANGE_NM = (420.0, 730.0)
_BLACK = 1
_WORST_SWITCHING_S = {_BLACK: 0.1, 2: 0.1, 4: 0.15, 8: 0.23}
_INITIALISING_S, _WARM_S = 0.2, 1.0  # A real head takes minutes.
_CHOICES = {"BW": _WORST_SWITCHING_S, "OM": range(1, 6), "TO": (0, 1), "TI": range(1, 60001)}


class KuriosSimulator(WireDevice):
    driver = "kurios"
    identity = "THORLABS KURIOS-VB1 SN-00000000 HW1.0 FW3.1 CN-00000000"

    def power_on(self) -> None:
        self.values = {"BW": 2, "OM": 1, "TO": 0, "TI": 50}
        self._on_since_s = self.table.now_s()
        self._wavelength_nm = 550.0
        self.table.wavelength_nm.move(self._wavelength_nm)
        self.table.filter_passes.move(1.0)

    def driver_settings(self) -> dict[str, Any]:
        faster = self.table.time_scale != 1
        return {"settle_s": self.table.wall_s(max(_WORST_SWITCHING_S.values()))} if faster else {}

    def answer(self, request: bytes) -> bytes:
        command = request.decode("latin-1").strip().upper()
        key, equals, argument = command.partition("=")
        try:
            reply = self._set(key, float(argument)) if equals else self._readings()[command] + "\r"
        except KeyError:
            reply = "CMD_NOT_DEFINED\r"
        except ValueError:
            reply = "CMD_ARG_RANGE_ERR\r"
        return f"{reply}>".encode()

    def _readings(self) -> dict[str, str]:
        age_s = self.table.now_s() - self._on_since_s
        values = {
            **self.values,
            "WL": f"{self._wavelength_nm:.3f}",
            "ST": (age_s > _INITIALISING_S) + (age_s > _WARM_S),
            "TP": f"{22 + 18 * min(age_s / _WARM_S, 1):.1f}",
            "OH": 271,
            "SL": 0,
        }
        return {
            "*IDN?": self.identity,
            "SP?": f"WLmax={_RANGE_NM[1]:.3f}\rWLmin={_RANGE_NM[0]:.3f}",
            **{f"{key}?": f"{key}={value}" for key, value in values.items()},
        }

    def _set(self, key: str, value: float) -> str:
        low, high = _RANGE_NM
        if key == "WL":
            if not low <= value <= high:
                raise ValueError
            jump = abs(value - self.table.wavelength_nm.value) / (high - low)
            switching_s = _WORST_SWITCHING_S[self.values["BW"]] * (0.3 + 0.7 * jump)
            self._wavelength_nm = value
            self.table.wavelength_nm.move(value, switching_s)
        elif value.is_integer() and int(value) in _CHOICES[key]:
            self.values[key] = int(value)
            self.table.filter_passes.move(float(self.values["BW"] != _BLACK))
        else:
            raise ValueError
        return ""
