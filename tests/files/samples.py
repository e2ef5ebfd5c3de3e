"""Files written by other people's libraries, each with the layout that reads `SPECTRA` from it."""

import h5py
import numpy as np
import scipy.io
import tifffile
from PIL import Image

SPECTRA = np.random.default_rng(0).integers(0, 4096, (5, 6, 8)).astype(np.uint16)
COLUMNS = {"axes": ["k", "x", "frame"]}


def hdf5(path, data, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("scan/raw", data=data, **options)
        file["scan/gain"] = 2.0


def matlab_73(path, data):
    """HDF5 behind a 512-byte header. MATLAB would show these axes in reverse."""
    with h5py.File(path, "w", userblock_size=512) as file:
        file["raw"] = data
        file["raw"].attrs["MATLAB_class"] = np.bytes_("uint16")
        file["note"] = np.frombuffer("a note".encode("utf-16-le"), "u2")[:, None]
        file["note"].attrs["MATLAB_class"] = np.bytes_("char")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def pictures(folder, data, suffix):
    folder.mkdir()
    for number, picture in zip([1, 2, 10, 11, 100], data, strict=True):
        Image.fromarray(picture).save(folder / f"scan_{number}{suffix}")


def lzw(path, data):
    first, *others = map(Image.fromarray, data)
    first.save(path, save_all=True, append_images=others, compression="tiff_lzw")


def binary(path, data):
    frames = (b"FRM" + (frame << 4).astype(">u2").tobytes() for frame in data)
    path.write_bytes(b"header!" + b"".join(frames))


BINARY = {
    "dtype": "uint16",
    "byte_order": "big",
    "shape": [6, 8],
    "bit_shift": 4,
    "header_bytes": 7,
    "frame_header_bytes": 3,
}
FILES = {
    "plain.npy": (np.save, {}),
    "fortran.npy": (lambda p, d: np.save(p, np.asfortranarray(d)), {}),
    "big-endian.npy": (lambda p, d: np.save(p, d.astype(">u2")), {}),
    "columns.npy": (lambda p, d: np.save(p, d.T.copy()), COLUMNS),
    "one.npz": (lambda p, d: np.savez(p, d=d, gain=2, wavelengths=d[:1, 0]), {}),
    "two.npz": (lambda p, d: np.savez_compressed(p, a=d + 1, b=d), {"variable": "b"}),
    "v6.mat": (lambda p, d: scipy.io.savemat(p, {"raw": d.T, "note": "text"}), COLUMNS),
    "v7.mat": (
        lambda p, d: scipy.io.savemat(p, {"s": {"a": d + 1, "b": {"c": d}}}, do_compression=True),
        {"variable": "s.b.c", "axes": ["frame", "x", "k"]},
    ),
    "v73.mat": (matlab_73, COLUMNS),
    "plain.h5": (hdf5, {}),
    "PACKED.HDF5": (
        lambda p, d: hdf5(p, d.T, compression="gzip"),
        {**COLUMNS, "variable": "/scan/raw"},
    ),
    "stack.tif": (tifffile.imwrite, {}),
    "packed.tiff": (lambda p, d: tifffile.imwrite(p, d, compression="zlib", byteorder=">"), {}),
    "lzw.tif": (lzw, {}),
    "turned.tif": (
        lambda p, d: tifffile.imwrite(p, d.swapaxes(1, 2)),
        {"axes": ["frame", "k", "x"]},
    ),
    "imagej.tif": (
        lambda p, d: tifffile.imwrite(p, d, imagej=True, truncate=True, metadata={"axes": "TYX"}),
        {},
    ),
    "pngs": (lambda p, d: pictures(p, d, ".png"), {}),
    "frames.dat": (binary, BINARY),
}
