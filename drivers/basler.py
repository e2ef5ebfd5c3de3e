"""Basler USB3 and GigE cameras, line or area, through pypylon."""

from threading import Event
from typing import Any, Literal

from pydantic import field_validator

from stokesd.drivers.genicam_camera import GenICamCamera, Grab
from stokesd.drivers.genicam_features import Features
from stokesd.drivers.genicam_settings import GenICamSettings
from stokesd.drivers.kinds import DeviceDisconnected, Identity, Unsupported
from stokesd.drivers.vendor import vendor_module

_LAYERS = {"usb": "BaslerUsb", "gige": "BaslerGigE", "emulator": "BaslerCamEmu"}
_INVALID_ID = 2**64 - 1


class BaslerSettings(GenICamSettings):
    transport: Literal["usb", "gige", "emulator"] = "usb"
    """Only this layer is searched. The emulator needs PYLON_CAMEMU=1 in the environment."""

    @field_validator("transport", mode="before")
    @classmethod
    def _not_camera_link(cls, transport: object) -> object:
        if "".join(filter(str.isalpha, str(transport).lower())) in ("cameralink", "cl"):
            raise ValueError(
                "pylon cannot deliver the images of a Camera Link camera, such as the "
                'acA2040-180km. Use driver = "gentl" with the frame grabber\'s producer'
            )
        return transport.lower() if isinstance(transport, str) else transport


class Basler(GenICamCamera):
    Settings = BaslerSettings

    def __init__(self, name: str, settings: BaslerSettings) -> None:
        super().__init__(name, settings)
        self.address = f"pylon {settings.transport} {settings.serial or ''}"
        self._transport = settings.transport
        self._pylon: Any = None
        self._layer: Any = None
        self._camera: Any = None

    def ping(self, cancel: Event) -> None:
        super().ping(cancel)
        self._ensure_plugged_in()

    def _connect(self) -> tuple[Identity, Features]:
        self._pylon = pylon = vendor_module(self.name, "pypylon.pylon", "basler")
        genicam = vendor_module(self.name, "pypylon.genicam", "basler")
        self._layer = pylon.TlFactory.GetInstance().CreateTl(_LAYERS[self._transport])
        if self._layer is None:
            raise Unsupported(self.name, f"pylon has no {self._transport} transport layer here")
        found = self._layer.EnumerateDevices()
        if not found:
            remedy = 'Check its cable and `transport`. A Camera Link model needs driver = "gentl"'
            raise DeviceDisconnected(self.name, f"pylon finds no {self._transport} camera", remedy)
        info = found[self._choose([each.GetSerialNumber() for each in found])]
        self._camera = pylon.InstantCamera(self._layer.CreateDevice(info))
        self._camera.Open()
        nodes = self._camera.GetNodeMap()

        def find(name: str) -> Any:
            try:
                node = nodes.GetNode(name)
            except genicam.LogicalErrorException:
                return None
            return node if genicam.IsAvailable(node) else None

        features = Features(self.name, find, genicam.IsWritable, str.capitalize)
        firmware = features.first("DeviceFirmwareVersion")
        return Identity(
            info.GetVendorName(),
            info.GetModelName(),
            info.GetSerialNumber(),
            features.get(firmware) if firmware else "",
            simulated=self._transport == "emulator",
        ), features

    def _disconnect(self) -> None:
        camera, layer, self._camera, self._layer = self._camera, self._layer, None, None
        if camera is not None:
            camera.DestroyDevice()
        if layer is not None:
            self._pylon.TlFactory.GetInstance().ReleaseTl(layer)

    def _start_stream(self, buffers: int) -> None:
        self._camera.MaxNumBuffer.Value = buffers
        self._camera.StartGrabbing(self._pylon.GrabStrategy_OneByOne)

    def _stop_stream(self) -> None:
        self._camera.StopGrabbing()

    def _trigger(self, features: Features) -> None:
        """A camera ignores a trigger that comes before it is ready."""
        if self._camera.CanWaitForFrameTriggerReady():
            wait_ms = round(self._settings.timeout_s * 1e3)
            self._camera.WaitForFrameTriggerReady(wait_ms, self._pylon.TimeoutHandling_Return)
        super()._trigger(features)

    def _ensure_plugged_in(self) -> None:
        if self._camera.IsCameraDeviceRemoved():
            raise DeviceDisconnected(self.name, "was unplugged", "Check its cable and power")

    def _grab(self, timeout_s: float) -> Grab | None:
        self._ensure_plugged_in()
        wait_ms = round(timeout_s * 1e3)
        result = self._camera.RetrieveResult(wait_ms, self._pylon.TimeoutHandling_Return)
        if not result.IsValid():
            return None
        try:
            block_id = None if result.BlockID == _INVALID_ID else result.BlockID
            return Grab(result.Array if result.GrabSucceeded() else None, block_id)
        finally:
            result.Release()
