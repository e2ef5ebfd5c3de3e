"""Simulated polarimeters for tests and benchmarks, and the errors of their cubes."""

import tomllib
from contextlib import closing, contextmanager
from threading import Event
from typing import NamedTuple

import numpy as np
import tomli_w
from scipy.ndimage import binary_erosion

from stokesd.daemon.acquisition import Acquisition
from stokesd.daemon.config import overlaid, parse_config
from stokesd.daemon.host import Host
from stokesd.daemon.launch import DaemonProcess
from stokesd.daemon.rigs.lctf.engine import Engine
from stokesd.daemon.rigs.lctf.planning import settle
from stokesd.daemon.rigs.lctf.rig import RIG
from stokesd.daemon.rigs.lctf.schedule import arrange
from stokesd.daemon.rigs.lctf.settings import LctfProcessing
from stokesd.daemon.rigs.lctf.virtual import SAMPLES, VirtualStage
from stokesd.daemon.wire_rig import WireRig
from stokesd.drivers.kinds import RawFrame
from stokesd.protocol import Client
from stokesd.protocol.recording import open_recording
from stokesd.protocol.sweep import Sweep
from stokesd.sim.lctf import LctfBench
from stokesd.sim.lctf.targets import PATCHES

SMALL = (96, 128)


class Errors(NamedTuple):
    """RMS errors of S1/S0, S2/S0 and S3/S0."""

    patch: float
    pixel: float


def sweep(client, **plan):
    """Run a sweep to its end, and open its recording."""
    started = client.sweep(plan)
    end = client.wait(started.run, 600)
    assert end.outcome == "completed", end.reason
    return open_recording(started.recording)


@contextmanager
def in_process(folder, **overrides):
    """A daemon in this process with simulated devices. Keys have `__` for a dot."""
    free = "tcp://127.0.0.1:*"
    defaults = {"stream": free, "control": free, "time_scale": 30, "simulation.shape": SMALL}
    defaults["simulation.lamp_drift_s"] = 3000
    changes = defaults | {key.replace("__", "."): value for key, value in overrides.items()}
    with closing(
        Host(parse_config(overlaid(tomllib.loads(RIG.template()), changes), folder))
    ) as host:
        host.open()
        with Client(control=host.control.endpoint, timeout_s=120) as client:
            yield host, client


class Wired:
    """A KURIOS, an ELL14 and a camera on their own protocols, with no calibration."""

    def __init__(self, folder, time_scale, shape, **overrides):
        values = {"simulation.shape": shape, "calibration.automatic": False} | overrides
        self.rig = WireRig(
            "lctf", models={"shutter": "none"}, overrides=values, time_scale=time_scale
        )
        self.config = folder / "rig.toml"
        self.config.write_text(tomli_w.dumps(self.rig.values))
        self.show("sphere")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.rig.close()

    def daemon(self):
        return DaemonProcess("serve", self.config)

    def show(self, target, drift_s=1e5):
        """From now the lamp gains 3% in every `drift_s` of the table's time, without end."""
        table, since_s = self.rig.table, self.rig.table.now_s()
        bench = LctfBench(self.rig.simulation.model_copy(update={"target": target}))
        bench.lamp = lambda time_s: 1 + 0.03 * (time_s - since_s) / drift_s
        table.bench = bench
        return bench


def virtual_frames(bench, processing, calibration, stage=None, **changes):
    """The engine of a sweep that takes no time, and its frames."""
    processor = RIG.processor(processing, bench.format, calibration, 1)
    stage = stage or VirtualStage(bench)
    schedule = arrange(settle(Sweep(), changes, processor), 1, stage.move_s)
    engine = Engine(schedule, stage, processor.instrument.saturation)
    return engine, engine.frames(Event())


def process(frames, bench, processing, calibration, name="stokes"):
    setup = RIG.setup(processing, bench.format, calibration, threads=1)
    acquisitions = (Acquisition(seq, 0, f.data, f.meta, setup) for seq, f in enumerate(frames))
    return [product for each in acquisitions for product in each.products(frozenset({name}))]


def virtual_sweep(bench, calibration, processing=None, name="stokes", **changes):
    processing = processing or LctfProcessing()
    _, frames = virtual_frames(bench, processing, calibration, **changes)
    return process(frames, bench, processing, calibration, name)


def bands_of(source):
    """`(wavelength, Stokes image)` from a recording, or from a list of products."""
    if isinstance(source, list):
        return [(product.meta["wavelength_nm"], product.data) for product in source]
    return zip(source["stokes"].log["wavelength_nm"], source["stokes"], strict=True)


def errors(source, bench):
    """Of each patch's mean, and of each pixel, edges included."""
    row, column = np.indices(bench.format.shape) + 10
    height, width = np.add(bench.format.shape, 20)
    label = row * PATCHES // height * PATCHES + column * PATCHES // width
    insides = [binary_erosion(label == patch, iterations=2) for patch in range(PATCHES**2)]
    insides = [np.nonzero(inside) for inside in insides if inside.sum() >= 16]
    patches, pixels = [], []
    for wavelength_nm, found in bands_of(source):
        truth = bench.truth(wavelength_nm)
        miss = found[1:] / found[0] - truth[1:] / truth[0]
        assert np.isnan(miss[:, 1:-1, 1:-1]).mean() < 0.001, "more than stray saturation is masked"
        pixels.append(np.nanmean(miss**2))
        patches += [np.nanmean(miss[:, y, x], axis=1) ** 2 for y, x in insides]
    return Errors(float(np.sqrt(np.mean(patches))), float(np.sqrt(np.mean(pixels))))


def accuracy(folder, shape, time_scale, **plan):
    """The errors of one sweep through the wire, with and without its calibration, and the drift."""
    with (
        Wired(folder, time_scale, shape) as wired,
        wired.daemon() as daemon,
        daemon.client() as client,
    ):
        table, drift_s, taken_s = wired.rig.table, 1e5, {}
        for step, target in SAMPLES.items():
            wired.show(target, drift_s)
            began_s = table.now_s()
            client.calibrate(step)
            taken_s[step] = table.now_s() - began_s
            drift_s = taken_s.get("white", drift_s)
        # The waveplate's step is a sweep too, so it tells how fast the lamp must drift to gain 3%.
        bench = wired.show("sphere", 0.5 * taken_s["waveplate"] * (1 + plan.get("average", 1)) / 2)
        recording = sweep(client, **plan)
        drift = bench.lamp(table.now_s()) - 1
    raw = recording["raw"]
    frames = (RawFrame(data, 0, meta=raw.entry(index).meta) for index, data in enumerate(raw))
    uncalibrated = process(frames, bench, LctfProcessing(), None)
    return errors(recording, bench), errors(uncalibrated, bench), drift
