"""The same frames through every interface, for the `oct`, `lctf` and `underwater` rigs."""

import math
import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tomli_w

from benchmarks.harness import Row, ms, race
from benchmarks.hosts import first_frames, host_of, record
from benchmarks.polarimetry import untrained_network
from stokesd.daemon.acquisition import Acquisition
from stokesd.daemon.launch import DaemonProcess
from stokesd.daemon.memory import reuse_freed_memory
from stokesd.daemon.offline.job import plan_job
from stokesd.daemon.offline.runner import run_job
from stokesd.protocol.model import Model, Trained
from tests.lctf.rigs import virtual_frames

BANDS_NM, SHOT_DEG = (550.0, 600.0, 650.0), 114.0
RAW_BYTES, MOST_FRAMES = 150e6, 600


def oct_case(a_lines, samples, **processing):
    sizes = {"simulation.a_lines": a_lines, "simulation.samples": samples}
    changes = sizes | {f"processing.{key}": value for key, value in processing.items()}
    return "oct", ("intensity", "ballistic"), changes


def lctf_case(height, width, products=("stokes", "dolp", "aolp")):
    return "lctf", products, {"simulation.shape": (height, width)}


def shot_case(height, width):
    rig, products, changes = lctf_case(height, width, ("estimated_stokes",))
    return rig, products, changes | {"calibration.automatic": False}


def underwater_case(height, width):
    return "underwater", ("descattered",), {"simulation.height": height, "simulation.width": width}


CASES = [
    *(oct_case(64, 1024), oct_case(512, 2048), oct_case(5120, 2048)),
    oct_case(333, 1500, window=15),
    *(lctf_case(97, 131), lctf_case(400, 400), lctf_case(1201, 1333)),
    *(shot_case(97, 131), shot_case(400, 400), shot_case(1201, 1333)),
    *(underwater_case(250, 334), underwater_case(768, 1024), underwater_case(2448, 3264)),
]


def use_a_model(host, path):
    """DL-M2 with random weights, which takes as long as a trained one."""
    instrument = host.setup.processor.instrument
    trained = Trained(
        architecture="dl-m2",
        waveplate_deg=SHOT_DEG,
        polarizer_deg=instrument.settings.polarizer_deg,
        wavelengths_nm=BANDS_NM,
        rows=[instrument.rows(nm, SHOT_DEG)[0].tolist() for nm in BANDS_NM],
        unit=instrument.unit,
        simulated=True,
    )
    Model(trained, untrained_network("dl-m2").arrays()).save(path)
    return {"processing.model": str(path)}


def frames_of(host):
    if host.rig.name != "lctf":
        return first_frames(host)
    bench, setup = host.rig.bench(host.config.simulation), host.setup
    plan = {"wavelengths_nm": BANDS_NM, "exposure_s": 0.01}
    return list(virtual_frames(bench, setup.processing, setup.calibration, **plan)[1])


def in_memory(setup, frames, count, products):
    for at in range(count):
        frame = frames[at % len(frames)]
        Acquisition(at, 0, frame.data, frame.meta, setup).products(frozenset(products))


def replayed(host, source, recorded, products):
    """The seconds of a replay to a subscriber, and of fetching a recorded product."""
    values = {"rig": host.rig.name, "recording": {"folder": str(recorded.parent)}}
    values["processing"] = host.config.processing.model_dump(mode="json", exclude_unset=True)
    values["devices"] = {"file": {"driver": "replay", "path": str(source)}}
    (config := source.with_name("replay.toml")).write_text(tomli_w.dumps(values), "utf-8")
    with DaemonProcess("serve", config) as daemon, daemon.client() as client:
        fetch = partial(client.fetch, products[0], recording=recorded.stem)
        fetch_s, last = race(fetch, seconds=0.1)[0], fetch().header.index
        with client.subscribe(*products, queue=1000) as frames:
            began = time.perf_counter()
            client.start()
            for _ in range((last + 1) * len(products)):
                frames.receive()
            return time.perf_counter() - began, fetch_s


def through_every_interface(rig, products, changes, folder, quick):
    if "estimated_stokes" in products:
        with closing(host_of(rig, folder, changes)) as host:
            changes = changes | use_a_model(host, folder / "model.npz")
    with closing(host_of(rig, folder, changes)) as host:
        frames = frames_of(host)
        wanted = 1 if quick else min(RAW_BYTES / frames[0].data.nbytes, MOST_FRAMES)
        count = len(frames) * math.ceil(wanted / len(frames))
        in_memory(host.setup, frames, len(frames), products)
        (alone,) = race(
            partial(in_memory, host.setup, frames, count, products), seconds=0, rounds=1
        )
        source, _ = record(host, frames, count)
        recorded, recording_s = record(host, frames, count, products)
    with closing((job := plan_job(source, products=products)).frames):
        (process_s,) = race(partial(run_job, job, folder / "out.zarr"), seconds=0, rounds=1)
    daemon_s, fetch_s = replayed(host, source, recorded, products)

    feature, size = f"{rig}: {', '.join(products)}", " x ".join(map(str, np.shape(frames[0].data)))
    if window := changes.get("processing.window"):
        size += f", window {window}"
    yield Row(feature, "function", size, f"{count / alone:,.1f} raw frames/s")
    for interface, taken in {
        "process": process_s,
        "daemon": daemon_s,
        "recorder": recording_s,
    }.items():
        result = f"{count / taken:,.1f} raw frames/s"
        yield Row(feature, interface, size, result, alone / taken, "the function")
    yield Row(f"{rig}: `fetch` {products[0]}", "client", size, ms(fetch_s))


def measure(quick: bool) -> Iterator[Row]:
    reuse_freed_memory()  # As the commands do.
    for case in [CASES[at] for at in (0, 4, 7, 10)] if quick else CASES:
        with TemporaryDirectory() as scratch:
            yield from through_every_interface(*case, Path(scratch), quick)
