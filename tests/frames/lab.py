"""A bench whose frames tell what it saw, and every driver of frames or scans attached to it."""

import ctypes
import importlib.util
import os
import sys
from contextlib import ExitStack
from pathlib import Path
from threading import Event

import numpy as np
import pytest

from stokesd.daemon.testing.wired import PATIENT_S, make_driver, serve
from stokesd.drivers.kinds import FrameFormat, Kind
from stokesd.drivers.registry import find_driver
from stokesd.sim.devices import simulated_device
from stokesd.sim.libraries import AtsApi, DaqBoard
from stokesd.sim.table import Table

NEVER = Event()
LIMITS = {"volts_per_mm": (1.0, 1.0), "max_volts": 5.0, "max_slew_v_per_s": 2000.0}
SCOPES = ["scpi_digitizer", "infiniivision_2000", "infiniium"]
STEP, ZERO = 16, 0x8000


class TellingBench:
    """Samples 0 to 3 of an A-line are the frame's index, the beam, the slow galvo and the rotator.

    Sample 4 numbers the A-line. The rest is noise that takes every byte value, line ends too.
    """

    def __init__(self, channels=1, a_lines=16, samples=256, frame_rate_hz=200.0):
        shape = (a_lines, samples) if channels == 1 else (channels, a_lines, samples)
        self.format = FrameFormat(shape, "<u2", (0, 0xFFF0))
        self.frame_rate_hz = frame_rate_hz
        self.noise = (np.random.default_rng(0).integers(64, 3900, shape) * STEP).astype("<u2")

    def frame(self, view):
        frame = self.noise.copy()
        told = [view.index % 1000, view.beam, round(100 * view.scan_y_mm), round(view.rotator_deg)]
        frame[..., :4] = ZERO + STEP * np.array(told)
        frame[..., 4] = ZERO + STEP * np.arange(frame.shape[-2])
        return frame


def told(frame):
    """What a frame of a `TellingBench` says."""
    lines = (frame.data.reshape(-1, *frame.data.shape[-2:])[0].astype(int) - ZERO) // STEP
    index, beam, y, rotator_deg = lines[0, :4]
    facts = {"index": index, "beam": bool(beam), "y_mm": y / 100, "rotator_deg": rotator_deg}
    return facts | {"a_lines": list(lines[:, 4])}


class Lab(ExitStack):
    """Makes unopened drivers by the name of their simulator, and closes everything afterwards."""

    def __init__(self, monkeypatch):
        super().__init__()
        self.monkeypatch = monkeypatch
        self.table = Table(TellingBench())
        self.servers = {}
        self.library = None
        self.reported = []

    def device(self, model, name="device", /, **settings):
        if model in list(Kind):
            timeout_s = settings.get("timeout_s", PATIENT_S)
            device = simulated_device(name, Kind(model), self.table, timeout_s=timeout_s)
        else:
            attach = getattr(self, f"_{model}", self._wire)
            values = {"driver": model} | attach(model, name, settings) | settings
            if "timeout_s" in find_driver(values["driver"]).Settings.model_fields:
                values.setdefault("timeout_s", PATIENT_S)
            device = make_driver(name, values)
        self.callback(device.close)
        return device

    def opened(self, model, name="device", /, **settings):
        device = self.device(model, name, **settings)
        device.open(NEVER)
        return device

    def _wire(self, model, name, settings):
        server = self.enter_context(serve(model, name, self.table))
        self.servers[name] = server
        return server.config | (LIMITS if model == "scpi_scanner" else {})

    def _alazar(self, model, name, settings):
        if importlib.util.find_spec("atsbindings") is None:
            pytest.skip("atsbindings is not installed")
        self.library = AtsApi(name, self.table, settings.pop("model", "ATS9350"))
        for module in "atsbindings", "atsbindings.bindings":
            self.monkeypatch.delitem(sys.modules, module, raising=False)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(ctypes, "CDLL", {"ATSApi.dll": self.library}.get)
            importlib.import_module("atsbindings")
        *channels, a_lines, samples = self.table.bench.format.shape
        rate_hz = a_lines * self.table.bench.frame_rate_hz
        inputs = (1, 2) if channels else (1,)
        return {"channels": inputs, "a_lines": a_lines, "samples": samples, "line_rate_hz": rate_hz}

    def _board(self, name):
        nidaqmx = pytest.importorskip("nidaqmx")
        self.library = DaqBoard(name, self.table, nidaqmx.DaqError)
        self.monkeypatch.setattr(nidaqmx, "Task", self.library.Task)
        self.monkeypatch.setattr(nidaqmx.system, "Device", self.library.Device)

    def _nidaqmx_scanner(self, model, name, settings):
        self._board(name)
        return {"outputs": ("Dev1/ao0", "Dev1/ao1"), "gate_counter": "Dev1/ctr0", **LIMITS}

    def _nidaqmx_shutter(self, model, name, settings):
        self._board(name)
        return {"line": "Dev1/port0/line0", "passes_when": "high", "travel_s": 0.001}

    def _basler(self, model, name, settings):
        if importlib.util.find_spec("pypylon") is None:
            pytest.skip("pypylon is not installed")
        os.environ["PYLON_CAMEMU"] = "2"  # Read once, as pylon loads.
        size = {"width": 64, "height": 8, "exposure_s": 0.001, "frame_rate_hz": 200}
        return {"transport": "emulator", "serial": "0815-0000", **size}

    def _gentl(self, model, name, settings):
        genicam = importlib.util.find_spec("genicam")
        if genicam is None or importlib.util.find_spec("harvesters") is None:
            pytest.skip("harvesters is not installed")
        producer = Path(genicam.origin).with_name("viky.cti")
        size = {"width": 200, "height": 200, "frame_rate_hz": 50}
        return {"producer": producer, "serial": "0", "pixel_format": "Mono8", **size}
