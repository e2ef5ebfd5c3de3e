"""Recording against a plain file write, and `process` against its kernels.

`python -m benchmarks.recording [KILLS]` kills a recording daemon 50 times, and checks what is left.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import zarr

from benchmarks.harness import Row
from benchmarks.hosts import first_frames, host_of, record
from stokesd.daemon.acquisition import Acquisition
from stokesd.daemon.memory import reuse_freed_memory
from stokesd.daemon.offline.job import plan_job
from stokesd.daemon.offline.runner import run_job
from stokesd.drivers.kinds import RawFrame
from tests.recording.kills import kill_and_check

PEAK_MEMORY = """
import os, subprocess, sys
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(usage.ru_maxrss)
sys.exit(status != 0)
"""


def plain_write(path: Path, frame: np.ndarray, count: int) -> float:
    began = time.perf_counter()
    with path.open("wb") as file:
        for _ in range(count):
            file.write(frame.data)
        file.flush()
        os.fsync(file.fileno())
    seconds = time.perf_counter() - began
    path.unlink()
    return seconds


def file_for_each(folder: Path, frame: np.ndarray, count: int) -> float:
    """The least that a Zarr array with a chunk for each frame can take."""
    folder.mkdir()
    began = time.perf_counter()
    for at in range(count):
        (folder / str(at)).write_bytes(frame.data)
    getattr(os, "sync", lambda: None)()
    seconds = time.perf_counter() - began
    shutil.rmtree(folder)
    return seconds


def with_zarr(path: Path, frame: np.ndarray, count: int) -> float:
    """The same chunks through zarr-python, with no log, no commits and no sync."""
    array = zarr.create_array(
        path,
        shape=(count, *frame.shape),
        chunks=(1, *frame.shape),
        dtype=frame.dtype,
        compressors=[zarr.codecs.Crc32cCodec()],
        config={"write_empty_chunks": True},
    )
    began = time.perf_counter()
    for at in range(count):
        array[at] = frame
    seconds = time.perf_counter() - began
    shutil.rmtree(path)
    return seconds


def recording(folder: Path, shape: tuple[int, int], size: int, rounds: int) -> Iterator[Row]:
    frame = np.random.default_rng(0).integers(1, 4095, shape, np.uint16)
    np.save(folder / "frame.npy", frame)
    count, ours = size // frame.nbytes, []
    writers = {"one plain file, synced": plain_write, "zarr-python, not synced": with_zarr}
    if frame.nbytes < 10**6:
        writers["a plain file for each frame, synced"] = file_for_each
    baselines = {name: [] for name in writers}
    devices = {"file": {"driver": "replay", "path": "frame.npy"}}
    with closing(host_of("oct", folder, {"devices": devices})) as host:
        for _ in range(rounds):
            for name, write in writers.items():
                baselines[name].append(write(folder / "baseline", frame, count))
            path, seconds = record(host, [RawFrame(frame, 0)], count)
            ours.append(seconds)
            shutil.rmtree(path)
    megabytes = count * frame.nbytes / 1e6
    for name, times in baselines.items():
        yield Row(
            "record raw",
            "recorder",
            f"{count} frames of {frame.nbytes / 1e6:.2g} MB",
            f"{megabytes / min(ours):,.0f} MB/s",
            min(times) / min(ours),
            f"{name}: {megabytes / min(times):,.0f} MB/s",
        )


def simulated(rig: str, folder: Path, count: int) -> Path:
    """A recording of the rig's simulated bench, with its calibration."""
    with closing(host_of(rig, folder, {})) as host:
        return record(host, first_frames(host), count)[0]


def plain_copy(source: Path, path: Path, output_bytes: int) -> float:
    """Read each frame's file, and write as much as its products take to one file, synced."""
    chunks = list((source / "raw/data").glob("c.*"))
    frame, output = bytearray(chunks[0].stat().st_size), os.urandom(output_bytes)
    began = time.perf_counter()
    with path.open("wb") as file:
        for chunk in chunks:
            with chunk.open("rb") as given:
                given.readinto(frame)
            file.write(output)
        file.flush()
        os.fsync(file.fileno())
    seconds = time.perf_counter() - began
    path.unlink()
    return seconds


def processing(source: Path, products: list[str], rounds: int) -> Iterator[Row]:
    """Against its kernels, and against the disk: it can be no faster than the slower of the two."""
    reuse_freed_memory()  # As the command does. The kernels alone gain by it too.
    job, output = plan_job(source, products=products), source.with_name("out.zarr")
    setup, count = job.stretches[0].recipe.setup(None), len(job.frames)
    held = [Acquisition(at, 0, job.frames.read(at), {}, setup) for at in range(3)]
    output_bytes = sum(product.data.nbytes for product in held[0].products(job.products))
    kernels, disk, ours = [], [], []
    for _ in range(rounds):
        began = time.perf_counter()
        for at in range(count):
            list(setup.processor.process(held[at % 3], job.products))
        kernels.append(time.perf_counter() - began)
        disk.append(plain_copy(source, source.with_name("plain"), output_bytes))
        began = time.perf_counter()
        run_job(job, output)
        ours.append(time.perf_counter() - began)
        shutil.rmtree(output)
    baselines = {"its kernels, on frames in memory": kernels, "only reading and writing": disk}
    for name, times in baselines.items():
        yield Row(
            f"{job.rig.name}: {', '.join(products)}",
            "process",
            f"{count} frames of {' x '.join(map(str, job.frames.format.shape))}",
            f"{count / min(ours):.1f} frames/s",
            min(times) / min(ours),
            f"{name}: {count / min(times):.1f} frames/s",
        )


def memory(folder: Path, count: int) -> Iterator[Row]:
    frame = np.random.default_rng(0).integers(1, 4095, (512, 2048), np.uint16)
    for frames in count, 10 * count:
        with (folder / "spectra.bin").open("wb") as file:
            for _ in range(frames):
                file.write(frame.data)
        command = ["-m", "stokesd.daemon", "process", "spectra.bin", "--rig", "oct", "-o", "m.zarr"]
        command += ["-p", "intensity", "-l", "dtype=uint16", "-l", "shape=512,2048"]
        measured = [sys.executable, "-c", PEAK_MEMORY, sys.executable, *command]
        peak_kb = int(subprocess.run(measured, cwd=folder, check=True, capture_output=True).stdout)
        shutil.rmtree(folder / "m.zarr")
        size = f"{frames * frame.nbytes / 1e6:,.0f} MB file"
        yield Row("peak memory", "process", size, f"{peak_kb / 1e3:.0f} MB")


def measure(quick: bool) -> Iterator[Row]:
    rounds, size, count = (1, 2 * 10**7, 4) if quick else (2, 2 * 10**9, 300)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        yield from recording(folder, (1600, 2048), size, rounds)
        yield from recording(folder, (64, 1024), size // 8, rounds)
        for rig, frames, choices in [
            ("psoct", count, [["entropy", "retardation"]]),
            ("oct", 2 * count, [["ballistic"], ["intensity"]]),
        ]:
            source = simulated(rig, folder, frames)
            for products in choices:
                yield from processing(source, products, rounds)
            shutil.rmtree(source)
        if sys.platform == "linux":
            yield from memory(folder, count // 3)


if __name__ == "__main__":
    kills, results = int(sys.argv[1]) if len(sys.argv) > 1 else 50, []
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(kills):
            results.append(kill_and_check(Path(scratch), seed))
            print("kill {}: {} frames reported, {} kept".format(seed + 1, *results[-1]), flush=True)
    print(
        f"all {kills} are sound and unfinished; {sum(kept for _, kept in results)} frames checked"
    )
