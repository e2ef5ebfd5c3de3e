"""Any monochrome camera with a GenTL producer, through Harvesters: the way to Camera Link."""

from pathlib import Path
from typing import Any

import numpy as np

from stokesd.drivers.genicam_camera import GenICamCamera, Grab
from stokesd.drivers.genicam_features import Features
from stokesd.drivers.genicam_settings import GenICamSettings
from stokesd.drivers.kinds import Identity, Unsupported
from stokesd.drivers.vendor import vendor_module

_VIRTUAL_MODEL = "Viky"


class GenTLSettings(GenICamSettings):
    producer: Path
    """The `.cti` file from the maker of the camera or frame grabber."""


class GenTL(GenICamCamera):
    Settings = GenTLSettings

    def __init__(self, name: str, settings: GenTLSettings) -> None:
        super().__init__(name, settings)
        self.address = f"gentl {settings.producer.name} {settings.serial or ''}"
        self._producer = settings.producer
        self._harvester: Any = None
        self._acquirer: Any = None
        self._failed = False

    def _connect(self) -> tuple[Identity, Features]:
        core = vendor_module(self.name, "harvesters.core", "gentl")
        genapi = vendor_module(self.name, "genicam.genapi", "gentl")
        self._harvester = core.Harvester()
        try:
            self._harvester.add_file(str(self._producer), check_existence=True, check_validity=True)
        except OSError as error:
            problem = f"cannot load the producer {self._producer} ({error or 'no such file'})"
            raise Unsupported(self.name, problem, "Name the vendor's 64-bit .cti file") from error
        self._harvester.update()
        found = self._harvester.device_info_list
        index = self._choose([str(each.serial_number) for each in found])
        info = found[index]
        identity = Identity(
            info.vendor, info.model, str(info.serial_number), simulated=info.model == _VIRTUAL_MODEL
        )
        self._acquirer = acquirer = self._harvester.create(index)
        # Harvesters discards an incomplete buffer, and tells only a callback.
        callback = core.Callback()
        callback.emit = lambda context=None: setattr(self, "_failed", True)
        acquirer.add_callback(acquirer.Events.INCOMPLETE_BUFFER, callback)
        nodes = acquirer.remote_device.node_map

        def find(name: str) -> Any:
            try:
                node = nodes.get_node(name)
            except genapi.LogicalErrorException:
                return None
            return node if genapi.is_available(node) else None

        return identity, Features(self.name, find, genapi.is_writable, str.lower)

    def _disconnect(self) -> None:
        harvester, self._harvester, self._acquirer = self._harvester, None, None
        if harvester is not None:
            harvester.reset()

    def _start_stream(self, buffers: int) -> None:
        self._acquirer.num_buffers = max(buffers, self._acquirer.min_num_buffers)
        self._acquirer.start()

    def _stop_stream(self) -> None:
        self._acquirer.stop()

    def _grab(self, timeout_s: float) -> Grab | None:
        self._failed = False
        buffer = self._acquirer.try_fetch(timeout=timeout_s)
        if buffer is None:
            return Grab(None, None) if self._failed else None
        try:
            image = buffer.payload.components[0]
            if image.x_padding or image.data.size != image.height * image.width:
                problem = f"sends {image.data_format} with padding or several values to a pixel"
                raise Unsupported(self.name, problem, "Try a width that is a multiple of 64")
            return Grab(np.array(image.data).reshape(image.height, -1), buffer.module.frame_id)
        finally:
            buffer.queue()
