"""What can go wrong with a device."""


class DeviceError(Exception):
    """A device failed. The message names it, says what happened and what to try."""

    def __init__(self, device: str, problem: str, remedy: str = "") -> None:
        super().__init__(device, problem, remedy)
        self.device = device
        self.problem = problem
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.device}: {self.problem}" + (f". {self.remedy}" if self.remedy else "")


class DeviceTimeout(DeviceError):
    """The device did not answer, finish or deliver before its deadline."""


class DeviceDisconnected(DeviceError):
    """The device cannot be reached; opening it again may help."""


class BadReply(DeviceError):
    """The device sent something that its protocol does not allow."""


class DeviceFault(DeviceError):
    """The device reported a fault, or is in a state that cannot be trusted."""


class Unsupported(DeviceError):
    """The request is beyond the device or its driver; trying again will not help."""


class Interrupted(Exception):
    """A wait ended because its `cancel` event was set."""


class EndOfData(Exception):
    """A replayed file has no more frames."""
