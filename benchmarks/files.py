"""File readers, curves, `export` and `info`, against the library that each one rests on."""

import io
import shutil
from collections.abc import Iterator
from contextlib import closing, redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import h5py
import numpy as np
import scipy.io
import tifffile
from PIL import Image

from benchmarks.harness import Row, ms, race
from stokesd.daemon.cli.export import Format, export
from stokesd.daemon.cli.info import info
from stokesd.drivers.files import Curve, Layout, open_frames, read_curve
from stokesd.protocol.recording import open_recording
from stokesd.protocol.recording_writer import RecordingWriter

STACKS = [(600, 33, 500), (20, 512, 2048), (2, 5001, 2048)]
CUBES = [(180, 4, 97, 131), (18, 4, 400, 400), (4, 4, 1201, 1333)]


def save_hdf5(path, stack, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("spectra", data=stack, **options)


def load_hdf5(path):
    with h5py.File(path) as file:
        return file["spectra"][...]


def save_pictures(folder, stack):
    folder.mkdir()
    for at, frame in enumerate(stack):
        Image.fromarray(frame).save(folder / f"{at}.png", compress_level=0)


def load_pictures(folder):
    return [np.asarray(Image.open(path)) for path in folder.iterdir()]


def save_matlab(path, stack):
    scipy.io.savemat(path, {"spectra": stack.T})


LAST = {"axes": ("k", "x", "frame")}
READERS = {
    # A file's name: how to save a stack, its layout, and the library's way to load all of it.
    "stack.npy": (np.save, {}, np.load),
    "frames last.npy": (lambda path, stack: np.save(path, stack.T.copy()), LAST, np.load),
    "stack.npz": (np.savez, {}, lambda path: np.load(path)["arr_0"]),
    "stack.h5": (save_hdf5, {}, load_hdf5),
    "gzip.h5": (partial(save_hdf5, compression=1), {}, load_hdf5),
    "stack.mat": (save_matlab, LAST, scipy.io.loadmat),
    "stack.tif": (partial(tifffile.imwrite, photometric="minisblack"), {}, tifffile.imread),
    "PNG folder": (save_pictures, {}, load_pictures),
}


def read_all(path, layout):
    with closing(open_frames(path, Layout(**layout))) as frames:
        for index in range(len(frames)):
            frames.read(index)


def readers(folder, shape):
    stack = np.random.default_rng(0).integers(0, 64, shape, np.uint16)
    for name, (save, layout, load) in READERS.items():
        save(path := folder / name, stack)
        ours, theirs = race(
            partial(read_all, path, layout), partial(load, path), seconds=0, rounds=2
        )
        result, baseline = f"{stack.nbytes / ours / 1e6:,.0f} MB/s", "its library, all at once"
        yield Row(f"Read {name}", "function", label(shape), result, theirs / ours, baseline)
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def curves(folder, points):
    table = np.column_stack([np.arange(points), np.linspace(800, 900, points)])
    np.savetxt(path := folder / "curve.csv", table, ["%d", "%.6f"], ",")
    calls = partial(read_curve, Curve(path=path)), partial(np.loadtxt, path, delimiter=",")
    ours, theirs = race(*calls, seconds=0)
    yield Row("Read curve.csv", "function", f"{points} rows", ms(ours), theirs / ours, "loadtxt")


def commands(folder, shape):
    """Without the start of Python."""
    image, dims = np.random.default_rng(0).random(shape[1:], np.float32), ("component", "y", "x")
    writer = RecordingWriter.create(path := folder / "cube.zarr", rig="lctf")
    for at in range(shape[0]):
        meta = {"wavelength_nm": 500.0 + at, "repeat": 0}
        writer.append("stokes", image, seq=at, time_ns=at + 1, dims=dims, meta=meta)
    writer.close()

    def exported(format, frames=":"):
        export(path, format, folder / "out", frames=frames)
        shutil.rmtree(folder / "out")

    calls = {
        "`info`": partial(info, path),
        "`info --verify`": partial(info, path, verify=True),
        **{
            f"`export` {f}": partial(exported, f)
            for f in (Format.OME_TIFF, Format.HDF5, Format.ENVI)
        },
    }
    if shape == CUBES[1]:
        calls["`export` png, six frames"] = partial(exported, Format.PNG, ":6")
    for name, call in calls.items():
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            taken, read = race(
                call, lambda: list(open_recording(path)["stokes"]), seconds=0, rounds=2
            )
        yield Row(name, "process", label(shape), ms(taken), read / taken, "reading every frame")
    shutil.rmtree(path)


def label(shape):
    return " x ".join(map(str, shape))


def measure(quick: bool) -> Iterator[Row]:
    sizes = {readers: STACKS, curves: [2048, 20_481], commands: CUBES}
    small = {readers: [(5, 33, 500)], curves: [100], commands: [(2, 4, 16, 16)]}
    with TemporaryDirectory() as scratch:
        for rows, inputs in (small if quick else sizes).items():
            for size in inputs:
                yield from rows(Path(scratch), size)
