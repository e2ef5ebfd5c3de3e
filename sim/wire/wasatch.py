"""The control port of a Wasatch OCT spectrometer with an OctoPlus sensor."""

import re

from stokesd.sim.wire.device import WireDevice

_REFUSED = b">Error\r"


class WasatchSimulator(WireDevice):
    """It keeps its registers; the camera that delivers the spectra has its own exposure."""

    driver = "wasatch"
    model = "OCTOPUS1_CL"

    def power_on(self) -> None:
        self.registers = {"tint": 4500, "tper": 5000, "srce": 0, "mode": 16672}
        self.registers |= dict.fromkeys(("pamp", "gain", "offs", "revr"), 0)

    def answer(self, request: bytes) -> bytes:
        readable = {**self.registers, "mdnm": self.model, "deid": "SIM00001", "dfwv": "1.0.0"}
        match request.decode("latin-1").split():
            case ["r", name] if name in readable:
                return f"{readable[name]}\r>Ok\r".encode()
            case ["w", name, text] if name in self.registers and re.fullmatch(r"-?\d{1,9}", text):
                wanted = {**self.registers, name: int(text)}
                if 0 < wanted["tint"] <= wanted["tper"] - 70:
                    self.registers = wanted
                    return b">Ok\r"
        return _REFUSED
