"""Block reads of the SCPI digitizer on loopback, from a simulator in another process."""

import tempfile
import tomllib
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from threading import Event

import numpy as np
import pyvisa

from benchmarks.harness import Row, race
from stokesd.daemon.launch import DaemonProcess
from stokesd.daemon.testing.wired import make_driver
from stokesd.protocol.recording import open_recording
from tests.frames.sim_process import sim_process

BASELINE = "PyVISA's query_binary_values"


def alone(device: dict, frames: int) -> float:
    """Median bytes a second, over both channels' preambles and blocks."""
    with closing(make_driver("digitizer", device)) as scope:
        scope.open(Event())
        scope.start()
        taken = (scope.read(Event()) for _ in range(frames))
        return float(np.median([frame.data.nbytes / frame.meta["transfer_s"] for frame in taken]))


def stock(device: dict, rounds: int) -> float:
    """One channel of the capture that the driver left in the scope, at its best."""
    points = device["a_lines"] * device["samples"]
    with closing(pyvisa.ResourceManager("@py").open_resource(device["resource"])) as scope:
        scope.read_termination, scope.write_termination, scope.timeout = "\n", "\n", 60_000

        def read() -> None:
            block = scope.query_binary_values(
                ":WAV:DATA?", "H", container=np.array, data_points=points
            )
            assert len(block) == points

        return 2 * points / race(read, seconds=0, rounds=rounds)[0]


def recording(config: Path, frames: int) -> tuple[float, float]:
    """Bytes a second of the median transfer, and of the whole run with its dead time."""
    folder = config.with_name("recordings")
    with DaemonProcess("serve", config, "--record", folder, "--frames", str(frames)) as daemon:
        assert daemon.process.wait(300) == 0, daemon.output
    raw = open_recording(next(iter(folder.glob("*.zarr"))))["raw"]
    assert len(raw) == frames
    size, span_s = raw[0].nbytes, (raw.entry(frames - 1).time_ns - raw.entry(0).time_ns) / 1e9
    return size / float(np.median(raw.log["transfer_s"])), size * (frames - 1) / span_s


def measure(quick: bool) -> Iterator[Row]:
    cases = [("scpi_digitizer", 64)]
    if not quick:
        cases += [("scpi_digitizer", 800), ("infiniium", 800), ("infiniium", 1501)]
    frames = 4 if quick else 40
    for model, a_lines in cases:
        size = f"{model}, 2 x {a_lines} x 2048"
        options = [f"--device=digitizer={model}", f"--set=simulation.a_lines={a_lines}"]
        options += ["--set=simulation.line_rate_hz=1e5", "--set=devices.digitizer.timeout_s=30"]
        with tempfile.TemporaryDirectory() as folder:
            config = Path(folder) / "rig.toml"
            with sim_process("psoct", config, *options):
                device = tomllib.loads(config.read_text("utf-8"))["devices"]["digitizer"]
                rate, baseline = alone(device, frames), stock(device, 1 if quick else 3)
                yield Row("SCPI block read", "function", size, mb(rate), rate / baseline, BASELINE)
                rate, sustained = recording(config, frames)
                result = f"{mb(rate)}; {mb(sustained)} with captures and dead time"
                yield Row("SCPI block read", "recorder", size, result)


def mb(bytes_per_s: float) -> str:
    return f"{bytes_per_s / 1e6:,.0f} MB/s"
